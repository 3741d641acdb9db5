// The grid of channels and the RGB image. Both are canvases: Plotly has nothing to add to them.

import { pixelOf, scaleOf, theme } from "./colours.js";
import { h } from "./dom.js";
import { placesOf, runOf, sliceWith } from "./frames.js";
import { finiteRange } from "./numbers.js";
import { drawRing, prepare, raster, rasterOf } from "./planes.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

const NUMBERED_FROM = 44; // pixels a tile
const NUMBER_HEIGHT = 13;
const OPAQUE = 0xff000000;

class Tiles {
  constructor() {
    this.element = h("canvas", { class: "tiles", role: "img" });
    this.element.addEventListener("mouseleave", hideTooltip);
    this.element.addEventListener("mousemove", (event) => {
      const cell = this.cellAt(event);
      showTooltip(event, cell === null ? null : this.readings(cell));
    });
  }

  remove() {}

  // `grid` says where the tiles go, in pixels: { count, across, width, height, gap, heading }.
  draw(planes, image, grid, focus) {
    Object.assign(this, { planes, grid });
    const { rows, columns } = planes;
    const { count, across, width, height, gap, heading } = grid;
    const down = Math.ceil(count / across);
    const size = [across * (width + gap) - gap, down * (height + gap + heading) - gap];
    const context = prepare(this.element, ...size);
    for (let number = 0; number < count; number++) {
      const source = [(number % across) * columns, Math.floor(number / across) * rows];
      context.drawImage(image, ...source, columns, rows, ...this.corner(number), width, height);
    }
    const ring = ([number, row, column], colour) => {
      const [x, y] = this.corner(number % count);
      const along = (place, side, cells) => (Math.floor(place / planes.block[side]) + 0.5) / cells;
      const [right, lower] = [along(column, 1, columns), along(row, 0, rows)];
      drawRing(context, x + right * width, y + lower * height, colour);
    };
    for (const { cell, colour } of planes.rare()) ring(planes.placesOf(cell), colour);
    const focused = focus && placesOf(planes.frame, focus, 3);
    if (focused && focused[0] < planes.count) ring(focused, theme().focus);
    return context;
  }

  corner(number) {
    const { across, width, height, gap, heading } = this.grid;
    const row = Math.floor(number / across);
    return [(number % across) * (width + gap), row * (height + gap + heading) + heading];
  }

  cellAt({ offsetX, offsetY }) {
    const { count, across, width, height, gap, heading } = this.grid;
    const column = Math.min(across - 1, Math.floor(offsetX / (width + gap)));
    const number = Math.floor(offsetY / (height + gap + heading)) * across + column;
    const [x, y] = this.corner(number);
    const [right, lower] = [(offsetX - x) / width, (offsetY - y) / height];
    if (!(number >= 0 && number < count && [right, lower].every((s) => s >= 0 && s < 1))) {
      return null;
    }
    const { rows, columns } = this.planes;
    return this.planes.cellAt(number, Math.floor(lower * rows), Math.floor(right * columns));
  }
}

export class ChannelGrid extends Tiles {
  show({ frame, planes, scale, across, tile }, scene) {
    const gap = tile[1] < 24 ? 1 : 3;
    const width = Math.floor(tile[1] - gap + gap / across);
    const height = Math.max(2, Math.round((width * tile[0]) / tile[1]));
    const heading = width >= NUMBERED_FROM ? NUMBER_HEIGHT : 0;
    const scales = Array.from({ length: planes.count }, (_, number) =>
      scene.options.own_scales ? scaleOf(planes.scaled(number)) : scale,
    );
    const grid = { count: planes.count, across, width, height, gap, heading };
    const context = this.draw(planes, rasterOf(planes, scales, across), grid, scene.focus);
    const { axis, start, step } = runOf(frame, -3);
    Object.assign(context, { fillStyle: theme().ticks, font: `10px ${theme().font}` });
    for (let number = 0; heading && number < planes.count; number++) {
      const [x, y] = this.corner(number);
      context.fillText(start + number * step, x, y - 3);
    }
    this.element.setAttribute("aria-label", `A grid of ${planes.count} channels`);
    this.element.style.cursor = "zoom-in";
    this.element.onclick = (event) => {
      const cell = this.cellAt(event);
      if (cell === null) return;
      const slice = sliceWith(frame, { [axis]: planes.indexOf(cell)[axis] });
      scene.choose({ view: "heatmap", slice, axes: frame.axes.slice(-2) });
    };
  }

  readings(cell) {
    return this.planes.readings(cell);
  }
}

export class RgbImage extends Tiles {
  show({ frame, planes }, scene) {
    const [rows, columns] = [runOf(frame, -2).count, runOf(frame, -1).count];
    const zoom = Math.min(scene.width / columns, scene.height / rows);
    const [width, height] = [columns, rows].map((size) => Math.max(1, Math.round(size * zoom)));
    const [low, high] = brightnessRange(planes.values);
    const colours = [0, 1, 2].map((number) => planes.plane(number % planes.count));
    const pixelAt = (i) => {
      let pixel = OPAQUE;
      for (let colour = 0; colour < 3; colour++) {
        const value = colours[colour][i];
        if (!Number.isFinite(value)) return pixelOf(value);
        pixel |= Math.round((255 * (value - low)) / (high - low || 1)) << (8 * colour);
      }
      return pixel;
    };
    const image = raster(planes.columns, planes.rows, (pixels) =>
      pixels.forEach((_, i) => (pixels[i] = pixelAt(i))),
    );
    this.element.setAttribute("aria-label", "The tensor as an image");
    const grid = { count: 1, across: 1, width, height, gap: 0, heading: 0 };
    this.draw(planes, image, grid, scene.focus);
  }

  readings(cell) {
    const { planes } = this;
    const size = planes.rows * planes.columns;
    return Array.from({ length: planes.count }, (_, i) => planes.readings(cell + i * size)[0]);
  }
}

// Pixels on a usual scale keep it. Others, such as normalised ones, are stretched to fit.
export function brightnessRange(values) {
  const [low, high] = finiteRange(values);
  if (low >= 0 && high > 0.25 && high <= 1) return [0, 1];
  return low >= 0 && high > 63 && high <= 255 ? [0, 255] : [low, high];
}
