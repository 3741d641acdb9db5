// As much of the 2D canvas's interface as the painters use, recorded as an SVG document.

const NAMESPACE = "http://www.w3.org/2000/svg";
const ANCHORS = { left: "start", center: "middle", right: "end" };
// XML can't hold these characters, even escaped.
const FORBIDDEN = /[^\t\n\r\u0020-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu;

const round = (number) => Math.round(number * 100) / 100;

export class SvgContext {
  globalAlpha = 1;
  #path = [];
  #dash = [];
  #root = document.createElementNS(NAMESPACE, "svg");

  constructor({ x, y, w, h }, scale) {
    this.#root.setAttribute("viewBox", [x, y, w, h].map(round).join(" "));
    this.#root.setAttribute("width", Math.ceil(w * scale));
    this.#root.setAttribute("height", Math.ceil(h * scale));
  }

  toString() {
    return new XMLSerializer().serializeToString(this.#root);
  }

  setLineDash(dash) {
    this.#dash = dash;
  }

  beginPath() {
    this.#path = [];
  }

  moveTo(...point) {
    this.#command("M", point);
  }

  lineTo(...point) {
    this.#command("L", point);
  }

  bezierCurveTo(...points) {
    this.#command("C", points);
  }

  closePath() {
    this.#command("Z", []);
  }

  roundRect(x, y, w, h, radius) {
    const [a, b, c, d] = Array.isArray(radius) ? radius : Array(4).fill(radius);
    const corner = (r, toX, toY) => this.#command("A", [r, r, 0, 0, 1, toX, toY]);
    this.moveTo(x + a, y);
    this.lineTo(x + w - b, y);
    corner(b, x + w, y + b);
    this.lineTo(x + w, y + h - c);
    corner(c, x + w - c, y + h);
    this.lineTo(x + d, y + h);
    corner(d, x, y + h - d);
    this.lineTo(x, y + a);
    corner(a, x + a, y);
    this.closePath();
  }

  fill() {
    this.#add("path", { d: this.#path.join(""), fill: this.fillStyle });
  }

  stroke() {
    const d = this.#path.join("");
    const line = {
      d,
      fill: "none",
      stroke: this.strokeStyle,
      "stroke-width": round(this.lineWidth),
    };
    this.#add(
      "path",
      this.#dash.length ? { ...line, "stroke-dasharray": this.#dash.join(" ") } : line,
    );
  }

  fillRect(x, y, width, height) {
    this.#add("rect", { x, y, width, height, fill: this.fillStyle });
  }

  fillText(text, x, y) {
    const [, weight, size, family] = this.font.match(/^(\d+) ([\d.]+)px (.*)$/);
    const font = { "font-weight": weight, "font-size": size, "font-family": family };
    const place = { x, y, "text-anchor": ANCHORS[this.textAlign], fill: this.fillStyle };
    if (text)
      this.#add("text", { ...place, ...font }).textContent = text.replace(FORBIDDEN, "\ufffd");
  }

  #command(letter, numbers) {
    this.#path.push(letter + numbers.map(round).join(" "));
  }

  #add(tag, attributes) {
    const element = this.#root.appendChild(document.createElementNS(NAMESPACE, tag));
    if (this.globalAlpha < 1) element.setAttribute("opacity", round(this.globalAlpha));
    for (const [name, value] of Object.entries(attributes)) {
      element.setAttribute(name, typeof value === "number" ? round(value) : value);
    }
    return element;
  }
}
