// Draws a chart on a canvas, in a fraction of Plotly's time, for use while the user is stepping.

import { drawRing, prepare } from "./planes.js";

export function drawPreview(canvas, chart, width, height) {
  const context = prepare(canvas, width, height);
  const [x0, x1] = chart.x.range;
  const [y0, y1] = chart.y.range;
  const lift = chart.y.log ? (y) => (y > 0 ? Math.log10(y) : y0) : (y) => y;
  const toX = (x) => ((x - x0) / (x1 - x0)) * width;
  const toY = (y) => (1 - (lift(y) - y0) / (y1 - y0)) * height;
  for (const series of chart.series) {
    context.fillStyle = context.strokeStyle = series.colour;
    context.globalAlpha = series.opacity ?? 1;
    context.lineWidth = 1;
    context.beginPath();
    PAINTERS[series.kind](context, series, toX, toY);
  }
}

const PAINTERS = {
  cells(context, { image, left, top, dx, dy }, toX, toY) {
    const [x, y] = [toX(left), toY(top)];
    const [right, bottom] = [toX(left + dx * image.width), toY(top + dy * image.height)];
    context.drawImage(image, x, y, right - x, bottom - y);
  },
  line(context, { x, y }, toX, toY) {
    let isDown = false;
    x.forEach((at, i) => {
      const isFinite = Number.isFinite(y[i]);
      if (isFinite) context[isDown ? "lineTo" : "moveTo"](toX(at), toY(y[i]));
      isDown = isFinite;
    });
    context.stroke();
  },
  bars(context, { x, y, base, width }, toX, toY) {
    x.forEach((at, i) => {
      const [left, right] = [toX(at - width / 2), toX(at + width / 2)];
      const bottom = toY(base?.[i] ?? 0);
      context.rect(left, bottom, right - left, toY((base?.[i] ?? 0) + y[i]) - bottom);
    });
    context.fill();
  },
  points(context, { x, y }, toX, toY) {
    x.forEach((at, i) => context.rect(toX(at) - 1.5, toY(y[i]) - 1.5, 3, 3));
    context.fill();
  },
  rings(context, { x, y, colours }, toX, toY) {
    x.forEach((at, i) => drawRing(context, toX(at), toY(y[i]), colours[i]));
  },
};
