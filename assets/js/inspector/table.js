// The table of values. It holds only the cells in view, and asks for others as it is scrolled.

import { fill, h } from "./dom.js";
import { indexText } from "./numbers.js";

const LONGEST_SCROLL = 4e6; // pixels; browsers lay out nothing much longer
const HEADING = 22;
const NOT_FINITE = { NaN: "nan", Inf: "inf", "−Inf": "inf" };

export class ValueTable {
  constructor() {
    this.table = h("table");
    this.port = h("div", { class: "port-hole" }, this.table);
    this.extent = h("div", {}, this.port);
    this.element = h("div", { class: "values", tabindex: 0, "aria-label": "Values" }, this.extent);
    this.element.addEventListener("scroll", () => this.#scrolled());
  }

  remove() {}

  show(picture, scene) {
    Object.assign(this, { picture, scene });
    const { size, cell, corner } = picture;
    const room = [scene.height, scene.width];
    // The last corner is the one that the server stops at, with the last cell in full view.
    this.last = size.map((count, i) => Math.max(0, count - Math.max(1, Math.floor(room[i] / cell[i]) - 1)));
    this.reach = this.last.map((last, i) => Math.min(LONGEST_SCROLL, last * cell[i]));
    const height = this.last[0] ? scene.height : size[0] * cell[0] + (picture.columns ? HEADING : 0);
    fill(this.table, picture.columns && headings(picture), h("tbody", {}, rows(picture, scene)));
    this.table.style.setProperty("--cell-width", `${cell[1]}px`);
    this.element.style.height = `${height + 2}px`;
    this.extent.style.width = `calc(100% + ${this.reach[1]}px)`;
    this.element.style.height = `${height + this.element.offsetHeight - this.element.clientHeight}px`;
    this.extent.style.height = `${height + this.reach[0]}px`;
    Object.assign(this.port.style, { height: `${height}px`, width: `${this.element.clientWidth}px` });
    if (scene.is_scrolled) return;
    const [top, left] = corner.map((place, i) => (place / (this.last[i] || 1)) * this.reach[i]);
    this.element.scrollTo(left, top);
    this.asked = String(this.#corner());
  }

  #corner() {
    const scrolled = [this.element.scrollTop, this.element.scrollLeft];
    return scrolled.map((pixels, i) => Math.round((pixels / (this.reach[i] || 1)) * this.last[i]));
  }

  #scrolled() {
    const corner = this.#corner();
    if (String(corner) === this.asked) return;
    this.asked = String(corner);
    this.scene.choose({ corner });
  }
}

function heading(position, label, scope) {
  const name = label !== undefined && h("span", { class: "label" }, label);
  return h("th", { scope, title: label }, name, scope === "row" || !name ? String(position) : null);
}

function headings({ columns, column_labels }) {
  const cells = columns.map((position, i) => heading(position, column_labels?.[i], "col"));
  return h("thead", {}, h("tr", {}, h("th"), cells));
}

function rows({ cells, rows: positions, row_labels, lines, columns, frame }, scene) {
  const focus = String(scene.focus);
  const cellOf = ({ index, short, exact }) => {
    const named = exact.map((text, i) => (lines.length > 1 ? `${lines[i].label}: ${text}` : text));
    const texts = (columns ? short : exact).map((text, i) =>
      h("div", { class: `${lines[i].kind} ${NOT_FINITE[text] ?? ""}` }, text),
    );
    const title = [indexText(index), ...named].join("\n");
    return h("td", { title, class: String(index) === focus && "focused" }, texts);
  };
  return cells.map((row, i) =>
    h(
      "tr",
      { class: columns ? "" : "single" },
      frame.axes.length > 0 && heading(positions[i], row_labels?.[i], "row"),
      row.map(cellOf),
    ),
  );
}
