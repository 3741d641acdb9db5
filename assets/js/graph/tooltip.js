// Gives the full names and types of whatever the pointer rests on.

import { element } from "./dom.js";
import { counted } from "./text.js";

const DELAY_MS = 350;
const MOST_LINES = 6;
const TERMINALS = { input: "Input", output: "Output", capture: "From outside this graph" };

export function tooltip(pane, canvas) {
  const tip = element("div", { class: "graph-tooltip", role: "tooltip", hidden: "" });
  let [shown, timer, pointer] = [null, 0, null];
  const show = () => {
    const [heading, ...lines] = describe(pane, shown);
    tip.replaceChildren(
      element("strong", {}, heading),
      ...lines.map((line) => element("div", {}, line)),
    );
    tip.hidden = false;
    const { width, height } = pane.camera;
    const isLow = pointer.offsetY + 18 + tip.offsetHeight > height;
    tip.style.left = `${Math.max(4, Math.min(pointer.offsetX + 12, width - tip.offsetWidth - 4))}px`;
    tip.style.top = `${pointer.offsetY + (isLow ? -12 - tip.offsetHeight : 18)}px`;
  };
  canvas.addEventListener(
    "pointermove",
    ({ offsetX, offsetY }) => (pointer = { offsetX, offsetY }),
  );
  const hide = () => {
    tip.hidden = true;
    clearTimeout(timer);
  };
  canvas.addEventListener("pointerdown", hide);
  document.addEventListener("keydown", hide);
  pane.addEventListener("change", () => {
    if (pane.hover === shown) return;
    shown = pane.hover;
    hide();
    if (shown) timer = setTimeout(show, DELAY_MS);
  });
  return tip;
}

function describe(pane, { box, row, route, gutter }) {
  const { sheet } = pane;
  const { structure } = sheet;
  const type = (tensor) => sheet.typeOf(tensor).join(" ").trim();
  const named = (tensor) => `${structure.tensors[tensor]}  ${type(tensor)}`;
  if (gutter) return ["Toggle breakpoint"];
  const tensors = route?.tensors ?? (row && row[3] >= 0 ? [row[3]] : []);
  if (tensors.length === 1) return [structure.tensors[tensors[0]], type(tensors[0])];
  if (tensors.length) return [counted(tensors.length, "tensor"), ...limit(tensors.map(named))];
  const { item, kind } = box;
  const findings = limit((pane.looks.marks.get(box)?.findings ?? []).map((each) => each.message));
  if (structure.isGroup(item)) {
    const path = [...structure.lineage(item), item]
      .map((group) => structure.names[group])
      .join(" / ");
    const [count, noun] =
      kind === "bundle"
        ? [structure.members[item].length, "tensor"]
        : [structure.sizes[item], "step"];
    const hint = `${counted(count, noun)}. Click to ${box.open ? "close" : "open"}.`;
    return [path, hint, ...findings];
  }
  if (kind === "node")
    return [structure.names[item], ...limit(structure.writes[item].map(named)), ...findings];
  const [tensor] = [...structure.writes[item], ...structure.reads[item]];
  return [structure.names[item], `${TERMINALS[kind]}  ${type(tensor)}`];
}

function limit(lines) {
  const extra = lines.length - MOST_LINES;
  return extra > 0 ? [...lines.slice(0, MOST_LINES), `and ${extra} more`] : lines;
}
