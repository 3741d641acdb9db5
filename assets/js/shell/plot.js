// Plotly charts in the page's colours. The library is large, so it loads with the first chart.
import { defineWidget } from "./slot.js";
import { atRest } from "./sync.js";
import { colour, onTheme } from "./theme.js";
import { select } from "./view.js";

let loading;

export function loadPlotly() {
  loading ??= new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: "plotly.js" });
    script.onload = () => resolve(window.Plotly);
    script.onerror = () => {
      loading = null; // the next chart tries again
      reject(new Error("Plotly could not be loaded."));
    };
    document.head.append(script);
  });
  return loading;
}

function template() {
  const line = colour("border");
  const ink = { color: colour("text") };
  const axis = { gridcolor: line, zerolinecolor: line, linecolor: line, automargin: true };
  return {
    layout: {
      font: { family: colour("font"), size: 11, color: colour("muted") },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      colorway: ["accent", "current", "good", "bad", "muted"].map(colour),
      margin: { l: 8, r: 12, t: 8, b: 8 },
      hoverlabel: { bgcolor: colour("surface"), bordercolor: line, font: ink },
      showlegend: false,
      xaxis: axis,
      yaxis: axis,
    },
  };
}

/** A figure names a theme colour as "var(--accent)", which Plotly can't look up itself. */
function inTheme(figure) {
  const resolve = (_, value) => {
    const name = typeof value === "string" && value.match(/^var\(--([\w-]+)\)$/)?.[1];
    return name ? colour(name) || value : value;
  };
  return JSON.parse(JSON.stringify(figure), resolve);
}

/** Draw `{data, layout}`. A click on a point whose `customdata` is an address selects its node. */
function createPlot(element) {
  const chart = element.appendChild(document.createElement("div"));
  let figure;
  let isDue = false;
  let pointedAt = 0; // Plotly drops a click if it redraws just after the pointer has moved
  chart.addEventListener("pointermove", () => chart.on && (pointedAt = performance.now()));
  async function draw() {
    if (isDue) return;
    isDue = true;
    await atRest(() => pointedAt);
    const Plotly = await loadPlotly().finally(() => (isDue = false));
    if (!chart.isConnected || !chart.offsetWidth) return;
    const { data, layout } = inTheme(figure);
    const size = { width: chart.offsetWidth, height: chart.offsetHeight };
    const isNew = !chart.on;
    const styled = { template: template(), ...size, ...layout };
    await Plotly.react(chart, data, styled, { displayModeBar: false });
    if (isNew) chart.on("plotly_click", ({ points }) => selectPoint(points[0]));
  }
  const resizes = new ResizeObserver(() => chart.on && draw());
  resizes.observe(element);
  const stopTheme = onTheme(draw);
  return {
    update(data) {
      figure = data.figure;
      draw();
    },
    destroy() {
      resizes.disconnect();
      stopTheme();
      window.Plotly?.purge(chart);
    },
  };
}

function selectPoint(point) {
  if (typeof point?.customdata === "string" && point.customdata) select(point.customdata);
}

defineWidget("plot", createPlot);
