// The few strokes that everything on the canvas is made of.

export function roundBox(ctx, { x, y, w, h }, radius, fill, stroke, lineWidth = 1) {
  ctx.beginPath();
  ctx.roundRect(x, y, w, h, radius);
  if (fill) {
    ctx.fillStyle = fill;
    ctx.fill();
  }
  if (stroke) {
    ctx.strokeStyle = stroke;
    ctx.lineWidth = lineWidth;
    ctx.stroke();
  }
}

export function grown({ x, y, w, h }, by) {
  return { x: x - by, y: y - by, w: w + 2 * by, h: h + 2 * by };
}

/** Write text with its middle at height y. */
export function write(ctx, text, x, y, font, colour, align = "left") {
  // Setting a font parses it, which costs more than drawing a word.
  if (ctx.lastFont !== font) ctx.font = ctx.lastFont = font;
  ctx.fillStyle = colour;
  ctx.textAlign = align;
  ctx.fillText(text, x, y + 4);
}

export function triangle(ctx, ax, ay, bx, by, cx, cy) {
  ctx.moveTo(ax, ay);
  ctx.lineTo(bx, by);
  ctx.lineTo(cx, cy);
  ctx.closePath();
}

/** The arrow that says whether something is open, centred on a point. */
export function chevron(ctx, x, y, open, colour) {
  const corners = open ? [-3.5, -2, 0, 2, 3.5, -2] : [-2, -3.5, 2, 0, -2, 3.5];
  ctx.beginPath();
  ctx.moveTo(x + corners[0], y + corners[1]);
  ctx.lineTo(x + corners[2], y + corners[3]);
  ctx.lineTo(x + corners[4], y + corners[5]);
  ctx.strokeStyle = colour;
  ctx.lineWidth = 1.4;
  ctx.stroke();
}
