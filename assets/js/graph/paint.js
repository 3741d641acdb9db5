// Paints a scene on anything that has the 2D canvas's interface, in less detail from further off.

import { paintBox, paintGroup, paintGroupTitle, paintSpecks } from "./paint_boxes.js";
import { paintMarks, paintRings } from "./paint_marks.js";
import { paintLabels, paintRoutes } from "./paint_routes.js";
import { overlaps } from "./spatial.js";

// The least scale at which each thing is worth drawing.
const SHOWS_ROUTES = 0.06;
const SHOWS_SHAPE = 0.2;
const SHOWS_TITLES = 0.26;
const SHOWS_DETAIL = 0.38;
// Labels and marks stick out of their boxes by up to this much.
const OVERHANG = 240;
const LEAST_GROUP_PIXELS = 12;
const GRAIN_PIXELS = 8;

/** The context must already map scene coordinates. `view` is the part of the scene to paint. */
export function paintScene(ctx, looks, view, scale) {
  const { scene, palette } = looks;
  const font = (size, weight = 400) => `${weight} ${size}px ${palette.font}`;
  const brush = {
    ctx,
    looks,
    palette,
    view,
    scale,
    titles: scale >= SHOWS_TITLES,
    detail: scale >= SHOWS_DETAIL,
    fonts: { title: font(12, 600), name: font(12), row: font(11), label: font(10.5) },
  };
  const near = { x: view.x - OVERHANG, y: view.y - 24, w: view.w + 2 * OVERHANG, h: view.h + 48 };
  const groups = scene.groups.filter(
    (box) => box.h * scale >= LEAST_GROUP_PIXELS && overlaps(box, near),
  );
  const routes = scale >= SHOWS_ROUTES ? scene.routeIndex.within(near) : [];
  const boxes = scene.boxIndex.within(near, GRAIN_PIXELS / scale);

  ctx.textBaseline = "alphabetic";
  for (const box of groups) paintGroup(brush, box);
  paintRoutes(brush, routes);
  if (brush.detail) paintLabels(brush, routes);
  if (brush.titles) for (const box of groups) paintGroupTitle(brush, box);
  if (scale >= SHOWS_SHAPE) for (const box of boxes) paintBox(brush, box);
  else paintSpecks(brush, boxes);
  ctx.globalAlpha = 1;
  paintRings(brush);
  paintMarks(brush, boxes, near);
}
