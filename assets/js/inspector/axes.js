// Chooses an axis's ticks, so that the preview and Plotly's picture have the same ones.

import { signed } from "./numbers.js";

export const PIXELS_A_TICK = { x: 70, y: 40 };
const LONGEST_LABEL = 8;
const PREFIXES = ["", "k", "M", "G", "T"];

/** Returns `{at, labels}` for an axis that is so many ticks long. */
export function ticksOf({ range, log, ticks, whole }, room) {
  if (ticks) return { at: ticks.at, labels: ticks.labels.map(shortened) };
  const [low, high] = [Math.min(...range), Math.max(...range)];
  const least = (high / 2 - low / 2) / (Math.max(2, room) / 2); // halves can't overflow
  if (log) {
    const at = multiples(Math.ceil(least), low, high).map((power) => 10 ** power);
    return { at, labels: at.map(countText) };
  }
  const step = Math.max(whole ? 1 : 0, roundStep(least));
  const at = multiples(step, low, high);
  return { at, labels: at.map(whole ? countText : (value) => valueText(value, step)) };
}

function roundStep(least) {
  const unit = 10 ** Math.floor(Math.log10(least));
  return unit * ([1, 2, 5].find((factor) => unit * factor * 1.25 >= least) ?? 10);
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  return Array.from({ length: Number.isFinite(count) ? count : 0 }, (_, i) => (first + i) * step);
}

/** A prefix stands only for zeros, so that neighbouring positions keep different labels. */
function countText(count) {
  if (count < 10_000) return signed(count);
  const power = PREFIXES.findLastIndex((_, each) => count % 1000 ** each === 0);
  return `${count / 1000 ** power}${PREFIXES[power]}`;
}

function valueText(value, step) {
  if (!value) return "0";
  const size = Math.abs(value);
  const digits = Math.floor(Math.log10(size)) - Math.floor(Math.log10(step)) + 2;
  const short = Number(value.toPrecision(Math.min(17, Math.max(1, digits))));
  return signed(size >= 1e5 || size < 1e-3 ? short.toExponential() : short);
}

function shortened(text) {
  return text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL - 1)}…` : text;
}
