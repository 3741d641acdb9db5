// Draws a chart on a canvas, in a fraction of Plotly's time, for use while the user is stepping.

import { theme } from "./colours.js";
import { drawRing, prepare } from "./planes.js";

const STANDOFF = 4; // pixels between the plot and its labels

/** `box` is the canvas's width, height and margin, and `ticks` has those of both axes. */
export function drawPreview(canvas, chart, { width, height, margin }, ticks) {
  const context = prepare(canvas, width, height);
  const area = { width: width - margin.l - margin.r, height: chart.height };
  const [x0, x1] = chart.x.range;
  const [y0, y1] = chart.y.range;
  const lift = chart.y.log ? (y) => (y > 0 ? Math.log10(y) : y0) : (y) => y;
  const toX = (x) => ((x - x0) / (x1 - x0)) * area.width;
  const toY = (y) => (1 - (lift(y) - y0) / (y1 - y0)) * area.height;
  const [xs, ys] = [ticks.x.at.map(toX), ticks.y.at.map(toY)];
  context.translate(margin.l, margin.t);
  drawGrid(context, area, chart.x.grid ? xs : [], chart.y.grid ? ys : []);
  Object.assign(context, { fillStyle: theme().ticks, font: `10px ${theme().font}` });
  Object.assign(context, { textAlign: "right", textBaseline: "middle" });
  ys.forEach((y, i) => context.fillText(ticks.y.labels[i], -STANDOFF, y));
  if (!chart.x.hidden) labelBelow(context, xs, ticks.x.labels, area.height, chart.x.ticks);
  for (const series of chart.series) {
    context.save();
    if (series.kind !== "rings") clipTo(context, area);
    context.fillStyle = context.strokeStyle = series.colour;
    context.globalAlpha = series.opacity ?? 1;
    context.beginPath();
    PAINTERS[series.kind](context, series, toX, toY);
    context.restore();
  }
}

function drawGrid(context, { width, height }, xs, ys) {
  context.fillStyle = theme().grid;
  for (const x of xs) context.fillRect(Math.round(x), 0, 1, height);
  for (const y of ys) context.fillRect(0, Math.round(y), width, 1);
}

function labelBelow(context, xs, labels, bottom, isUpright) {
  context.save();
  context.translate(0, bottom + STANDOFF);
  if (isUpright) context.rotate(-Math.PI / 2);
  else context.textAlign = "center";
  xs.forEach((x, i) => context.fillText(labels[i], ...(isUpright ? [0, x] : [x, 7])));
  context.restore();
}

function clipTo(context, { width, height }) {
  context.beginPath();
  context.rect(0, 0, width, height);
  context.clip();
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
