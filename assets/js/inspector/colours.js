// From values to colours. A value becomes a level from 0 to 1, and a level a colour.

import { h } from "./dom.js";
import { shortText, survey } from "./numbers.js";

const NAMED = "nan inf masked outlier focus this other real difference grid ticks".split(" ");
const STOPS = ["low-outlier", "low", "zero", "high", "high-outlier"];
// The bulk of the values takes this share of the scale, so that one outlier can't wash it out.
const BULK = 0.7;
const BULK_QUANTILE = 0.98;
const SAMPLES = 2000;
const SHADES = 256;

let cached = null;

export function forgetTheme() {
  cached = null;
}

export function theme() {
  if (cached) return cached;
  const style = getComputedStyle(document.body);
  const read = (name) => style.getPropertyValue(`--tensor-${name}`).trim();
  cached = Object.fromEntries(NAMED.map((name) => [name, read(name)]));
  cached.font = style.fontFamily;
  const places = [0, 0.5 - BULK / 2, 0.5, 0.5 + BULK / 2, 1];
  cached.stops = STOPS.map((name, i) => [places[i], read(name)]);
  cached.pixels = pixelsOf(cached);
  return cached;
}

// Each shade as a canvas pixel, followed by the colours of NaN, Inf and what is masked.
function pixelsOf({ stops, nan, inf, masked }) {
  const context = new OffscreenCanvas(SHADES + 3, 1).getContext("2d");
  const gradient = context.createLinearGradient(0.5, 0, SHADES - 0.5, 0);
  for (const [place, colour] of stops) gradient.addColorStop(place, colour);
  [gradient, nan, inf, masked].forEach((style, i) => {
    context.fillStyle = style;
    context.fillRect(i && SHADES + i - 1, 0, i ? 1 : SHADES, 1);
  });
  return new Uint32Array(context.getImageData(0, 0, SHADES + 3, 1).data.buffer);
}

export function pixelOf(value, scale, isCounted = true) {
  const { pixels } = theme();
  if (!isCounted) return pixels[SHADES + 2];
  if (Number.isFinite(value)) return pixels[Math.round(scale.level(value) * (SHADES - 1))];
  return pixels[Number.isNaN(value) ? SHADES : SHADES + 1];
}

// A scale about zero, or from the nearer end if all the values have one sign.
export function scaleOf(...arrays) {
  const found = survey(...arrays);
  const { low, high } = found;
  const origin = low === high ? 0 : Math.min(Math.max(0, low), high);
  const reach = Math.max(high - origin, origin - low);
  const knee = Math.max(bulkReach(arrays, origin) || reach * BULK, reach * 1e-30);
  const bend = Math.min(knee, reach * BULK);
  const outliers = Math.log(reach / bend);
  const beyond = (far) => Math.min(1, BULK + ((1 - BULK) * Math.log(far / bend)) / outliers);
  const level = (value) => {
    const distance = Math.abs(value - origin);
    if (!distance) return 0.5;
    const share = distance <= bend ? (BULK * distance) / bend : beyond(distance);
    return 0.5 + (value < origin ? -share : share) / 2;
  };
  return { ...found, origin, bend, level };
}

function bulkReach(arrays, origin) {
  const distances = [];
  for (const values of arrays) {
    const count = Math.min(values.length, SAMPLES);
    for (let i = 0; i < count; i++) {
      // An irrational stride doesn't fall into step with the rows.
      const place = count < SAMPLES ? i : Math.floor(((i * 0.6180339887) % 1) * values.length);
      const distance = Math.abs(values[place] - origin);
      if (distance && Number.isFinite(distance)) distances.push(distance);
    }
  }
  return Float64Array.from(distances).sort()[Math.floor(distances.length * BULK_QUANTILE)];
}

export function legend({ low, high, origin, bend, level, hasFinite, hasNan, hasInf }, hasMasked) {
  const [first, last] = [level(low), level(high)];
  const percent = (place) => (100 * (place - first)) / (last - first || 1);
  const stops = theme().stops.map(([place, colour]) => `${colour} ${percent(place)}%`);
  const inner = [origin - bend, origin, origin + bend].filter((value) => {
    const place = percent(level(value));
    return value > low && value < high && place > 17 && place < 83;
  });
  const tick = (value) =>
    h("span", { style: `left: ${percent(level(value))}%` }, shortText(value));
  const ramp = h(
    "div",
    { class: "ramp" },
    h("i", { style: `background: linear-gradient(to right, ${stops.join(", ")})` }),
    [low, ...inner, high].map(tick),
  );
  return h(
    "div",
    { class: "legend" },
    low < high && ramp,
    low === high && hasFinite && h("span", {}, `Every ${hasMasked ? "other" : "finite"} cell is ${shortText(low)}`),
    hasNan && h("span", { class: "swatch nan" }, "NaN"),
    hasInf && h("span", { class: "swatch inf" }, "Inf"),
    hasMasked && h("span", { class: "swatch masked" }, "Masked"),
  );
}
