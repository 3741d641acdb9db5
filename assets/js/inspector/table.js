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
    const { cell, corner, last_corner: last, columns, cells } = picture;
    const { element, extent, port, table } = this;
    const reach = last.map((place, i) => Math.min(LONGEST_SCROLL, place * cell[i]));
    const height = cells.length * cell[0] + (columns ? HEADING : 0);
    Object.assign(this, { scene, last, reach });
    fill(table, columns && headings(picture), h("tbody", {}, rows(picture, scene)));
    table.style.setProperty("--cell-width", `${cell[1]}px`);
    extent.style.width = `calc(100% + ${reach[1]}px)`;
    extent.style.height = `${height + reach[0]}px`;
    port.style.height = `${height}px`;
    element.style.overflow = `${reach[1] ? "scroll" : "hidden"} ${reach[0] ? "scroll" : "hidden"}`;
    element.classList.toggle("scrolls", reach.some(Boolean));
    if (reach.some(Boolean)) return this.#scrollTo(corner, height);
    element.style.height = port.style.width = "";
    this.asked = String(corner);
  }

  /** Making room for scroll bars forces a layout, which a table that fits is spared. */
  #scrollTo(corner, height) {
    const { element, port, scene, last, reach } = this;
    element.style.height = `${height + element.offsetHeight - element.clientHeight}px`;
    port.style.width = `${element.clientWidth}px`;
    if (scene.is_scrolled && element.matches(":hover, :focus, :active")) return;
    const [top, left] = corner.map((place, i) => (place / (last[i] || 1)) * reach[i]);
    element.scrollTo(left, top);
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
    const title = [indexText(index), ...named, "Double-click to edit"].join("\n");
    const isFocused = index.length > 0 && String(index) === focus;
    const cell = h("td", { title, class: isFocused && "focused" }, texts);
    cell.ondblclick = () => scene.choose({ focus: index }, { dialog: "edit" });
    return cell;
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
