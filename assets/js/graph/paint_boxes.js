// Paints steps, groups, inputs and outputs.

import { GROUP_HEIGHT, HEAD_HEIGHT, ROW_HEIGHT, ROWS_INSET, TITLE_HEIGHT } from "./scene.js";
import { chevron, grown, roundBox, write } from "./shapes.js";
import { fit, measure } from "./text.js";

export const RADIUS = 6;
const INSET = 10;
const MOST_TITLE_WIDTH = 256;

export function groupFill(palette, depth) {
  return depth % 2 ? palette["group-odd"] : palette["group-even"];
}

export function paintGroup({ ctx, palette, looks, view, scale }, box) {
  // A canvas is slow with, and misplaces, corners that are very far out of view.
  const y = Math.max(box.y, view.y - 40);
  const h = Math.min(box.y + box.h, view.y + view.h + 40) - y;
  const border = looks.hover?.box === box ? palette.edge : palette["group-border"];
  roundBox(
    ctx,
    { ...box, y, h },
    10,
    groupFill(palette, box.depth),
    border,
    Math.max(1, 0.6 / scale),
  );
}

export function paintGroupTitle({ ctx, palette, fonts, looks, view }, box) {
  const y = box.y + TITLE_HEIGHT / 2 + 1;
  const colour = looks.hover?.box === box ? palette.text : palette.muted;
  const title = looks.scene.names.fit(box.title, fonts.name, Math.min(MOST_TITLE_WIDTH, box.w - 34));
  // A wide group's title keeps to the part that is in view.
  const x = Math.max(box.x, Math.min(view.x, box.x + box.w - 34 - measure(title, fonts.name)));
  chevron(ctx, x + 14, y, true, colour);
  write(ctx, title, x + 24, y, fonts.name, colour);
}

export function paintBox(brush, box) {
  const { ctx, looks, palette } = brush;
  if (box.kind === "node") paintStep(brush, box);
  else if (box.kind === "sizes" || box.kind === "bundle") paintSmallGroup(brush, box);
  else if (looks.structure.isGroup(box.item)) paintClosedGroup(brush, box);
  else paintTerminal(brush, box);
  // A veil over the whole box keeps its text readable, which fading each part would not.
  const opacity = looks.opacity(box);
  if (opacity === 1) return;
  const radius = box.kind === "node" || looks.structure.isGroup(box.item) ? RADIUS : box.h / 2;
  ctx.globalAlpha = 1 - opacity;
  roundBox(
    ctx,
    grown(box, 0.8),
    radius,
    box.depth ? groupFill(palette, box.depth - 1) : palette.paper,
  );
  ctx.globalAlpha = 1;
}

/** From far away boxes are plain rectangles, and of those in one pixel only one is drawn. */
export function paintSpecks({ ctx, looks, palette, scale, scaleAcross = scale }, boxes) {
  const pixel = 1 / scale;
  const taken = new Set();
  for (const box of boxes) {
    if (box.h < pixel) {
      const key = Math.floor(box.y * scale) * 4096 + Math.floor(box.x * scaleAcross);
      if (taken.has(key)) continue;
      taken.add(key);
    }
    ctx.globalAlpha = looks.opacity(box);
    ctx.fillStyle = looks.swatch(box)?.fill ?? palette.border;
    ctx.fillRect(box.x, box.y, Math.max(box.w, 2 / scaleAcross), Math.max(box.h, pixel));
  }
}

function paintStep(brush, box) {
  const { ctx, palette, looks } = brush;
  const swatch = looks.swatch(box);
  const { fill, ink } = swatch ?? { fill: palette.card, ink: palette.text };
  // The low end of a scale is too pale to be its own border.
  const border = swatch && !looks.range ? fill : palette.border;
  if (box.rows.length) {
    roundBox(ctx, box, RADIUS, palette.card);
    roundBox(ctx, { ...box, h: HEAD_HEIGHT }, [RADIUS, RADIUS, 0, 0], fill);
    roundBox(ctx, box, RADIUS, null, border);
  } else {
    roundBox(ctx, box, RADIUS, fill, border);
  }
  if (brush.titles) paintHead(brush, box, ink);
  if (brush.detail) box.rows.forEach((row, place) => paintRow(brush, box, row, place));
}

function paintHead({ ctx, fonts, detail, looks }, box, ink) {
  const { names } = looks.scene;
  const y = box.y + HEAD_HEIGHT / 2;
  const title = names.fit(box.title, fonts.title, box.w - INSET);
  if (!box.note && !box.rows.length) {
    return write(ctx, title, box.x + box.w / 2, y, fonts.title, ink, "center");
  }
  write(ctx, title, box.x + INSET, y, fonts.title, ink);
  if (!box.note || !detail) return;
  const room = box.w - 2 * INSET - measure(title, fonts.title) - 5;
  ctx.globalAlpha = 0.8;
  const note = names.fit(box.note, fonts.row, room);
  write(ctx, note, box.x + box.w - INSET, y, fonts.row, ink, "right");
  ctx.globalAlpha = 1;
}

