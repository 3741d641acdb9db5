// Paints what the debugger adds to the graph: the current step, breakpoints, findings and badges.

import { RADIUS } from "./paint_boxes.js";
import { swatch } from "./palette.js";
import { HEAD_HEIGHT } from "./scene.js";
import { grown, roundBox, triangle, write } from "./shapes.js";
import { overlaps } from "./spatial.js";
import { measure } from "./text.js";

const TONES = { error: "error", warning: "warning", note: "selected" };

export function paintRings(brush) {
  const { ctx, looks, palette } = brush;
  const { current, selected, hover, facts } = looks;
  const size = markSize(brush);
  const ring = (box, gap, colour, width) => {
    const radius = box.kind === "node" || looks.structure.isGroup(box.item) ? RADIUS : box.h / 2;
    roundBox(ctx, grown(box, gap * size), radius + gap * size, null, colour, width * size);
  };
  if (hover?.box && !hover.gutter && !looks.structure.isGroup(hover.box.item)) {
    ring(hover.box, 2, palette.border, 1.5);
  }
  if (selected && selected !== current) ring(selected, 3, palette.selected, 2);
  if (!current) return;
  const colour = facts.failed ? palette.error : palette.current;
  ring(current, 2, colour, 3);
  const x = current.x - (looks.marks.get(current)?.breakpoint == null ? 9 : 24) * size;
  const y = headMiddle(current);
  ctx.beginPath();
  triangle(ctx, x, y, x - 12 * size, y - 7.5 * size, x - 12 * size, y + 7.5 * size);
  ctx.fillStyle = colour;
  ctx.fill();
}

export function paintMarks(brush, boxes, area) {
  const { ctx, looks } = brush;
  if (brush.detail && looks.facts.colours) for (const box of boxes) paintReading(brush, box);
  if (looks.hover?.gutter) {
    ctx.globalAlpha = 0.35;
    paintBreakpoint(brush, looks.hover.box, true);
    ctx.globalAlpha = 1;
  }
  for (const [box, marks] of looks.marks) {
    if (!overlaps(box, area)) continue;
    if (marks.breakpoint !== null) paintBreakpoint(brush, box, marks.breakpoint);
    if (marks.findings.length) paintFinding(brush, box, marks.findings);
    if (marks.badges.length) paintBadge(brush, box, marks.badges);
  }
  // A folded step has no box, so the box that stands in for it says what it stands for.
  const { current } = looks.facts;
  if (brush.titles && looks.current && looks.scene.isFolded(current)) {
    const text = `folded ${looks.structure.ops[current]}`;
    const x = looks.current.x - 42 - measure(text, brush.fonts.row) - 16;
    pill(brush, text, x, headMiddle(looks.current), brush.palette.current);
  }
}

/** Marks shrink less than the graph does, so they can be found from far away. */
function markSize({ scale }) {
  return Math.max(1, 0.55 / scale);
}

function headMiddle(box) {
  return box.y + (box.kind === "node" ? HEAD_HEIGHT : box.h) / 2;
}

function disc(x, y, radius) {
  return grown({ x, y, w: 0, h: 0 }, radius);
}

function paintBreakpoint(brush, box, enabled) {
  const { ctx, palette } = brush;
  const size = markSize(brush);
  const dot = disc(box.x - 13 * size, headMiddle(box), 5 * size);
  roundBox(ctx, dot, 5 * size, enabled ? palette.error : palette.card, palette.error, 1.4 * size);
}

function paintFinding(brush, box, findings) {
  const { ctx, palette, fonts } = brush;
  const size = markSize(brush);
  const worst = Object.keys(TONES).find((tone) => findings.some((each) => each.severity === tone));
  const { fill, ink } = swatch(palette[TONES[worst]]);
  roundBox(ctx, disc(box.x, box.y, 7.5 * size), 7.5 * size, fill, palette.paper, 1.5 * size);
  if (brush.detail)
    write(ctx, worst === "note" ? "i" : "!", box.x, box.y, fonts.title, ink, "center");
}

function paintBadge(brush, box, badges) {
  const [{ text, tone }] = badges;
  const [colour, size] = [brush.palette[TONES[tone]], markSize(brush)];
  if (brush.titles) {
    const label = badges.length > 1 ? `${text}  +${badges.length - 1}` : text;
    pill(brush, label, box.x + box.w + 9, headMiddle(box) + 3, colour);
  } else {
    roundBox(brush.ctx, disc(box.x + box.w + 10 * size, headMiddle(box), 6 * size), size, colour);
  }
}

function pill({ ctx, fonts }, text, x, y, colour) {
  roundBox(ctx, { x, y: y - 9.5, w: measure(text, fonts.row) + 16, h: 19 }, 9.5, colour);
  write(ctx, text, x + 8, y, fonts.row, swatch(colour).ink);
}

/** The colour mode's value, on a tab at the top right corner that keeps clear of the arrows. */
function paintReading({ ctx, looks, palette, fonts }, box) {
  const text = looks.reading(box);
  if (!text) return;
  const w = measure(text, fonts.label) + 10;
  const x = Math.max(box.x + box.w / 2 + 22, box.x + box.w - w + 8);
  roundBox(ctx, { x, y: box.y - 10, w, h: 15 }, 4, palette.card, palette.border);
  write(ctx, text, x + 5, box.y - 2.7, fonts.label, palette.text);
}
