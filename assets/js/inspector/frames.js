// Arithmetic on a frame: the server's account of which part of a tensor a picture shows.

import { indexText } from "./numbers.js";

const SINGLE = { start: 0, step: 1, count: 1 };

// Roles count from the end: -1 is the columns, -2 the rows and -3 the tiles.
export function runOf(frame, role) {
  const axis = frame.axes.at(role);
  return axis === undefined ? SINGLE : { ...frame.parts[axis], axis };
}

// An element's index in the tensor, from its places in the runs of the last roles.
export function indexOf(frame, ...places) {
  const index = frame.parts.map((part) => part.at ?? part.start);
  places.forEach((place, i) => {
    const { axis, start, step } = runOf(frame, i - places.length);
    if (axis !== undefined) index[axis] = start + place * step;
  });
  return index;
}

// The opposite: an element's place in each of the last roles' runs, or null if it isn't shown.
export function placesOf(frame, index, count) {
  const roles = Array.from({ length: count }, (_, i) => runOf(frame, i - count));
  const places = roles.map(({ axis, start, step }) => ((index[axis] ?? 0) - start) / step);
  const inside = places.every((p, i) => Number.isInteger(p) && p >= 0 && p < roles[i].count);
  return inside && String(indexOf(frame, ...places)) === String(index) ? places : null;
}

export function extentOf({ start, step, count }) {
  return [start - step / 2, start + step * (count - 0.5)];
}

// The frame's slice, with some axes' parts replaced.
export function sliceWith(frame, changes) {
  return indexText(frame.parts.map((part, axis) => changes[axis] ?? part.text));
}

// The slice that a zoom asks for. `extents` maps roles to the stretches of them now in view.
export function zoomedSlice(frame, extents) {
  const changes = {};
  for (const [role, extent] of extents) {
    const { axis, start, step, count } = runOf(frame, role);
    if (axis === undefined || !extent) continue;
    const place = (at) => Math.min(count - 1, Math.max(0, Math.round((at - start) / step)));
    const [first, last] = extent.map(place).sort((a, b) => a - b);
    const stop = start + last * step + Math.sign(step);
    changes[axis] = [start + first * step, stop < 0 ? "" : stop, step].join(":");
  }
  return sliceWith(frame, changes);
}

export function unzoomedSlice(frame) {
  return indexText(frame.parts.map((part) => ("at" in part ? part.text : ":")));
}
