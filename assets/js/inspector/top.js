// The highest values along an axis, as for logits.

import { fill, h } from "./dom.js";
import { drawable, finiteRange, indexText, unpack } from "./numbers.js";

export class TopList {
  element = h("table", { class: "top" });

  remove() {}

  show({ kind, indices, positions, labels, values, texts, counted, softmax }) {
    const flags = counted && unpack(counted);
    const drawn = Array.from(drawable(unpack(values)), (x, i) => (flags?.[i] === 0 ? NaN : x));
    const lengths = barLengths(drawn, kind === "difference");
    const longest = finiteRange(lengths)[1] || 1;
    const bar = (share) => h("i", { class: kind, style: `width: ${100 * share}%` });
    const row = (position, i) =>
      h(
        "tr",
        { title: indexText(indices[i]) },
        h("th", { scope: "row" }, labels ? labels[i] : String(position)),
        h("td", { class: "bar" }, bar(lengths[i] / longest)),
        h("td", {}, texts[i]),
        softmax && h("td", {}, `${(100 * softmax[i]).toFixed(1)}%`),
      );
    const names = [labels ? "name" : "index", "", "value", softmax && "softmax"];
    const head = names.map((name) => name !== null && h("th", { scope: "col" }, name));
    fill(this.element, h("thead", {}, h("tr", {}, head)), h("tbody", {}, positions.map(row)));
  }
}

function barLengths(values, ofMagnitudes) {
  const floor = Math.min(0, finiteRange(values)[0]);
  const length = (value) => (ofMagnitudes ? Math.abs(value) : value - floor);
  return Array.from(values, (value) => (Number.isFinite(value) ? length(value) : 0));
}
