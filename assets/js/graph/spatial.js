// Finds what overlaps an area. Things come in drawing order, where neighbours are close together,
// so the bounds of short runs are all the index that is needed.

const RUN = 48;
const SAMPLED = 3;

export class SpatialIndex {
  #runs = [];

  constructor(things) {
    for (let start = 0; start < things.length; start += RUN) {
      const members = things.slice(start, start + RUN);
      const [x, y] = [Math.min(...members.map((t) => t.x)), Math.min(...members.map((t) => t.y))];
      const w = Math.max(...members.map((t) => t.x + t.w)) - x;
      const h = Math.max(...members.map((t) => t.y + t.h)) - y;
      this.#runs.push({ x, y, w, h, members });
    }
  }

  /** Of a run that is smaller than `grain`, such as a pixel or two, only a few are returned. */
  within(area, grain = 0) {
    const found = [];
    for (const run of this.#runs) {
      if (!overlaps(run, area)) continue;
      if (Math.max(run.w, run.h) < grain) found.push(...run.members.slice(0, SAMPLED));
      else for (const thing of run.members) if (overlaps(thing, area)) found.push(thing);
    }
    return found;
  }
}

export function overlaps(a, b) {
  return a.y <= b.y + b.h && b.y <= a.y + a.h && a.x <= b.x + b.w && b.x <= a.x + a.w;
}
