// The heatmap. Zooming narrows the slice, so it fetches finer cells and moves every side at once.

import { theme } from "./colours.js";
import { extentOf, placesOf, runOf, unzoomedSlice, zoomedSlice } from "./frames.js";
import { exactText } from "./numbers.js";
import { rasterOf } from "./planes.js";
import { MARGIN } from "./plot.js";

const LABEL_PIXELS = 9;
const ROW_PIXELS = { least: 6, most: 36 };
const RINGED_BELOW = 8; // pixels a cell

export function heatmapChart(picture, scene) {
  const { frame, planes, scale } = picture;
  const [rows, columns] = [runOf(frame, -2), runOf(frame, -1)];
  const width = scene.width - MARGIN.l;
  const height = heightFor(picture, rows.count, width / columns.count, scene.height);
  const [[left], [top, bottom]] = [extentOf(columns), extentOf(rows)];
  const cellOf = ([row, column]) => planes.cellAt(0, row, column);
  const cells = {
    kind: "cells",
    image: rasterOf(planes, [scale]),
    values: planes.values,
    counted: planes.counted,
    scale,
    left,
    top,
    dx: columns.step * planes.block[1],
    dy: rows.step * planes.block[0],
    hover: (point) => readings(picture, cellOf(point), scene),
  };
  const isFine = Math.min(width / planes.columns, height / planes.rows) < RINGED_BELOW;
  const columnTicks = ticks(columns, picture.column_labels, width);
  const below = scene.pictures[scene.pictures.indexOf(picture) + 1];
  const sharesAxis = String(below?.frame.shape) === String(frame.shape);
  return {
    height,
    x: { range: extentOf(columns), whole: true, ticks: columnTicks, hidden: sharesAxis },
    y: { range: [bottom, top], whole: true, ticks: ticks(rows, picture.row_labels, height) },
    series: [cells, rings(picture, isFine, scene.focus)],
    onZoom: (x, y) => scene.choose({ slice: zoomedSlice(frame, [[-1, x], [-2, y]]) }),
    onReset: () => scene.choose({ slice: unzoomedSlice(frame) }),
  };
}

// Cells are square where there is room, but a wide matrix doesn't thin to a sliver.
function heightFor(picture, rows, cellWidth, room) {
  const least = picture.row_labels ? 2 * LABEL_PIXELS : ROW_PIXELS.least;
  const rowHeight = Math.min(ROW_PIXELS.most, Math.max(least, cellWidth));
  return Math.round(Math.min(room, Math.max(48, rows * rowHeight)));
}

export function ticks({ start, step, count }, labels, pixels) {
  if (!labels || count * LABEL_PIXELS > pixels) return null;
  return { at: labels.map((_, place) => start + place * step), labels };
}

function rings({ frame, planes, scale }, isFine, focus) {
  const marks = isFine ? planes.rare(scale) : [];
  const places = marks.map(({ cell }) => planes.placesOf(cell).slice(1));
  const colours = marks.map(({ colour }) => colour);
  const focused = focus && placesOf(frame, focus, 2);
  if (focused) {
    places.push(focused);
    colours.push(theme().focus);
  }
  const along = (role) => {
    const { start, step } = runOf(frame, role);
    return places.map((place) => start + place.at(role) * step);
  };
  const hover = (i) => {
    const [row, column] = places[i].map((place, side) => Math.floor(place / planes.block[side]));
    return planes.readings(planes.cellAt(0, row, column));
  };
  return { kind: "rings", x: along(-1), y: along(-2), colours, hover: isFine && hover };
}

function readings(picture, cell, scene) {
  const { planes } = picture;
  const index = String(planes.indexOf(cell));
  const beside = scene.pictures
    .filter((each) => each !== picture && String(each.frame.shape) === String(picture.frame.shape))
    .filter((each) => each.planes && String(each.planes.indexOf(cell)) === index)
    .map((each) => `${each.caption.label}: ${exactText(each.planes.exact, cell)}`);
  return [...planes.readings(cell), ...beside];
}
