// Paints the edges, their arrowheads and their shapes.

import { TURN_HEIGHT } from "./scene.js";
import { triangle, write } from "./shapes.js";
import { fitShape, measure } from "./text.js";

const DASH = [3, 3];
const ARROW_LENGTH = 7;
const LABEL_GAP = 6;

const STYLES = {
  faint: { colour: "edge", opacity: 0.16, width: 1.2 },
  pending: { colour: "edge", opacity: 0.75, width: 1.2, dashed: true },
  light: { colour: "edge", opacity: 0.55, width: 1 }, // bookkeeping, behind the data's path
  done: { colour: "edge", opacity: 1, width: 1.3 },
  lit: { colour: "selected", opacity: 1, width: 1.8 },
};

export function paintRoutes(brush, routes) {
  const { ctx, palette, looks, scale } = brush;
  const byStyle = { faint: [], pending: [], light: [], done: [], lit: [] };
  for (const route of routes) byStyle[looks.routeStyle(route)].push(route);
  for (const [name, { colour, opacity, width, dashed }] of Object.entries(STYLES)) {
    ctx.globalAlpha = opacity;
    ctx.strokeStyle = ctx.fillStyle = palette[colour];
    ctx.lineWidth = Math.max(width, (0.45 * width) / scale);
    ctx.setLineDash(dashed && brush.detail ? DASH : []);
    // One path for each route: a rasteriser is much slower with one huge path than many small.
    for (const route of byStyle[name]) stroke(brush, route);
    if (brush.titles) for (const route of byStyle[name]) if (route.arrow) arrowhead(ctx, route);
  }
  ctx.setLineDash([]);
  ctx.globalAlpha = 1;
}

export function paintLabels({ ctx, palette, looks, fonts }, routes) {
  for (const route of routes) {
    const shape = route.room && looks.sheet.shapeOf(route.tensors[0]);
    const style = shape && looks.routeStyle(route);
    if (!shape || style === "faint") continue;
    const [x, y] = route.points;
    const [left, right, drop] = route.room;
    const more = route.tensors.length > 1 ? `  +${route.tensors.length - 1}` : "";
    const fitted = fitShape(
      shape,
      fonts.label,
      [right, left].map((room) => room - 2 * LABEL_GAP - measure(more, fonts.label)),
    );
    if (!fitted) continue;
    const [at, align] = fitted.side ? [x - LABEL_GAP, "right"] : [x + LABEL_GAP, "left"];
    const colour = style === "lit" ? palette.selected : palette.muted;
    write(ctx, fitted.text + more, at, y + drop + 12, fonts.label, colour, align);
  }
}

function stroke({ ctx, view, titles }, { points, arrow }) {
  const last = points.length - 2;
  const [top, bottom] = [view.y - 24, view.y + view.h + 24];
  let isDrawing = false;
  ctx.beginPath();
  for (let i = 2; i <= last; i += 2) {
    const [x0, x1] = [points[i - 2], points[i]];
    let [y0, y1] = [points[i - 1], points[i + 1]];
    if (y1 < top || y0 > bottom) continue;
    if (x0 === x1) {
      if (arrow && titles && i === last) y1 -= ARROW_LENGTH - 1;
      // Only the part in view is dashed, cut at a whole dash so that the pattern stays still.
      y0 += Math.max(0, Math.floor((top - y0) / 6) * 6);
      y1 = Math.min(y1, bottom);
    }
    if (!isDrawing) ctx.moveTo(x0, y0);
    isDrawing = true;
    const bend = y0 === y1 ? y0 + Math.sign(x0 - x1) * TURN_HEIGHT : (y0 + y1) / 2;
    if (x0 === x1) ctx.lineTo(x1, y1);
    else ctx.bezierCurveTo(x0, bend, x1, bend, x1, y1);
  }
  ctx.stroke();
}

function arrowhead(ctx, { points }) {
  const [x, y] = points.slice(-2);
  ctx.beginPath();
  triangle(ctx, x, y - 0.5, x - 3.6, y - ARROW_LENGTH, x + 3.6, y - ARROW_LENGTH);
  ctx.fill();
}
