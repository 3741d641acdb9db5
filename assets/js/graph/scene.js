// The boxes and routes of one picture, and what lies under a point.

import { Names } from "./names.js";
import { SpatialIndex } from "./spatial.js";

export const HEAD_HEIGHT = 26;
export const GROUP_HEIGHT = 36;
export const TITLE_HEIGHT = 26;
export const ROW_HEIGHT = 17;
export const ROWS_INSET = 3;
export const TURN_HEIGHT = 13;
const GUTTER = 22; // left of a step, where its breakpoint goes

export class Scene {
  #names = null;

  constructor(json, structure) {
    this.structure = structure;
    [this.width, this.height] = json.size;
    this.opened = new Set(json.opened);
    this.hosts = json.hosts;
    this.first = json.start;
    this.groups = []; // the open ones, each before those inside it
    this.boxes = []; // all the rest
    this.byItem = new Map();
    for (const [item, x, y, w, h, title, note, rows] of json.boxes) {
      const open = this.opened.has(item);
      const depth = (this.byItem.get(structure.parents[item])?.depth ?? -1) + 1;
      const box = { item, x, y, w, h, title, note, rows, open, depth, kind: structure.kinds[item] };
      (open ? this.groups : this.boxes).push(box);
      this.byItem.set(item, box);
    }
    this.boxIndex = new SpatialIndex(this.boxes);
    this.routeIndex = new SpatialIndex(json.routes.map(readRoute));
  }

  /** All that is written on its boxes, by which each name is shortened. */
  get names() {
    const texts = ({ title, note, rows = [] }) => [title, note, ...rows.map((row) => row[1])];
    return (this.#names ??= new Names([...this.byItem.values()].flatMap(texts).filter(Boolean)));
  }

  get bounds() {
    return { x: 0, y: 0, w: this.width, h: this.height };
  }

  /** Where reading begins: at the top of the main path, or else at the highest box. */
  get start() {
    const first = this.first === null ? null : this.boxOf(this.first);
    return first ?? this.boxes.reduce((a, b) => (b.y < a.y ? b : a), this.boxes[0] ?? this.bounds);
  }

  /** The drawn item that a folded step hides behind, or the item itself. */
  host(item) {
    return this.hosts[item] ?? item;
  }

  /** What stepping shows for a step: its host, or the closed box of shape arithmetic it is in. */
  standIn(step) {
    const { kinds, parents } = this.structure;
    const item = this.host(step);
    return kinds[parents[item]] === "sizes" && !this.opened.has(parents[item])
      ? parents[item]
      : item;
  }

  isFolded(item) {
    return item in this.hosts;
  }

  /** The box that shows an item: its own, its host's, or that of a closed group around it. */
  boxOf(item) {
    for (let at = this.host(item); at >= 0; at = this.structure.parents[at]) {
      if (this.byItem.has(at)) return this.byItem.get(at);
    }
    return null;
  }

  /** The open groups over a point, outermost first. */
  groupsAt(x, y) {
    return this.groups.filter((box) => holds(box, x, y));
  }

  /** Returns {box, row}, {route}, {box, title}, {box, gutter} or null. */
  hit(x, y, tolerance) {
    const near = { x: x - GUTTER, y: y - GUTTER, w: 2 * GUTTER, h: 2 * GUTTER };
    const boxes = this.boxIndex.within(near);
    const box = boxes.find((each) => holds(each, x, y));
    if (box) {
      const row = Math.floor((y - box.y - HEAD_HEIGHT - ROWS_INSET) / ROW_HEIGHT);
      return { box, row: box.kind === "node" ? box.rows[row] : undefined };
    }
    const route = this.routeIndex.within(near).find((each) => passesNear(each, x, y, tolerance));
    if (route) return { route };
    const beside = boxes.find((each) => each.kind === "node" && inGutter(each, x, y));
    if (beside) return { box: beside, gutter: true };
    const group = this.groupsAt(x, y).pop();
    return group && y < group.y + TITLE_HEIGHT ? { box: group, title: true } : null;
  }
}

function holds(box, x, y) {
  return y >= box.y && y <= box.y + box.h && x >= box.x && x <= box.x + box.w;
}

function inGutter(box, x, y) {
  return y >= box.y && y <= box.y + HEAD_HEIGHT && x >= box.x - GUTTER && x <= box.x;
}

function readRoute([tensors, points, arrow, room, isLight]) {
  let [left, right] = [points[0], points[0]];
  for (let i = 2; i < points.length; i += 2) {
    left = Math.min(left, points[i]);
    right = Math.max(right, points[i]);
  }
  const y = points[1] - TURN_HEIGHT;
  const h = points[points.length - 1] + TURN_HEIGHT - y;
  return { tensors, points, arrow, room, isLight, x: left, y, w: right - left, h };
}

function passesNear(route, x, y, tolerance) {
  if (y < route.y || y > route.y + route.h) return false;
  if (x < route.x - tolerance || x > route.x + route.w + tolerance) return false;
  for (let i = 2; i < route.points.length; i += 2) {
    const [x0, y0, x1, y1] = route.points.slice(i - 2, i + 2);
    if (y < y0 - tolerance || y > y1 + tolerance) continue;
    if (x0 === x1 ? Math.abs(x - x0) <= tolerance : curveNear(x0, y0, x1, y1, x, y, tolerance)) {
      return true;
    }
  }
  return false;
}

function curveNear(x0, y0, x1, y1, x, y, tolerance) {
  const samples = Math.ceil((Math.abs(x1 - x0) * 1.5 + y1 - y0) / tolerance);
  for (let i = 0; i <= samples; i++) {
    const t = i / samples;
    const across = t * t * (3 - 2 * t);
    const down = t * (1.5 - 1.5 * t + t * t);
    const distance = Math.hypot(x0 + (x1 - x0) * across - x, y0 + (y1 - y0) * down - y);
    if (distance <= tolerance) return true;
  }
  return false;
}
