// A table of any length: only the rows in view exist. web/tables.py describes its data.
import { defineWidget } from "./slot.js";
import { query, send } from "./sync.js";
import { onView, select, view } from "./view.js";

const ROW = 24;
const HEAD = 26;
const TALLEST = 8e6; // browsers cap an element's height, so beyond this a pixel spans more rows

const div = (className, text) =>
  Object.assign(document.createElement("div"), { className, textContent: text });
const tables = new Set();

class Table {
  constructor(element) {
    this.element = element;
    this.head = div("table-head");
    this.scroller = div("table-scroller");
    this.space = div("table-space");
    this.scroller.append(this.head, this.space);
    this.scroller.tabIndex = 0;
    this.scroller.role = "table";
    this.scroller.onscroll = () => this.measure();
    this.scroller.onkeydown = (event) => event.target === this.scroller && this.onKey(event);
    this.scroller.onblur = this.scroller.onpointerdown = () => (this.pointed = null);
    this.pointed = null; // the row that the arrow keys have reached
    this.drawn = new Map(); // the rows' elements, by all that they show
    // These are kept, since measuring at every step would force a layout.
    this.top = 0;
    this.height = 0;
    this.isAtEnd = false; // a log has grown, and the scroller has yet to follow
    element.append(this.scroller);
    this.resizes = new ResizeObserver(() => this.measure());
    this.resizes.observe(element);
    tables.add(this);
  }

  update(data) {
    const grew = data.count !== this.data?.count;
    this.data = data;
    this.loaded = { first: data.first, rows: this.sorted(data.rows) };
    this.drawHead();
    this.space.style.height = `${this.extent}px`;
    if (grew) this.pointed = null;
    if (data.source && grew) this.followEnd();
    this.draw();
  }

  get extent() {
    return Math.min(this.data.count * ROW, TALLEST);
  }

  get lowestTop() {
    return Math.max(0, HEAD + this.extent - this.height);
  }

  measure() {
    if (this.isAtEnd) this.scroller.scrollTop = TALLEST + HEAD;
    this.isAtEnd = false;
    [this.top, this.height] = [this.scroller.scrollTop, this.scroller.clientHeight];
    this.draw();
  }

  /** Scrolling forces a layout, so it waits for the frame, which needs one anyway. */
  followEnd() {
    this.top = this.lowestTop;
    this.isAtEnd = true;
    requestAnimationFrame(() => this.measure());
  }

  drawHead() {
    const { columns, source } = this.data;
    const state = JSON.stringify([columns, source, this.sort]);
    if (state === this.headState) return;
    this.headState = state;
    this.element.style.setProperty("--columns", columns.map((c) => c.width).join(" "));
    this.head.replaceChildren(...columns.map((column, index) => this.title(column, index)));
    this.drawn.clear();
    this.space.replaceChildren();
  }

  destroy() {
    this.resizes.disconnect();
    tables.delete(this);
  }

