// Shows a chart: at once as a preview, and through Plotly once the pointer comes or stepping rests.
//
// A chart is { x, y, series, height, hovermode?, onZoom?, onReset? }. An axis is { range, log?,
// ticks?, whole?, grid?, fixed?, hidden? }. A series has a `kind`, its data, and optionally
// `hover`, which gives the tooltip's lines for the number of a point.

import { loadPlotly } from "../shell/plot.js";
import { atRest } from "../shell/sync.js";
import { PIXELS_A_TICK, ticksOf } from "./axes.js";
import { theme } from "./colours.js";
import { h } from "./dom.js";
import { drawPreview } from "./preview.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { TRACES } from "./traces.js";

// Plotly adds only what the pointer uses, and keys must wait while it loads or draws.
const POINTED_REST_MS = 200; // for a slider that is being dragged
const REST_MS = 2000;
const CONFIG = { displayModeBar: false, showTips: false, doubleClick: "reset" };
export const MARGIN = { l: 36, r: 2, t: 5, b: 18 };
const LABEL_MARGIN = 52;

export class Plot {
  constructor() {
    this.plot = h("div", { class: "drawn" });
    this.canvas = h("canvas", { class: "preview" });
    this.element = h("div", { class: "tensor-plot" }, this.plot, this.canvas);
    this.element.addEventListener("mouseleave", hideTooltip);
    this.element.addEventListener("pointerenter", () => this.#draw());
  }

  show(chart, width) {
    const margin = { ...MARGIN };
    if (chart.y.ticks) margin.l = LABEL_MARGIN;
    if (chart.x.ticks) margin.b = LABEL_MARGIN;
    if (chart.x.hidden) margin.b = margin.t;
    const height = chart.height + margin.t + margin.b;
    const box = { width, height, margin };
    Object.assign(this, { chart, box });
    this.element.style.height = `${height}px`;
    this.element.dataset.state = "preview";
    drawPreview(this.canvas, chart, box, ticksFor(chart, box));
    const isPointed = this.element.closest("#inspector:hover");
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.#draw(), isPointed ? POINTED_REST_MS : REST_MS);
  }

  remove() {
    this.chart = null;
    clearTimeout(this.timer);
    if (this.plot.on) window.Plotly.purge(this.plot);
  }

  async #draw() {
    const { chart, box } = this;
    if (!chart || chart === this.drawnChart) return;
    this.drawnChart = chart;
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
    const drawn = Plotly.react(this.plot, traces, layoutOf(chart, box), CONFIG);
    this.parts = parts;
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
      if (!("xaxis.tickvals" in change)) this.#retick();
      if (x || y) this.chart.onZoom?.(x, y);
    });
  }

  /** Plotly has zoomed by itself, so the ticks were chosen for another range. */
  #retick() {
    const { xaxis, yaxis } = this.plot.layout;
    const x = { ...this.chart.x, range: xaxis.range };
    const y = { ...this.chart.y, range: yaxis.range };
    const changes = Object.entries(ticksFor({ ...this.chart, x, y }, this.box)).flatMap(
      ([name, { at, labels }]) => [
        [`${name}axis.tickvals`, at],
        [`${name}axis.ticktext`, labels.map(asPlainText)],
      ],
    );
    window.Plotly.relayout(this.plot, Object.fromEntries(changes));
  }
}

function ticksFor(chart, { width }) {
  return {
    x: ticksOf(chart.x, width / PIXELS_A_TICK.x),
    y: ticksOf(chart.y, chart.height / PIXELS_A_TICK.y),
  };
}

function layoutOf(chart, box) {
  const ticks = ticksFor(chart, box);
  return {
    ...box,
    xaxis: { ...axisOf(chart.x, ticks.x), tickangle: chart.x.ticks ? -90 : 0 },
    yaxis: axisOf(chart.y, ticks.y),
    font: { family: theme().font, size: 10, color: theme().ticks },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    barmode: "overlay",
    hovermode: chart.hovermode ?? "closest",
    hoverdistance: chart.hovermode ? 20 : 6,
  };
}

function axisOf({ range, log, grid, fixed, hidden }, { at, labels }) {
  return {
    type: log ? "log" : "linear",
    range: [...range],
    fixedrange: Boolean(fixed),
    showgrid: Boolean(grid),
    gridcolor: theme().grid,
    zeroline: false,
    ticks: "",
    showticklabels: !hidden,
    tickvals: at,
    ticktext: labels.map(asPlainText),
    ticklabelstandoff: 3,
  };
}

// Plotly reads tags and entities in its labels.
function asPlainText(text) {
  return text.replace(/[&<>$]/g, (character) => `&#${character.charCodeAt(0)};`);
}
