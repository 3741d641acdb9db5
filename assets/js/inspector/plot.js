// Shows a chart: at once as a preview, and through Plotly when stepping rests.
//
// A chart is { x, y, series, height, hovermode?, onZoom?, onReset? }. An axis is { range, log?,
// ticks?, whole?, grid?, fixed?, hidden? }. A series has a `kind`, its data, and optionally
// `hover`, which gives the tooltip's lines for the number of a point.

import { loadPlotly } from "../shell/plot.js";
import { atRest } from "../shell/sync.js";
import { theme } from "./colours.js";
import { h } from "./dom.js";
import { drawPreview } from "./preview.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

const REST_MS = 200; // for a slider that is being dragged
const CONFIG = { displayModeBar: false, showTips: false, doubleClick: "reset" };
export const MARGIN = { l: 36, r: 2, t: 5, b: 18 };
const LABEL_MARGIN = 52;

export class Plot {
  constructor() {
    this.plot = h("div", { class: "drawn" });
    this.canvas = h("canvas", { class: "preview" });
    this.element = h("div", { class: "tensor-plot" }, this.plot, this.canvas);
    this.element.addEventListener("mouseleave", hideTooltip);
  }

  show(chart, width) {
    const margin = { ...MARGIN };
    if (chart.y.ticks) margin.l = LABEL_MARGIN;
    if (chart.x.ticks) margin.b = LABEL_MARGIN;
    if (chart.x.hidden) margin.b = margin.t;
    const height = chart.height + margin.t + margin.b;
    const layout = layoutOf(chart, { width, height, margin });
    this.element.style.height = `${height}px`;
    Object.assign(this.canvas.style, { left: `${margin.l}px`, top: `${margin.t}px` });
    drawPreview(this.canvas, chart, width - margin.l - margin.r, chart.height);
    // Plotly's axes stay in view around the preview only if they are still true.
    const axes = JSON.stringify(layout);
    this.element.dataset.state = axes === this.axes ? "same-axes" : "preview";
    this.chart = chart;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.#draw(chart, layout, axes), REST_MS);
  }

  remove() {
    this.chart = null;
    clearTimeout(this.timer);
    if (this.plot.on) window.Plotly.purge(this.plot);
  }

  async #draw(chart, layout, axes) {
    await atRest();
    if (chart !== this.chart) return;
    const Plotly = await loadPlotly();
    if (chart !== this.chart) return;
    const isNew = !this.plot.on;
    const parts = chart.series.flatMap((series) =>
      [TRACES[series.kind](series)].flat().map((trace, i) => ({ series, trace, isMain: !i })),
    );
    const traces = parts.map(({ series, trace, isMain }) => ({
      ...trace,
      opacity: series.opacity,
      hoverinfo: series.hover && isMain ? "none" : "skip",
    }));
    const drawn = Plotly.react(this.plot, traces, layout, CONFIG);
    Object.assign(this, { axes, parts });
    if (isNew) this.#listen();
    await drawn;
    if (chart === this.chart) this.element.dataset.state = "plotly";
  }

  #listen() {
    this.plot.on("plotly_hover", ({ event, points }) => {
      const { curveNumber, pointNumber } = points.at(-1);
      showTooltip(event, this.parts[curveNumber].series.hover(pointNumber));
    });
    this.plot.on("plotly_unhover", hideTooltip);
    this.plot.on("plotly_doubleclick", () => this.chart.onReset?.());
    this.plot.on("plotly_relayout", (change) => {
      const [x, y] = ["xaxis", "yaxis"].map((axis) =>
        `${axis}.range[0]` in change ? [0, 1].map((end) => change[`${axis}.range[${end}]`]) : null,
      );
      this.axes = null;
      if (x || y) this.chart.onZoom?.(x, y);
    });
  }
}

function layoutOf(chart, box) {
  const { font, ticks } = theme();
  return {
    ...box,
    xaxis: { ...axisOf(chart.x, box.width / 70), tickangle: chart.x.ticks ? -90 : 0 },
    yaxis: axisOf(chart.y, chart.height / 40),
    font: { family: font, size: 10, color: ticks },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    barmode: "overlay",
    hovermode: chart.hovermode ?? "closest",
    hoverdistance: chart.hovermode ? 20 : 6,
  };
}

function axisOf({ range, log, ticks, whole, grid, fixed, hidden }, room) {
  const span = Math.abs(range[1] - range[0]);
  const axis = {
    type: log ? "log" : "linear",
    range: [...range],
    fixedrange: Boolean(fixed),
    showgrid: Boolean(grid),
    gridcolor: theme().grid,
    zeroline: false,
    ticks: "",
    showticklabels: !hidden,
    nticks: Math.max(3, Math.round(room) + 1),
    exponentformat: whole || log ? "SI" : "e",
    minexponent: whole ? 4 : 3,
    ticklabelstandoff: 3,
  };
  if (log) return { ...axis, dtick: Math.ceil(span / room) };
  if (ticks) return { ...axis, tickvals: ticks.at, ticktext: ticks.labels.map(asPlainText) };
  return whole && span <= room + 2 ? { ...axis, dtick: 1, tick0: 0 } : axis;
}

// Plotly reads tags and entities in its labels.
function asPlainText(text) {
  const short = text.length > 8 ? `${text.slice(0, 7)}…` : text;
  return short.replace(/[&<>$]/g, (character) => `&#${character.charCodeAt(0)};`);
}

const gaps = (values) => Array.from(values, (value) => (Number.isFinite(value) ? value : null));

const TRACES = {
  cells({ values, scale, image, left, top, dx, dy }) {
    const place = { type: "heatmap", x0: left + dx / 2, dx, y0: top + dy / 2, dy };
    const rows = (level) =>
      Array.from({ length: image.height }, (_, row) =>
        Array.from(values.subarray(row * image.width, (row + 1) * image.width), level),
      );
    const layer = (level, colorscale) => ({
      ...place,
      z: rows(level),
      colorscale,
      zmin: 0,
      zmax: 1,
      showscale: false,
    });
    const { stops, inf, nan } = theme();
    const finite = layer((value) => (Number.isFinite(value) ? scale.level(value) : 0.5), stops);
    if (values.every(Number.isFinite)) return finite;
    const flag = (value) => (Number.isFinite(value) ? null : Number(Number.isNaN(value)));
    return [finite, layer(flag, [inf, nan].map((colour, level) => [level, colour]))];
  },
  line: ({ x, y, colour }) => ({
    type: "scatter",
    mode: x.length > 64 ? "lines" : "lines+markers",
    x,
    y: gaps(y),
    line: { color: colour, width: 1 },
    marker: { size: 4 },
  }),
  bars: ({ x, y, base, width, colour }) => ({
    type: "bar",
    x,
    y,
    base,
    width,
    marker: { color: colour, line: { width: 0 } },
  }),
  points: ({ x, y, colour }) => ({
    type: "scatter",
    mode: "markers",
    x: gaps(x),
    y: gaps(y),
    marker: { color: colour, size: 3.5 },
  }),
  rings: ({ x, y, colours }) => ({
    type: "scatter",
    mode: "markers",
    x,
    y,
    cliponaxis: false,
    marker: { symbol: "circle-open", color: colours, size: 12, line: { width: 2 } },
  }),
};
