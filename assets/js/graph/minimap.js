// A small map of the scene. Clicking or dragging on it moves the view.

import { matchSize } from "./canvas.js";
import { element } from "./dom.js";
import { groupFill, paintSpecks } from "./paint_boxes.js";

const WIDTH = 76;
const MOST_HEIGHT = 220;
const PADDING = 6;

export class Minimap {
  element = element("canvas", { class: "graph-minimap", "aria-hidden": true, hidden: "" });
  #ctx = this.element.getContext("2d");
  // The scene is painted once into this, and again only when what it shows has changed.
  #map = document.createElement("canvas");
  #painted = [];

  constructor(pane) {
    this.pane = pane;
    pane.addEventListener("paint", () => this.#paint());
    this.element.addEventListener("pointerdown", (event) => {
      this.element.setPointerCapture(event.pointerId);
      this.#moveTo(event);
    });
    this.element.addEventListener("pointermove", (event) => event.buttons && this.#moveTo(event));
  }

  #paint() {
    const { camera, looks } = this.pane;
    const { view, scene } = camera;
    const hasAll =
      view.x <= 0 && view.y <= 0 && view.x + view.w >= scene.w && view.y + view.h >= scene.h;
    this.element.hidden = hasAll;
    if (hasAll) return;
    const { width, height, across, down } = this.#measures();
    const ctx = this.#ctx;
    matchSize(this.element, ctx, { width, height });
    this.#paintMap(looks, { width, height, across, down });
    ctx.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    ctx.clearRect(0, 0, width, height);
    ctx.drawImage(this.#map, 0, 0, width, height);
    ctx.translate(PADDING, PADDING);
    for (const [box, colour] of markers(looks)) {
      ctx.fillStyle = colour;
      ctx.fillRect((box.x + box.w / 2) * across - 4, (box.y + box.h / 2) * down - 1.5, 8, 3);
    }
    const clamp = (at, size) => Math.min(size - PADDING - 2, Math.max(2 - PADDING, at));
    const [left, right] = [view.x, view.x + view.w].map((x) => clamp(x * across, width));
    const [top, bottom] = [view.y, view.y + view.h].map((y) => clamp(y * down, height));
    ctx.strokeStyle = looks.palette.selected;
    ctx.lineWidth = 1.2;
    ctx.strokeRect(left, top, Math.max(2, right - left), Math.max(2, bottom - top));
  }

  /** Graphs are mostly ribbons, so the two axes are scaled apart to keep the map legible. */
  #measures() {
    const { scene, height: available } = this.pane.camera;
    const across = (WIDTH - 2 * PADDING) / scene.w;
    const height = Math.round(
      Math.max(48, Math.min(MOST_HEIGHT, available / 2, scene.h * across + 2 * PADDING)),
    );
    return { width: WIDTH, height, across, down: (height - 2 * PADDING) / scene.h };
  }

  #paintMap(looks, { width, height, across, down }) {
    const { scene, palette, facts, sheet } = looks;
    const progress = facts.started
      ? Math.floor((facts.passed / scene.structure.steps) * height)
      : -1;
    const state = [
      scene,
      palette,
      facts.colours,
      sheet.highlight,
      progress,
      height,
      devicePixelRatio,
    ];
    if (state.every((part, i) => part === this.#painted[i])) return;
    this.#painted = state;
    const ctx = this.#map.getContext("2d");
    matchSize(this.#map, ctx, { width, height });
    ctx.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    ctx.clearRect(0, 0, width, height);
    ctx.transform(across, 0, 0, down, PADDING, PADDING);
    ctx.globalAlpha = 1;
    for (const box of scene.groups.filter((each) => each.h * down > 3)) {
      ctx.fillStyle = groupFill(palette, box.depth);
      ctx.fillRect(box.x, box.y, box.w, box.h);
    }
    const boxes = scene.boxIndex.within(scene.bounds, 3 / down);
    paintSpecks({ ctx, looks, palette, scale: down, scaleAcross: across }, boxes);
  }

  #moveTo({ offsetX, offsetY }) {
    const { camera } = this.pane;
    const { across, down } = this.#measures();
    const fitsAcross = camera.view.w >= camera.scene.w;
    const x = fitsAcross ? camera.scene.w / 2 : (offsetX - PADDING) / across;
    camera.jump(camera.centred(x, (offsetY - PADDING) / down));
  }
}

function markers({ marks, current, selected, palette }) {
  const marked = [...marks].filter(([, mark]) => mark.breakpoint || mark.badges.length);
  const all = [
    ...marked.map(([box]) => [box, palette.error]),
    [selected, palette.selected],
    [current, palette.current],
  ];
  return all.filter(([box]) => box);
}
