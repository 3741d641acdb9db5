// Mouse, trackpad and touch on the canvas.

import { send } from "../shell/sync.js";
import { stepMenu } from "./actions.js";
import { openMenu } from "./menu.js";

const DRAG_THRESHOLD = 4;
const HIT_TOLERANCE = 4;
const LINE_PIXELS = 16;

export function listenToPointer(pane, canvas) {
  const { camera } = pane;
  const touches = new Map();
  let travelled = 0;
  let toggled = false;

  const hitAt = (event) => {
    const [x, y] = camera.toScene(event.offsetX, event.offsetY);
    return pane.sheet?.scene.hit(x, y, HIT_TOLERANCE / camera.scale) ?? null;
  };

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button > 1) return;
    if (!touches.size) travelled = 0;
    touches.set(event.pointerId, [event.offsetX, event.offsetY]);
    canvas.setPointerCapture(event.pointerId);
  });

  canvas.addEventListener("pointermove", (event) => {
    const from = touches.get(event.pointerId);
    if (!from) {
      pane.setHover(hitAt(event));
      canvas.style.cursor = pane.hover ? "pointer" : "";
      return;
    }
    const to = [event.offsetX, event.offsetY];
    touches.set(event.pointerId, to);
    travelled += Math.hypot(to[0] - from[0], to[1] - from[1]);
    if (travelled < DRAG_THRESHOLD) return;
    canvas.style.cursor = "grabbing";
    const other = [...touches.values()].find((point) => point !== to);
    if (other) pinch(camera, other, from, to);
    else camera.panBy(to[0] - from[0], to[1] - from[1]);
  });

  for (const name of ["pointerup", "pointercancel"]) {
    canvas.addEventListener(name, (event) => {
      touches.delete(event.pointerId);
      canvas.style.cursor = "";
    });
  }
  canvas.addEventListener("pointerleave", () => pane.setHover(null));
  pane.addEventListener("move", () => pane.setHover(null));

  canvas.addEventListener("click", (event) => {
    // The second half of a double click must not undo the first, or land on what it uncovered.
    if (travelled >= DRAG_THRESHOLD || !pane.sheet || (event.detail > 1 && toggled)) return;
    const hit = hitAt(event);
    toggled = Boolean(
      hit?.box && (pane.sheet.structure.isGroup(hit.box.item) || hit.row?.[0] === "body"),
    );
    click(pane, hit, event);
  });

  canvas.addEventListener("dblclick", (event) => {
    const hit = toggled ? null : hitAt(event);
    const [name] = hit?.box && !hit.gutter ? pane.sheet.structure.bodiesOf(hit.box.item) : [];
    if (name) pane.openBody(hit.box.item, name);
  });

  canvas.addEventListener("contextmenu", (event) => {
    const hit = hitAt(event);
    if (!hit) return;
    event.preventDefault();
    selectHit(pane, hit);
    pane.setHover(null);
    openMenu(pane.root, stepMenu(pane), { x: event.clientX, y: event.clientY });
  });

  canvas.addEventListener("wheel", (event) => wheel(camera, event), { passive: false });
}

function click(pane, hit, event) {
  const { structure } = pane.sheet;
  const item = hit?.box?.item;
  if (!hit) {
    pane.highlight(null);
  } else if (hit.gutter) {
    send("toggle_breakpoint", { node: structure.address(structure.names[item]) });
  } else if (hit.row?.[0] === "body") {
    pane.openBody(item, hit.row[1]);
  } else if (hit.box && structure.isGroup(item)) {
    if (event.shiftKey) pane.setOpen([item, ...structure.groupsIn(item)], !hit.box.open);
    else pane.toggle(item);
  } else {
    selectHit(pane, hit);
  }
}

function selectHit(pane, { box, row, route }) {
  if (route) pane.select(pane.sheet.structure.source[route.tensors[0]], route.tensors[0]);
  else pane.select(box.item, row && row[3] >= 0 ? row[3] : null);
}

/** Scrolling pans, as in a document. With Ctrl, which a trackpad's pinch also sets, it zooms. */
function wheel(camera, event) {
  event.preventDefault();
  const unit = [1, LINE_PIXELS, camera.height][event.deltaMode];
  const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
  if (event.ctrlKey || event.metaKey) {
    const factor = Math.exp(-Math.max(-25, Math.min(25, dy)) / 100);
    camera.jump(camera.zoomed(factor, event.offsetX, event.offsetY));
  } else if (event.shiftKey && !dx) {
    camera.panBy(-dy, 0);
  } else {
    camera.panBy(-dx, -dy);
  }
}

function pinch(camera, still, from, to) {
  const span = ([x, y]) => Math.max(1, Math.hypot(x - still[0], y - still[1]));
  camera.jump(camera.zoomed(span(to) / span(from), ...still));
}
