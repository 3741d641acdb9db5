// Turns each kind of series into Plotly's traces.

import { theme } from "./colours.js";

const gaps = (values) => Array.from(values, (value) => (Number.isFinite(value) ? value : null));

export const TRACES = {
  cells({ values, counted, scale, image, left, top, dx, dy }) {
    const place = { type: "heatmap", x0: left + dx / 2, dx, y0: top + dy / 2, dy };
    const rows = (level) =>
      Array.from({ length: image.height }, (_, row) =>
        Array.from(values.subarray(row * image.width, (row + 1) * image.width), (value, column) =>
          level(value, counted?.[row * image.width + column] === 0),
        ),
      );
    const layer = (level, colorscale) => ({
      ...place,
      z: rows(level),
      colorscale,
      zmin: 0,
      zmax: 1,
      showscale: false,
    });
    const { stops, inf, nan, masked } = theme();
    const finite = layer((value) => (Number.isFinite(value) ? scale.level(value) : 0.5), stops);
    if (!counted && values.every(Number.isFinite)) return finite;
    const flag = (value, isMasked) =>
      isMasked ? 0.5 : Number.isFinite(value) ? null : Number(Number.isNaN(value));
    return [finite, layer(flag, [inf, masked, nan].map((colour, level) => [level / 2, colour]))];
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