function paintRow({ ctx, palette, fonts, looks }, box, row, place) {
  const [kind, label, text, tensor] = row;
  const y = box.y + HEAD_HEIGHT + ROWS_INSET + (place + 0.5) * ROW_HEIGHT;
  const [left, right] = [box.x + INSET, box.x + box.w - INSET];
  if (kind === "body") {
    chevron(ctx, left + 3, y, false, palette.selected);
    const name = fit(label, fonts.row, right - left - 14 - measure(text, fonts.row));
    write(ctx, text, right, y, fonts.row, palette.muted, "right");
    return write(ctx, name, left + 12, y, fonts.row, palette.selected);
  }
  const isLit = looks.lit.has(tensor) || (kind === "weight" && looks.hover?.row === row);
  const value = fit(text, fonts.row, right - left - Math.min(50, measure(label, fonts.row)) - 4);
  const room = right - left - measure(value, fonts.row) - 3;
  const name = looks.scene.names.fit(label, fonts.row, room);
  const ink = kind === "weight" ? palette.text : palette.muted;
  write(ctx, name, left, y, fonts.row, isLit ? palette.selected : palette.muted);
  write(ctx, value, right, y, fonts.row, isLit ? palette.selected : ink, "right");
}

function paintClosedGroup(brush, box) {
  const { ctx, palette, fonts, looks } = brush;
  const swatch = looks.swatch(box);
  const [ink, muted] = swatch ? [swatch.ink, swatch.ink] : [palette.text, palette.muted];
  const border = looks.hover?.box === box ? palette.edge : palette.border;
  roundBox(ctx, box, 8, swatch?.fill ?? palette.card, border);
  if (!looks.facts.colours) paintMix(brush, box);
  if (!brush.titles) return;
  const y = box.y + GROUP_HEIGHT / 2 - (looks.facts.colours ? 0 : 3);
  const room = box.w - 38 - measure(box.note, fonts.row);
  chevron(ctx, box.x + 14, y, false, muted);
  write(ctx, looks.scene.names.fit(box.title, fonts.name, room), box.x + 24, y, fonts.name, ink);
  if (!brush.detail) return;
  write(ctx, box.note, box.x + box.w - INSET, y, fonts.row, muted, "right");
  for (const [, operators, weights] of box.rows) {
    const text = fit(operators, fonts.row, box.w - 2 * INSET - measure(weights, fonts.row));
    write(ctx, text, box.x + INSET, y + ROW_HEIGHT, fonts.row, muted);
    write(ctx, weights, box.x + box.w - INSET, y + ROW_HEIGHT, fonts.row, muted, "right");
  }
}

/** Shape arithmetic, which is quiet beside the data's path, or a bundle of inputs or outputs. */
function paintSmallGroup({ ctx, palette, fonts, looks, titles }, box) {
  const swatch = looks.swatch(box);
  const isBundle = box.kind === "bundle";
  const muted = swatch?.ink ?? palette.muted;
  const border = isBundle || looks.hover?.box === box ? palette.edge : palette.border;
  roundBox(ctx, box, isBundle ? box.h / 2 : RADIUS, swatch?.fill ?? palette.card, border);
  if (!titles) return;
  const y = box.y + box.h / 2;
  if (box === looks.current && !isBundle) {
    // Stepping leaves it closed, so it says which of its steps the run is at.
    const op = fit(looks.structure.ops[looks.facts.current], fonts.title, box.w - INSET);
    return write(ctx, op, box.x + box.w / 2, y, fonts.title, swatch?.ink ?? palette.text, "center");
  }
  const room = box.w - 36 - measure(box.note, fonts.row);
  const title = looks.scene.names.fit(box.title, fonts.name, room);
  chevron(ctx, box.x + 14, y, false, muted);
  write(ctx, title, box.x + 24, y, fonts.name, isBundle ? palette.text : muted);
  write(ctx, box.note, box.x + box.w - INSET, y, fonts.row, muted, "right");
}

/** A bar that shows a closed group's share of each operator family. */
function paintMix({ ctx, palette, looks: { structure } }, box) {
  const mix = structure.mix.get(box.item) ?? {};
  const unit = (box.w - 2 * INSET + 1) / structure.sizes[box.item];
  let x = box.x + INSET;
  for (const [family, { fill }] of Object.entries(palette.families)) {
    if (!mix[family]) continue;
    ctx.fillStyle = fill;
    ctx.fillRect(x, box.y + box.h - 9, Math.max(0.6, mix[family] * unit - 1), 3);
    x += mix[family] * unit;
  }
}

function paintTerminal({ ctx, palette, fonts, titles, looks }, box) {
  if (box.kind === "capture") ctx.setLineDash([3, 3]);
  roundBox(ctx, box, box.h / 2, palette.card, palette.edge, box.kind === "output" ? 2 : 1);
  ctx.setLineDash([]);
  if (!titles) return;
  const y = box.y + box.h / 2;
  const role = fit(box.note, fonts.row, box.w * 0.7);
  const room = box.w - (role && measure(role, fonts.row) + 6);
  if (role) write(ctx, role, box.x + box.w - INSET, y, fonts.row, palette.muted, "right");
  const name = looks.scene.names.fit(box.title, fonts.name, room - 16);
  write(ctx, name, box.x + room / 2, y, fonts.name, palette.text, "center");
}
