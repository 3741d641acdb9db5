// Which part of the scene is on screen. A scene point p is drawn at (p - origin) * scale.

const MOST_SCALE = 3;
const LEAST_READABLE_SCALE = 0.45;
const OPENING_SCALE = 0.85;
const LEAST_OVERVIEW_SCALE = 0.75;
const MARGIN = 24;
const GLIDE_MS = 180;
const HURRY_MS = 300;
const SETTLING_MS = 1000;
const STAYS_IN_VIEW = 60;
const BADGE_ROOM = 56;

export class Camera {
  x = 0;
  y = 0;
  scale = 1;
  width = 1;
  height = 1;
  scene = { x: 0, y: 0, w: 1, h: 1 };
  #glide = null;
  #isZoomChosen = false;
  #shown = null;
  #shownAt = -Infinity;

  constructor(onMove) {
    this.onMove = onMove;
  }

  get view() {
    return { x: this.x, y: this.y, w: this.width / this.scale, h: this.height / this.scale };
  }

  /** Where the camera will be once it has stopped moving. */
  get resting() {
    return this.#glide?.to ?? { x: this.x, y: this.y, scale: this.scale };
  }

  toScene(x, y) {
    return [this.x + x / this.scale, this.y + y / this.scale];
  }

  toScreen(x, y) {
    return [(x - this.x) * this.scale, (y - this.y) * this.scale];
  }

  resize(width, height) {
    if (this.width > 1) this.shift((this.width - width) / 2 / this.scale, 0);
    if (this.#shown) this.#keepAbove(this.#shown, height);
    Object.assign(this, { width, height });
    // The first step makes the tabs under the graph taller, and they must not cover it.
    if (this.#shown && performance.now() - this.#shownAt < SETTLING_MS) this.show(this.#shown);
  }

  #keepAbove(box, height) {
    const { y, scale } = this.resting;
    const [top, bottom] = [box.y, box.y + box.h].map((edge) => (edge - y) * scale);
    const hidden = Math.min(bottom + MARGIN - height, top);
    if (height < this.height && bottom <= this.height && hidden > 0) this.shift(0, hidden / scale);
  }

  /** Move with the scene, so that something which has just moved in it stays put on screen. */
  shift(dx, dy) {
    for (const place of this.#glide ? [this, this.#glide.from, this.#glide.to] : [this]) {
      place.x += dx;
      place.y += dy;
    }
  }

  jump(place) {
    this.#glide = null;
    Object.assign(this, this.#confine(place));
    this.onMove();
  }

  glide(place) {
    if (matchMedia("(prefers-reduced-motion: reduce)").matches) return this.jump(place);
    const from = { x: this.x, y: this.y, scale: this.scale };
    this.#glide = { from, to: this.#confine(place), start: performance.now() - 16 };
    this.onMove();
  }

  /** Advance a glide. Returns whether another frame is needed. */
  tick() {
    if (!this.#glide) return false;
    const { from, to, start } = this.#glide;
    const eased = 1 - (1 - Math.min(1, (performance.now() - start) / GLIDE_MS)) ** 3;
    const mix = (a, b) => a + (b - a) * eased;
    // Mixing the view's size rather than the scale keeps every point on a straight path.
    const scale = 1 / mix(1 / from.scale, 1 / to.scale);
    Object.assign(this, { x: mix(from.x, to.x), y: mix(from.y, to.y), scale });
    if (eased === 1) this.#glide = null;
    return eased < 1;
  }

  panBy(dx, dy) {
    this.jump({ x: this.x - dx / this.scale, y: this.y - dy / this.scale, scale: this.scale });
  }

  /** The place that zooms by a factor around a point on the screen. */
  zoomed(factor, x = this.width / 2, y = this.height / 2) {
    const now = this.resting;
    this.#isZoomChosen = true;
    const least = Math.min(0.25, this.#fitScale(this.scene));
    const scale = Math.min(MOST_SCALE, Math.max(least, now.scale * factor));
    return { x: now.x + x / now.scale - x / scale, y: now.y + y / now.scale - y / scale, scale };
  }

  centred(x, y, scale = this.resting.scale) {
    return { x: x - this.width / scale / 2, y: y - this.height / scale / 2, scale };
  }

  fitted(box = this.scene) {
    return this.centred(box.x + box.w / 2, box.y + box.h / 2, Math.min(1, this.#fitScale(box)));
  }

  /** The whole scene if that is readable, else the part that starts at a box. */
  opening(box) {
    if (this.#fitScale(this.scene) >= LEAST_OVERVIEW_SCALE) return this.fitted();
    const scale = OPENING_SCALE;
    const fitsAcross = this.scene.w * scale <= this.width;
    const x = fitsAcross ? this.scene.w / 2 : box.x + box.w / 2;
    const y = Math.max(-MARGIN / scale, box.y - this.height / scale / 3);
    return { ...this.centred(x, 0, scale), y };
  }

  /** Move only if a box is hard to read where it is. One that is far away is centred. */
  show(box) {
    const now = this.resting;
    const scale = now.scale < (this.#isZoomChosen ? LEAST_READABLE_SCALE : 1) ? 1 : now.scale;
    const [w, h] = [this.width / scale, this.height / scale];
    const height = Math.min(box.h, h / 2);
    const x = nudge(now.x, w, box.x, box.w + BADGE_ROOM, 0.16); // clear of the minimap
    const y = nudge(now.y, h, box.y, height, 0.18);
    const isFar = scale !== now.scale || Math.abs(x - now.x) > w / 2 || Math.abs(y - now.y) > h / 2;
    // Going further than it must leaves room for the next few steps, which then move nothing.
    const ahead = (Math.sign(y - now.y) * (h - height)) / 4;
    // In a run of quick steps, a gliding camera would trail behind the current one.
    const isHurried = performance.now() - this.#shownAt < HURRY_MS;
    const go = (place) => (isHurried ? this.jump(place) : this.glide(place));
    [this.#shown, this.#shownAt] = [box, performance.now()];
    if (isFar) go(this.centred(box.x + box.w / 2, box.y + height / 2, scale));
    else if (x !== now.x || y !== now.y) go({ x, y: y + ahead, scale });
  }

  #fitScale(box) {
    const room = (size) => Math.max(1, size - 2 * MARGIN);
    return Math.min(room(this.width) / box.w, room(this.height) / box.h);
  }

  #confine({ x, y, scale }) {
    const keep = STAYS_IN_VIEW / scale;
    const clamp = (at, size, whole) => Math.min(whole - keep, Math.max(keep - size / scale, at));
    return { x: clamp(x, this.width, this.scene.w), y: clamp(y, this.height, this.scene.h), scale };
  }
}

/** The nearest start of a view that has a span inside it, clear of a margin at each end. */
function nudge(start, size, spanStart, spanSize, share) {
  const margin = Math.min(size * share, (size - spanSize) / 2);
  return Math.min(spanStart - margin, Math.max(spanStart + spanSize + margin - size, start));
}
