// The line, the histogram, the figures by channel and the scatter plot.

import { theme } from "./colours.js";
import { extentOf, indexOf, placesOf, runOf, unzoomedSlice, zoomedSlice } from "./frames.js";
import { ticks } from "./heatmap.js";
import { drawable, exactText, finiteRange, indexText, unpack } from "./numbers.js";
import { MARGIN } from "./plot.js";

const TALLEST = 0.62; // of the width

function heightIn(scene) {
  return Math.round(Math.min(scene.height - MARGIN.b, scene.width * TALLEST));
}

function padded([low, high]) {
  const pad = high / 20 - low / 20 || Math.abs(high) / 2 || 1;
  return [low - pad, high + pad];
}

// What the charts along one axis share: its range, and a zoom that narrows the slice.
function alongAxis({ frame, column_labels }, scene) {
  const run = runOf(frame, -1);
  const width = scene.width - MARGIN.l;
  return {
    height: heightIn(scene),
    hovermode: "x",
    x: { range: extentOf(run), whole: true, ticks: ticks(run, column_labels, width) },
    onZoom: (x) => scene.choose({ slice: zoomedSlice(frame, [[-1, x]]) }),
    onReset: () => scene.choose({ slice: unzoomedSlice(frame) }),
  };
}

// A value that can't be drawn is marked at the chart's edge.
function edgeMarks(xs, values, [low, high]) {
  const found = xs.map((x, i) => [x, values[i]]).filter(([, value]) => !Number.isFinite(value));
  return {
    kind: "rings",
    x: found.map(([x]) => x),
    y: found.map(([, value]) => (value < 0 ? low : high)),
    colours: found.map(([, value]) => (Number.isNaN(value) ? theme().nan : theme().inf)),
    values: found.map(([, value]) => value),
  };
}

export function lineChart(picture, scene) {
  const { frame, positions, column_labels } = picture;
  const exact = unpack(picture.values);
  const all = drawable(exact);
  const counted = picture.counted && unpack(picture.counted);
  const y = counted ? Array.from(all, (value, i) => (counted[i] ? value : NaN)) : all;
  const { start, step } = runOf(frame, -1);
  const reading = (position, text) => {
    const place = (position - start) / step;
    return [`${indexText(indexOf(frame, place))} = ${text}`, column_labels?.[place]];
  };
  const range = finiteRange(y);
  const marks = edgeMarks(positions, all, range);
  marks.hover = (i) => reading(marks.x[i], exactText(marks.values, i));
  const hover = (i) => reading(positions[i], exactText(exact, i));
  const series = [{ kind: "line", x: positions, y, colour: theme()[picture.kind], hover }, marks];
  const [focused] = (scene.focus && placesOf(frame, scene.focus, 1)) ?? [];
  const point = positions.indexOf(start + focused * step);
  if (Number.isFinite(y[point])) {
    series.push({ kind: "rings", x: [positions[point]], y: [y[point]], colours: [theme().focus] });
  }
  const valueAxis = { range: padded(range), grid: true, fixed: true };
  return { ...alongAxis(picture, scene), y: valueAxis, series };
}

export function histogramChart({ kind, edges, counts, spans, is_zoomable }, scene) {
  const log = !scene.options.linear_counts;
  const most = Math.max(1, ...counts);
  const width = edges[1] - edges[0] || Math.abs(edges[0]) / 20 || 0.1;
  const x = counts.map((_, i) => edges[i] / 2 + edges[i + 1] / 2);
  const hover = (i) => [spans[i], `count ${counts[i].toLocaleString("en")}`];
  const bars = { kind: "bars", x, y: counts, width: width * 0.88, colour: theme()[kind], hover };
  const range = log ? [-0.3, Math.log10(most) + 0.2] : [0, most * 1.05];
  return {
    height: heightIn(scene),
    hovermode: "x",
    x: { range: padded([edges[0], edges.at(-1)]) },
    y: { range, log, whole: true, grid: true, fixed: true },
    series: [bars],
    onZoom: (between) => is_zoomable && scene.choose({ between }),
    onReset: () => scene.choose({ between: [] }),
  };
}

export function byChannelChart(picture, scene) {
  const { frame, group, positions, min, max, mean, std, nans, infs, texts } = picture;
  const { start, step, count } = runOf(frame, -1);
  const x = positions.map((first) => first + (step * (group - 1)) / 2);
  const hover = (i) => {
    const last = start + step * Math.min(count - 1, (i + 1) * group - 1);
    return [group > 1 ? `channels ${positions[i]} to ${last}` : `channel ${last}`, texts[i]];
  };
  const range = finiteRange(min, max);
  const colour = theme()[picture.kind];
  const width = Math.abs(step) * group * (x.length > 100 ? 1 : 0.7);
  const band = (low, high, opacity) => {
    const y = high.map((value, i) => value - low[i]);
    return { kind: "bars", x, y, base: low, width, colour, opacity };
  };
  const lower = mean.map((value, i) => Math.max(min[i], value - std[i]));
  const upper = mean.map((value, i) => Math.min(max[i], value + std[i]));
  const flags = nans.map((found, i) => (found ? NaN : infs[i] && Infinity));
  return {
    ...alongAxis(picture, scene),
    y: { range: padded(range), grid: true, fixed: true },
    series: [
      { ...band(min.map(Number), max.map(Number), 0.35), hover },
      band(lower, upper, 0.7),
      { kind: "line", x, y: mean, colour: theme().focus },
      edgeMarks(x, flags, range),
    ],
  };
}

export function scatterChart(picture, scene) {
  const exact = [unpack(picture.this), unpack(picture.other)];
  const [x, y] = exact.map((values) => Array.from(drawable(values)));
  const range = padded(finiteRange(x, y));
  const hover = (i) => [
    indexText(picture.indices[i]),
    ...exact.map((values, side) => `${scene.captions[side].label}: ${exactText(values, i)}`),
  ];
  return {
    height: Math.min(scene.height, scene.width) - MARGIN.l,
    x: { range, grid: true },
    y: { range, grid: true },
    series: [
      { kind: "line", x: range, y: range, colour: theme().ticks, opacity: 0.5 },
      { kind: "points", x, y, colour: theme().this, opacity: 0.6, hover },
    ],
  };
}
