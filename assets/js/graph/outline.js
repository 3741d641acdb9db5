// The tree of groups in the side bar. It opens and closes together with the canvas.

import { element, icon, redraw } from "./dom.js";
import { Names } from "./names.js";
import { measure, onWidth } from "./text.js";

// More rows than this make the side bar slow, so deeper levels are left to the canvas.
const MOST_ROWS = 1500;
const INDENT = 12;
const FRAME = 48; // of a row: its padding, its arrow and its gaps; see graph.css

export function outline(pane) {
  const tree = element("div", { class: "outline-tree", role: "tree", "aria-label": "Outline" });
  tree.addEventListener("keydown", (event) => onKey(pane, event));
  let rows = new Map();
  let scene = null;
  let marked = [];
  let room = null;
  onWidth(tree, (width, font) => fitNames(rows, (room = { width, font })));
  pane.addEventListener("change", () => {
    const { sheet } = pane;
    if (!sheet) return;
    if (scene !== sheet.scene) {
      scene = sheet.scene;
      rows = rebuild(pane, tree);
      if (room) fitNames(rows, room);
    }
    marked = mark(sheet, rows, marked);
  });
  return tree;
}

/** Groups, and steps that hold graphs. A graph with neither lists its steps instead. */
function entriesOf(structure, group) {
  const members = structure.members[group] ?? [];
  const found = members.filter((item) => structure.isPart(item) || item in structure.bodies);
  const isFlat = group === structure.root && !members.some((item) => structure.isPart(item));
  return isFlat ? members.filter((item) => structure.isStep(item)) : found;
}

function rebuild(pane, tree) {
  const { structure, scene } = pane.sheet;
  const focused =
    tree.contains(document.activeElement) && Number(document.activeElement.dataset.item);
  const rows = new Map();
  const add = (item, depth) => {
    if (!scene.byItem.has(item)) return;
    rows.set(item, row(pane, item, depth));
    if (!scene.opened.has(item) || rows.size > MOST_ROWS) return;
    for (const inner of entriesOf(structure, item)) add(inner, depth + 1);
  };
  for (const item of entriesOf(structure, structure.root)) add(item, 0);
  tree.replaceChildren(...rows.values());
  tree.firstChild?.setAttribute("tabindex", 0);
  rows.get(focused)?.focus();
  return rows;
}

function fitNames(rows, { width, font }) {
  const names = new Names([...rows.values()].map((each) => each.label));
  for (const { label, ariaLevel, children } of rows.values()) {
    const count = Math.min(width / 2, measure(children[3].textContent, font("12px")));
    const room = width - FRAME - INDENT * (ariaLevel - 1) - count;
    children[1].firstChild.textContent = names.fit(label, font(), room) || label;
  }
}

function row(pane, item, depth) {
  const { structure, scene } = pane.sheet;
  const isGroup = structure.isGroup(item);
  const twist = (event) => {
    event.stopPropagation();
    if (isGroup) pane.toggle(item);
    else pane.openBody(item, structure.bodies[item][0]);
  };
  const name = structure.names[item];
  // The rows above a step say what its scopes do, and the end of its name tells it apart.
  const label = isGroup || !depth ? name : name.split("/").pop() || name;
  const attributes = {
    class: "outline-row",
    role: "treeitem",
    tabindex: -1,
    title: name,
    "data-item": item,
    "aria-level": depth + 1,
    "aria-expanded": isGroup ? scene.opened.has(item) : null,
    style: { paddingLeft: `${8 + depth * INDENT}px` },
    onclick: () => visit(pane, item),
  };
  const opens = isGroup || item in structure.bodies;
  const made = element(
    "div",
    attributes,
    element(
      "span",
      { class: "outline-twisty", onclick: opens ? twist : null },
      opens && icon("right"),
    ),
    element("span", { class: "outline-name name" }, element("bdi", {}, label)),
    element("span", { class: "outline-marks" }),
    element(
      "span",
      { class: "outline-count" },
      isGroup
        ? String(structure.sizes[item])
        : !label.includes(structure.ops[item]) && structure.ops[item],
    ),
  );
  return Object.assign(made, { label });
}

function visit(pane, item) {
  if (!pane.sheet.structure.isGroup(item)) return pane.goTo(item);
  pane.select(item);
  pane.open(item);
  pane.enqueue(() => pane.reveal(item));
}

/** Each mark goes on the innermost row that holds its step. Returns the rows that have any. */
function mark({ structure, facts, selected }, rows, before) {
  const rowOf = (item) => {
    while (item !== null && item >= 0 && !rows.has(item)) item = structure.parents[item];
    return rows.get(item);
  };
  const holders = {
    current: [rowOf(facts.current)],
    breakpoint: facts.breakpoints.filter(([, on]) => on).map(([step]) => rowOf(step)),
    flag: facts.badges.filter(([, , tone]) => tone === "error").map(([step]) => rowOf(step)),
  };
  const chosen = rowOf(selected);
  const marked = [chosen, ...Object.values(holders).flat()].filter(Boolean);
  for (const each of new Set([...before, ...marked])) {
    const names = Object.keys(holders).filter((name) => holders[name].includes(each));
    redraw(each.children[2], names, () =>
      names.map((name) => element("i", { class: `outline-${name}` })),
    );
    if ((each === chosen) === (each.ariaSelected === "true")) continue;
    each.ariaSelected = each === chosen;
    if (each === chosen) requestAnimationFrame(() => each.scrollIntoView({ block: "nearest" }));
  }
  return marked;
}

function onKey(pane, event) {
  const { target } = event;
  const item = Number(target.dataset.item);
  const setOpen = (open) => pane.sheet.structure.isGroup(item) && pane.setOpen([item], open);
  const action = {
    ArrowDown: () => target.nextSibling?.focus(),
    ArrowUp: () => target.previousSibling?.focus(),
    Home: () => target.parentElement.firstChild.focus(),
    End: () => target.parentElement.lastChild.focus(),
    ArrowRight: () => setOpen(true),
    ArrowLeft: () => setOpen(false),
    Enter: () => visit(pane, item),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}
