// Measures and shortens text for the canvas.

const ruler = document.createElement("canvas").getContext("2d");
const measured = new Map();
const shortened = new Map();
const MOST_REMEMBERED = 20000;
const WORDED = /^(scalar|optional|sequence|map)( of \d+)?$/;
const FILLER = /(?<=[a-z]{3})_(size|length|len)\b/gi;

export function measure(text, font) {
  const key = font + text;
  if (!measured.has(key)) {
    if (measured.size > MOST_REMEMBERED) measured.clear();
    ruler.font = font;
    measured.set(key, ruler.measureText(text).width);
  }
  return measured.get(key);
}

/** Cut from the middle, since names tend to differ at their ends. */
export function fit(text, font, width) {
  if (measure(text, font) <= width) return text;
  let keep = Math.min(120, Math.floor((text.length * width) / measure(text, font)));
  for (; keep > 1; keep--) {
    const cut = `${text.slice(0, Math.ceil(keep / 2))}…${text.slice(-Math.floor(keep / 2))}`;
    if (measure(cut, font) <= width) return cut;
  }
  return "";
}

/**
 * Returns a shape's text, and which of the widths it was fitted to: the first, unless another
 * keeps more. Symbolic sizes are shortened as far as it takes; numbers never are.
 */
export function fitShape(shape, font, widths) {
  for (const text of shortForms(shape)) {
    const side = widths.findIndex((width) => measure(text, font) <= width);
    if (side >= 0) return { text, side };
  }
  return null;
}

/** `batch_size×sequence_length` gives `batch×sequence`, then `batch×seq`, then `b×s`. */
function shortForms(shape) {
  if (WORDED.test(shape)) return [shape];
  if (!shortened.has(shape)) {
    if (shortened.size > MOST_REMEMBERED) shortened.clear();
    const brief = shape.replace(FILLER, "");
    const clipped = brief.replace(/[a-z]{6,}/gi, (word) => word.slice(0, 3));
    const initials = brief.replace(/([a-z])[a-z]*_?/gi, "$1");
    const bare = initials.replace(/[^×]+/g, (size) => (/^\w+$/.test(size) ? size : "…"));
    shortened.set(shape, [brief, clipped, initials, bare]);
  }
  return shortened.get(shape);
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** Call `listener(width, font)` whenever an element has a new width to fit texts to. */
export function onWidth(element, listener) {
  let width = 0;
  new ResizeObserver(() => {
    if (!element.clientWidth || element.clientWidth === width) return;
    width = element.clientWidth;
    const { fontSize, fontFamily } = getComputedStyle(element);
    listener(width, (size = fontSize) => `${size} ${fontFamily}`);
  }).observe(element);
}
