// A stack of matrices as the server sends it: each cell is one real element of its block.

import { pixelOf, theme } from "./colours.js";
import { indexOf } from "./frames.js";
import { countedOf, drawable, exactText, indexText, unpack } from "./numbers.js";

const MOST_RINGS = 60;
const MOST_OUTLIER_RINGS = 6;
const OUTLIER_FACTOR = 10; // times the reach of the bulk of the values

export class Planes {
  constructor(picture) {
    this.frame = picture.frame;
    [this.count, this.rows, this.columns] = picture.size;
    this.block = picture.block;
    this.labels = [picture.row_labels, picture.column_labels];
    this.exact = unpack(picture.values);
    this.values = drawable(this.exact);
    this.counted = picture.counted && unpack(picture.counted);
    this.offsets = picture.offsets && unpack(picture.offsets);
  }

  plane(number) {
    const size = this.rows * this.columns;
    return this.values.subarray(number * size, (number + 1) * size);
  }

  // The values that set a colour scale: of one plane, or of all.
  scaled(number = null) {
    const size = this.rows * this.columns;
    const span = number === null ? [] : [number * size, (number + 1) * size];
    return countedOf(this.values.subarray(...span), this.counted?.subarray(...span));
  }

  cellAt(plane, row, column) {
    return (plane * this.rows + row) * this.columns + column;
  }

  // The plane, row and column of the element that stands for a cell, before shrinking.
  placesOf(cell) {
    const [height, width] = this.block;
    const offset = this.offsets?.[cell] ?? 0;
    const row = Math.floor(cell / this.columns);
    return [
      Math.floor(row / this.rows),
      (row % this.rows) * height + Math.floor(offset / width),
      (cell % this.columns) * width + (offset % width),
    ];
  }

  indexOf(cell) {
    return indexOf(this.frame, ...this.placesOf(cell));
  }

  // The tooltip's lines: the element's index and value, and its tokens if it has any.
  readings(cell) {
    const names = this.placesOf(cell).slice(1).flatMap((place, i) => this.labels[i]?.[place] ?? []);
    const reading = `${indexText(this.indexOf(cell))} = ${exactText(this.exact, cell)}`;
    return [reading, names.join(" → ")];
  }

  get shrinkNote() {
    return this.offsets && `A cell shows the most extreme of ${this.block.join("×")} values.`;
  }

  // The cells that would be missed without a ring: NaN, Inf and far outliers, where they are few.
  rare(scale) {
    const [nans, infs, outliers] = [[], [], []];
    const far = scale ? scale.bend * OUTLIER_FACTOR : Infinity;
    const origin = scale?.origin ?? 0;
    const { values } = this;
    for (let cell = 0; cell < values.length; cell++) {
      const value = values[cell];
      if (this.counted?.[cell] === 0) continue;
      if (Math.abs(value - origin) <= far && Number.isFinite(value)) continue;
      const found = Number.isFinite(value) ? outliers : Number.isNaN(value) ? nans : infs;
      if (found.length <= MOST_RINGS) found.push(cell);
    }
    const ringed = (cells, most, colour) =>
      cells.length > most ? [] : cells.map((cell) => ({ cell, colour }));
    return [
      ...ringed(outliers, MOST_OUTLIER_RINGS, theme().outlier),
      ...ringed(infs, MOST_RINGS, theme().inf),
      ...ringed(nans, MOST_RINGS, theme().nan),
    ];
  }
}

// Returns a canvas with one pixel a cell. `paint` is given its pixels to fill, row by row.
export function raster(columns, rows, paint) {
  const image = new ImageData(columns, rows);
  paint(new Uint32Array(image.data.buffer));
  const canvas = new OffscreenCanvas(columns, rows);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// All the planes on one canvas, so many across, since a canvas for each of thousands is slow.
export function rasterOf({ count, rows, columns, values, counted }, scales, across = 1) {
  const width = across * columns;
  return raster(width, Math.ceil(count / across) * rows, (pixels) => {
    for (let plane = 0, cell = 0; plane < count; plane++) {
      const scale = scales[plane];
      const corner = Math.floor(plane / across) * rows * width + (plane % across) * columns;
      for (let row = 0; row < rows; row++) {
        const start = corner + row * width;
        for (let x = 0; x < columns; x++, cell++) {
          pixels[start + x] = pixelOf(values[cell], scale, !counted || counted[cell]);
        }
      }
    }
  });
}

// Sizes a canvas for a sharp picture, and returns its context in CSS pixels.
export function prepare(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.imageSmoothingEnabled = false;
  return context;
}

export function drawRing(context, x, y, colour) {
  context.beginPath();
  context.arc(x, y, 6, 0, 2 * Math.PI);
  Object.assign(context, { strokeStyle: colour, lineWidth: 2 });
  context.stroke();
}
