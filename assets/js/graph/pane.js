// The pane's state, and everything that can be done to it. Views listen for "change", or
// for "paint" if they depend on where the camera is.

import { query } from "../shell/sync.js";
import { setView } from "../shell/view.js";
import { Camera } from "./camera.js";
import { keepPlace, keptPlace } from "./keeping.js";
import { Looks } from "./looks.js";
import { readPalette } from "./palette.js";
import { Scene } from "./scene.js";
import { Sheet } from "./sheet.js";
import { overlaps } from "./spatial.js";

export class Pane extends EventTarget {
  root = null;
  stage = null; // the part under the bar, which the canvas fills
  camera = new Camera(() => this.dispatchEvent(new Event("move")));
  sheet = null;
  hover = null;
  follows = true;
  folds = keptPlace()?.folds ?? { shapes: false, quantisation: false };
  wasRestored = false;
  problem = "";
  #sheets = new Map();
  #palette = null;
  #looks = null;
  #queue = Promise.resolve();

  preload() {
    this.enqueue(() => this.#loadSheet(keptPlace()?.graph ?? 0, keptPlace()));
  }

  start() {
    addEventListener("pagehide", () => this.sheet && keepPlace(this));
    this.enqueue(() => this.showGraph([...this.#sheets.keys()][0] ?? 0));
  }

  get looks() {
    this.#palette ??= readPalette(this.root, Object.keys(this.sheet.structure.legend));
    return (this.#looks ??= new Looks(this.sheet, this.#palette, this.hover));
  }

  changed() {
    this.#looks = null;
    this.dispatchEvent(new Event("change"));
  }

  themeChanged() {
    this.#palette = null;
    this.changed();
  }

  /** Run tasks that wait for the server one after another, so that answers never cross. */
  enqueue(task) {
    this.#queue = this.#queue.then(task).catch((error) => this.report(error));
    return this.#queue;
  }

  report(error) {
    this.problem = error.message;
    this.changed();
  }

  changeModel() {
    this.#sheets.clear();
    return this.showGraph(0);
  }

  async showGraph(id) {
    if (this.sheet && this.sheet === this.#sheets.get(id)) return;
    const sheet = this.#sheets.get(id) ?? (await this.#loadSheet(id));
    if (sheet.folds !== this.folds) await this.#layOut(sheet);
    if (this.sheet) this.sheet.place = this.camera.resting;
    Object.assign(this, { sheet, hover: null, problem: "" });
    const { scene } = sheet;
    this.camera.scene = scene.bounds;
    this.camera.jump(sheet.place ?? this.camera.opening(scene.start));
    setView({ graph: sheet.id });
    requestAnimationFrame(() => this.#loadTypes(sheet));
    this.changed();
    this.dispatchEvent(new Event("sheet"));
  }

  openBody(step, name) {
    const asked = { graph: this.sheet.id, step, name };
    return this.enqueue(async () => this.showGraph(await query("graph_body", asked)));
  }

  /** Go to a graph further out, with the step that leads back in selected. */
  leaveTo(graph, step) {
    return this.enqueue(async () => {
      await this.showGraph(graph);
      this.select(step);
      await this.reveal(step);
    });
  }

  /** Open or close groups, keeping an item where it is on screen. */
  setOpen(groups, open, anchor = groups[0]) {
    return this.enqueue(() => {
      for (const group of groups) this.sheet.opened[open ? "add" : "delete"](group);
      return this.#relayOut(anchor);
    });
  }

  toggle(group) {
    return this.sheet.scene.opened.has(group) ? this.setOpen([group], false) : this.open(group);
  }

  open(group) {
    return this.setOpen(this.sheet.structure.openedWith(group), true);
  }

  setFold(name, folded) {
    return this.enqueue(() => {
      this.folds = { ...this.folds, [name]: folded };
      return this.#relayOut(null);
    });
  }

  /** Open the groups around an item and bring it into view. Call it from a queued task. */
  async reveal(item) {
    const { structure, opened } = this.sheet;
    const host = this.sheet.scene.host(item);
    if (host < 0) return;
    const closed = structure.lineage(host).filter((group) => !opened.has(group));
    for (const group of closed) opened.add(group);
    if (closed.length) await this.#relayOut(closed[0]);
    const box = this.sheet.scene.boxOf(host);
    if (box) this.camera.show(box);
  }

  /** Select an item, and one of its tensors if given, and tell the rest of the page. */
  select(item, tensor = null) {
    this.markSelected(item, tensor);
    this.dispatchEvent(new Event("select"));
  }

  markSelected(item, tensor = null) {
    Object.assign(this.sheet, { selected: item, selectedTensor: tensor });
    this.changed();
  }

  goTo(item, tensor = null) {
    this.select(item, tensor);
    return this.enqueue(() => this.reveal(item));
  }

  /** Fade all but what the selection depends on ("up") or feeds ("down"). Null clears it. */
  highlight(direction) {
    const { sheet } = this;
    const { structure, subject } = sheet;
    const isOn = direction && subject.length;
    const name = structure.tensors[subject[0]];
    sheet.highlight = isOn ? { ...structure.reach(subject, direction), direction, name } : null;
    this.changed();
  }

  setHover(hover) {
    const parts = ["box", "row", "route", "gutter"];
    if (parts.every((part) => hover?.[part] === this.hover?.[part])) return;
    this.hover = hover;
    this.changed();
  }

  async #loadSheet(graph, kept = null) {
    const { model, structure, scene } = await query("graph_sheet", {
      graph,
      kept,
      folds: this.folds,
    });
    const sheet = new Sheet(model, structure);
    this.#adopt(sheet, scene);
    this.#sheets.set(sheet.id, sheet);
    if (kept?.model === model) [sheet.place, this.wasRestored] = [kept.camera, true];
    return sheet;
  }

  /** Inference can take longer than all the rest, so the graph is painted without waiting for it. */
  #loadTypes(sheet) {
    const take = (types) => {
      sheet.setInferred(types);
      this.changed();
    };
    sheet.inferring ??= query("graph_types", { graph: sheet.id }).then(take, (error) =>
      this.report(error),
    );
  }

  async #layOut(sheet) {
    const asked = { graph: sheet.id, opened: [...sheet.opened], folds: this.folds };
    this.#adopt(sheet, await query("graph_scene", asked));
  }

  #adopt(sheet, json) {
    sheet.scene = new Scene(json, sheet.structure);
    sheet.opened = new Set(json.opened);
    sheet.folds = this.folds;
  }

  async #relayOut(anchor) {
    const { sheet, camera } = this;
    const old = sheet.scene;
    this.root.setAttribute("aria-busy", "true");
    await this.#layOut(sheet).finally(() => this.root.removeAttribute("aria-busy"));
    const before = old.byItem.get(anchor) ?? this.#watchedBox(old);
    const after = before && sheet.scene.boxOf(before.item);
    camera.scene = sheet.scene.bounds;
    if (after) camera.shift(entryX(sheet.scene, after) - entryX(old, before), after.y - before.y);
    Object.assign(this, { hover: null, problem: "" });
    this.changed();
    // Closing a tall group from far down inside it would leave nothing in view.
    if (after && after.y + after.h < camera.y) camera.show(after);
  }

  /** What the eye is on: the start if that is in view, else the box nearest the middle. */
  #watchedBox(scene) {
    if (overlaps(scene.start, this.camera.view)) return scene.start;
    const [x, y] = this.camera.toScene(this.camera.width / 2, this.camera.height / 2);
    const distance = (box) => Math.hypot(box.x + box.w / 2 - x, box.y - y);
    return scene.boxes.reduce((a, b) => (distance(b) < distance(a) ? b : a), scene.boxes[0]);
  }
}

/** Where the middle edge enters a box. That is what the eye holds on to as a group opens. */
function entryX(scene, box) {
  if (!box.open) return box.x + box.w / 2;
  const isEntry = ({ points: [x, y] }) =>
    Math.abs(y - box.y) < 0.2 && x > box.x && x < box.x + box.w;
  const entries = scene.routeIndex
    .within({ ...box, h: 1 })
    .filter(isEntry)
    .map((route) => route.points[0]);
  const middle = box.x + box.w / 2;
  return entries.sort((a, b) => Math.abs(a - middle) - Math.abs(b - middle))[0] ?? middle;
}