  onKey(event) {
    const { first, rows } = this.loaded;
    const selected = rows.findLastIndex((row) => this.isSelected(row));
    const at = this.pointed ?? (selected < 0 ? -1 : first + selected);
    const page = Math.max(1, Math.floor(this.height / ROW) - 2);
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page };
    const to = { Home: 0, End: this.data.count - 1 }[event.key] ?? at + moves[event.key];
    if (event.key === "Enter") {
      const action = rows[at - first]?.action;
      if (action) send(...action);
    } else if (Number.isNaN(to) || !this.data.count) return;
    else this.goTo(Math.max(0, Math.min(to, this.data.count - 1)));
    event.preventDefault();
  }

  goTo(index) {
    const { scroller } = this;
    const [room, whole] = [this.height - HEAD, this.data.count * ROW];
    const scale = whole > TALLEST ? (TALLEST - room) / (whole - room) : 1;
    const [lowest, highest] = [((index + 1) * ROW - room) * scale, index * ROW * scale];
    scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, lowest), highest);
    this.pointed = index;
    this.isAtEnd = false;
    this.measure();
    this.selectPointed();
  }

  selectPointed() {
    const node = this.pointed !== null && this.loaded.rows[this.pointed - this.loaded.first]?.node;
    if (node) select(node);
  }

  isSelected({ node }) {
    return node !== null && node === (view.node ?? this.data.current);
  }

  title(column, index) {
    const cell = div(column.classes, column.title);
    Object.assign(cell, { role: "columnheader", title: column.hint });
    if (this.data.source) return cell;
    if (this.sort?.index === index) cell.ariaSort = this.sort.sign > 0 ? "ascending" : "descending";
    cell.tabIndex = 0;
    cell.onclick = () => {
      const first = column.classes.includes("number") ? -1 : 1;
      this.sort = { index, sign: this.sort?.index === index ? -this.sort.sign : first };
      this.update(this.data);
      this.head.children[index].focus();
    };
    cell.onkeydown = ({ key }) => key === "Enter" && cell.click();
    return cell;
  }

  sorted(rows) {
    if (!this.sort) return rows;
    const { index, sign } = this.sort;
    const key = ({ cells }) => (Array.isArray(cells[index]) ? cells[index][1] : cells[index]);
    return rows.toSorted((a, b) => {
      const [x, y] = [key(a), key(b)];
      return (x === null) - (y === null) || sign * (x < y ? -1 : x > y ? 1 : 0);
    });
  }

  draw() {
    const { count } = this.data;
    const top = Math.min(this.top, this.lowestTop);
    const skipped = (count * ROW - this.extent) * (top / (this.lowestTop || 1));
    const first = Math.max(0, Math.floor((top + skipped) / ROW));
    const end = Math.min(count, first + Math.ceil(this.height / ROW) + 1);
    const { first: from, rows } = this.loaded;
    if (end > first && (first < from || end > from + rows.length)) return this.fetch(first, end);
    this.place(rows.slice(first - from, end - from), first, skipped);
  }

  /** Rows that are there already stay, so that a step lays out only the one that it adds. */
  place(rows, first, skipped) {
    const keys = rows.map((row, i) => JSON.stringify([first + i, row]));
    const before = this.drawn;
    this.drawn = new Map(keys.map((key, i) => [key, before.get(key) ?? this.row(rows[i])]));
    for (const [key, element] of before) if (!this.drawn.has(key)) element.remove();
    [...this.drawn.values()].forEach((element, i) => {
      const there = this.space.children[i] ?? null;
      if (element !== there) this.space.insertBefore(element, there);
      element.style.top = `${(first + i) * ROW - skipped}px`;
      element.classList.toggle("pointed", first + i === this.pointed);
      const isSelected = String(this.isSelected(rows[i]));
      if (element.ariaSelected !== isSelected) element.ariaSelected = isSelected;
    });
  }

  async fetch(first, end) {
    if (this.isFetching) return;
    const { data } = this;
    const from = Math.max(0, first - 50);
    this.isFetching = true;
    const rows = await query(data.source, { first: from, end: end + 50 }).catch(() => []);
    this.isFetching = false;
    if (data === this.data) this.loaded = { first: from, rows };
    if (this.pointed >= first && this.pointed < end) this.selectPointed();
    if (data !== this.data || from + rows.length >= end) this.draw();
  }

  row({ cells, node, classes, action }) {
    const row = div(`table-row ${classes}`);
    row.role = "row";
    cells.forEach((cell, index) => {
      const text = Array.isArray(cell) ? cell[0] : cell;
      const shown = div(this.data.columns[index].classes);
      Object.assign(shown, { role: "cell", title: text });
      shown.append(Object.assign(document.createElement("bdi"), { textContent: text }));
      row.append(shown);
    });
    // A click may redraw the rows, so the second one is told by its count and not by `dblclick`.
    row.onmousedown = ({ detail }) => {
      if (action && detail === (node === null ? 1 : 2)) send(...action);
      else if (node !== null) select(node);
    };
    return row;
  }
}

onView((keys) => keys.includes("node") && tables.forEach((table) => table.draw()));
defineWidget("table", (element) => new Table(element));
