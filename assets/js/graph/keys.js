// The pane's keys. Up and down follow edges; left and right try the last move's other choices.

import { onKey } from "../shell/keys.js";
import { stepMenu } from "./actions.js";
import { openMenu } from "./menu.js";

const ZOOM_STEP = 1.3;

export function listenToKeys(pane, canvas) {
  const walker = new Walker(pane);
  const { camera } = pane;
  const bind = (key, action) => onKey(key, () => pane.sheet && action());
  bind("u", () => toggleHighlight(pane, "up"));
  bind("d", () => toggleHighlight(pane, "down"));
  bind("f", () => camera.glide(camera.fitted()));
  bind("m", () => openStepMenu(pane, canvas));
  bind("+", () => zoom(camera, 1));
  bind("=", () => zoom(camera, 1));
  bind("-", () => zoom(camera, -1));
  // These mean something to other controls, so they count only where nothing else has the focus.
  const onCanvas = {
    ArrowUp: () => walker.follow("up"),
    ArrowDown: () => walker.follow("down"),
    ArrowLeft: () => walker.sideways(-1),
    ArrowRight: () => walker.sideways(1),
    Enter: () => enter(pane),
    Backspace: () => leave(pane),
    Escape: () => pane.highlight(null),
  };
  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (!pane.sheet || event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented)
      return;
    // A tensor is often selected in the inspector, which leaves the focus there.
    const isOnTensor = key.startsWith("Arrow") && target.closest(".port, .neighbours");
    const action = (target === canvas || target === document.body || isOnTensor) && onCanvas[key];
    if (!action) return;
    if (key !== "Escape") event.preventDefault();
    action();
  });
}

export function zoom(camera, direction) {
  camera.glide(camera.zoomed(ZOOM_STEP ** direction));
}

/** What a right click offers, for the selection. */
function openStepMenu(pane, canvas) {
  if (pane.sheet.selected === null) return;
  const { x, y, width, height } = canvas.getBoundingClientRect();
  openMenu(pane.root, stepMenu(pane), { x: x + width / 2, y: y + height / 3 });
}

function toggleHighlight(pane, direction) {
  const { highlight, structure, subject } = pane.sheet;
  const isSame =
    highlight?.direction === direction && highlight.name === structure.tensors[subject[0]];
  pane.highlight(isSame ? null : direction);
}

function enter(pane) {
  const { structure, selected } = pane.sheet;
  if (selected === null) return;
  const [body] = structure.bodiesOf(selected);
  if (structure.isGroup(selected)) pane.toggle(selected);
  else if (body) pane.openBody(selected, body);
}

/** Close the group around the selection, or else go out to the graph that calls this one. */
function leave(pane) {
  const { structure, selected } = pane.sheet;
  const group = selected === null ? undefined : structure.lineage(selected).pop();
  const caller = structure.trail.at(-1);
  if (group !== undefined) {
    pane.select(group);
    pane.setOpen([group], false);
  } else if (caller) {
    pane.leaveTo(caller.graph, caller.step);
  }
}

class Walker {
  #choices = [];

  constructor(pane) {
    this.pane = pane;
  }

  follow(direction) {
    const { structure, selected, selectedTensor, facts, scene } = this.pane.sheet;
    const from = selected ?? facts.current;
    if (structure.kinds[from] === "bundle") return this.#go(structure.members[from][0]);
    if (from !== null && structure.isGroup(from)) return this.#go(structure.firstStep[from]);
    if (from === null)
      return this.#go(structure.kinds.includes("input") ? structure.kinds.indexOf("input") : 0);
    const found = new Set();
    const next = (item) =>
      direction === "up" ? structure.producersOf(item) : structure.consumersOf(item);
    const isAlong = structure[direction === "up" ? "reads" : "writes"][from].includes(selectedTensor);
    const source = structure.source[selectedTensor];
    if (isAlong && direction === "up" && source >= 0 && !scene.isFolded(source)) {
      this.#choices = [];
      return this.pane.goTo(source, selectedTensor);
    }
    const along = direction === "up" ? [source] : structure.readers[selectedTensor];
    const passed = new Set(isAlong && source >= 0 ? along : next(from));
    for (const item of passed) {
      if (scene.isFolded(item)) next(item).forEach((beyond) => passed.add(beyond));
      else found.add(item);
    }
    if (!found.size) return;
    const offset = (item) => centre(scene, item) - centre(scene, from);
    this.#choices = [...found].sort((a, b) => offset(a) - offset(b));
    const cost = (item) => Math.abs(offset(item)) + Math.abs(item - from) / structure.kinds.length;
    this.#go([...found].reduce((a, b) => (cost(b) < cost(a) ? b : a)));
  }

  sideways(step) {
    const place = this.#choices.indexOf(this.pane.sheet.selected);
    if (place >= 0) this.#go(this.#choices.at((place + step) % this.#choices.length));
  }

  #go(item) {
    this.pane.goTo(item);
  }
}

function centre(scene, item) {
  const box = scene.boxOf(item);
  return box ? box.x + box.w / 2 : 0;
}
