// Says what the colours mean.

import { element, redraw } from "./dom.js";

export function legend(pane) {
  const box = element("div", { id: "graph-legend", class: "graph-legend" });
  pane.addEventListener("change", () => {
    if (!pane.sheet) return;
    const { colours } = pane.sheet.facts;
    if (!colours) return showClasses(box, familyClasses(pane.sheet.structure));
    const { range } = pane.looks;
    if (colours.classes && Object.keys(colours.values).length)
      return showClasses(box, colours.classes);
    redraw(box, [range, colours.hint], () => (range ? scale(range) : [colours.hint]));
  });
  return box;
}

function familyClasses({ legend: labels, families }) {
  const used = new Set(families.values());
  const present = Object.entries(labels).filter(([family]) => used.has(family));
  return present.map(([colour, label]) => ({ colour, label }));
}

function showClasses(box, classes) {
  const entry = ({ colour, label }) =>
    element("div", {}, element("i", { style: { background: `var(--graph-${colour})` } }), label);
  redraw(box, classes, () => classes.map(entry));
}

function scale({ low, high }) {
  const ends = [low, high].map((text) => element("span", {}, text));
  return [
    element("div", { class: "graph-ramp" }),
    element("div", { class: "graph-ramp-ends" }, ...ends),
  ];
}
