// The canvas's colours, read from graph.css so that it follows the page's theme.

const COLOURS = [
  ...["paper", "card", "border", "text", "muted", "edge", "group-even", "group-odd"],
  ...["group-border", "selected", "current", "error", "warning"],
  ...["low", "middle", "high", "finite", "inf", "nan"],
  ...["fp16", "bf16", "fp32", "fp64"],
  ...["reduction", "activation", "normalisation", "control", "quantisation"],
];

export function readPalette(element, families) {
  // A probe resolves whatever the variables are written in to plain rgb().
  const probe = element.appendChild(document.createElement("span"));
  const read = (name) => {
    probe.style.color = `var(--graph-${name})`;
    return getComputedStyle(probe).color;
  };
  const palette = Object.fromEntries(COLOURS.map((name) => [name, read(name)]));
  palette.families = Object.fromEntries(families.map((name) => [name, swatch(read(name))]));
  palette.font = getComputedStyle(probe).fontFamily;
  probe.remove();
  return palette;
}

/** A fill, and the ink that is readable on it. */
export function swatch(fill) {
  const [red, green, blue] = channels(fill).map((value) => (value / 255) ** 2.2);
  const luminance = 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  return { fill, ink: luminance > 0.24 ? "#171b24" : "#ffffff" };
}

/** The colour for a level from 0 to 1. Lightness changes steadily, so hue is never needed. */
export function ramp(palette, level) {
  const [from, to] = level < 0.5 ? [palette.low, palette.middle] : [palette.middle, palette.high];
  const share = level < 0.5 ? level * 2 : level * 2 - 1;
  const ends = channels(to);
  const mixed = channels(from).map((value, i) => Math.round(value + (ends[i] - value) * share));
  return swatch(`rgb(${mixed.join(", ")})`);
}

function channels(colour) {
  return colour
    .match(/[\d.]+/g)
    .slice(0, 3)
    .map(Number);
}
