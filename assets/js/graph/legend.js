// Says what the colours mean.

import { element, redraw } from "./dom.js";

// The margins and padding between the legend's entries and the corner of the pane.
const BELOW = 20;
const BESIDE = 28;
const LABEL_REACH = 50; // beyond its box

/** What the legend holds: classes, or else a range, or else a hint. */
export function legendOf({ structure, facts: { colours }, range }) {
  if (!colours) return { classes: familyClasses(structure) };
  const classes = Object.keys(colours.values).length ? colours.classes : null;
  return { title: colours.label, classes, range, hint: colours.hint };
}

export function legend(pane) {
  const box = element("div", { id: "graph-legend", class: "graph-legend" });
  pane.addEventListener("change", () => {
    if (!pane.sheet) return;
    const { classes, range, hint } = legendOf(pane.looks);
    box.classList.toggle("of-families", !pane.sheet.facts.colours);
    if (classes) return showClasses(box, classes);
    redraw(box, [range, hint], () => (range ? scale(range) : [hint]));
  });
  giveWay(pane, box);
  return box;
}

/** Once the legend of families has hidden part of the graph, it shrinks until it is pointed at. */
function giveWay(pane, box) {
  let [size, sheet] = [null, null];
  const check = () => {
    if (!size) return;
    if (sheet !== pane.sheet) box.classList.remove("is-aside");
    sheet = pane.sheet;
    if (box.classList.contains("is-aside")) return;
    const { camera } = pane;
    const [x, y] = camera.toScene(0, camera.height - size.height - BELOW);
    const w = (size.width + BESIDE) / camera.scale + LABEL_REACH;
    const area = { x, y, w, h: size.height / camera.scale };
    if (pane.sheet.scene.boxIndex.within(area).length) box.classList.add("is-aside");
  };
  new ResizeObserver(([{ contentRect }]) => {
    size = contentRect;
    if (pane.sheet) check();
  }).observe(box);
  pane.addEventListener("paint", check);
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
