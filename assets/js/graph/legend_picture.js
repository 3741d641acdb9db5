// The legend as a strip under an exported picture, which has no page around it to explain it.

import { legendOf } from "./legend.js";
import { ramp } from "./palette.js";
import { measure } from "./text.js";

// In pixels of the picture.
const [MARGIN, LINE, GAP, CHIP, RAMP, TEXT] = [12, 18, 16, 10, 120, 11];
const RAMP_STEPS = 24;

/** @typedef {{ label: string, fills: string[], width: number }} Entry */

export class LegendPicture {
  /** @type {(Entry & { x: number, line: number })[]} */
  #entries = [];
  #palette;
  #unit;

  /**
   * @param {any} looks
   * @param {number} width of the picture, in the scene's units
   * @param {number} unit how many of those make a pixel
   */
  constructor(looks, width, unit) {
    this.#palette = looks.palette;
    this.#unit = unit;
    let [x, line] = [MARGIN, 0];
    for (const entry of entriesOf(looks)) {
      const size = entry.width + measure(entry.label, this.#font(1));
      if (x > MARGIN && x + size > width / unit - MARGIN) [x, line] = [MARGIN, line + 1];
      this.#entries.push({ ...entry, x, line });
      x += size + GAP;
    }
    this.height = (2 * MARGIN + (line + 1) * LINE) * unit;
  }

  /**
   * @param {any} ctx a canvas's 2D context, or the SVG recorder
   * @param {{ x: number, y: number, w: number }} strip
   */
  paint(ctx, { x: left, y: top, w }) {
    const unit = this.#unit;
    Object.assign(ctx, { globalAlpha: 1, textAlign: "left", fillStyle: this.#palette.paper });
    ctx.fillRect(left, top, w, this.height);
    for (const { label, fills, width, x, line } of this.#entries) {
      const [start, y] = [left + x * unit, top + (MARGIN + (line + 0.5) * LINE) * unit];
      const each = ((width - CHIP / 2) / fills.length) * unit;
      fills.forEach((fill, i) => {
        ctx.fillStyle = fill;
        ctx.fillRect(start + i * each, y - (CHIP / 2) * unit, each * 1.05, CHIP * unit);
      });
      Object.assign(ctx, { font: this.#font(unit), fillStyle: this.#palette.muted });
      ctx.fillText(label, start + width * unit, y + (TEXT / 3) * unit);
    }
  }

  /** @param {number} unit */
  #font(unit) {
    return `400 ${(TEXT * unit).toFixed(2)}px ${this.#palette.font}`;
  }
}

/**
 * @param {any} looks
 * @returns {Entry[]}
 */
function entriesOf(looks) {
  const { palette } = looks;
  const { title, classes, range, hint } = legendOf(looks);
  const text = (/** @type {string} */ label) => ({ label, fills: [], width: 0 });
  const heading = title ? [text(`Colour: ${title}`)] : [];
  if (range) {
    const level = (/** @type {number} */ i) => ramp(palette, i / (RAMP_STEPS - 1)).fill;
    const fills = Array.from({ length: RAMP_STEPS }, (_, i) => level(i));
    return [...heading, { label: `${range.low} to ${range.high}`, fills, width: RAMP }];
  }
  const chip = (/** @type {{ colour: string, label: string }} */ { colour, label }) => {
    const fill = palette.families[colour]?.fill ?? palette[colour];
    return { label, fills: [fill], width: 1.5 * CHIP };
  };
  return [...heading, ...(classes ? classes.map(chip) : [text(hint)])];
}
