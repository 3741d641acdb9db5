// Measures and shortens text for the canvas.

const ruler = document.createElement("canvas").getContext("2d");
const measured = new Map();
const MOST_REMEMBERED = 20000;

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
  for (const attempts of [[Infinity, 8], [3], [1]]) {
    for (const [side, width] of widths.entries()) {
      const text = attempts
        .map((letters) => abbreviate(shape, letters))
        .find((each) => measure(each, font) <= width);
      if (text) return { text, side };
    }
  }
  return null;
}

function abbreviate(shape, letters) {
  const shorten = (size) => {
    if (size.length <= letters || /^\d+$/.test(size)) return size;
    return /^[a-z][\w ]*$/i.test(size) ? size.split(/[_ ]/)[0].slice(0, letters) : "…";
  };
  const hasNames =
    /[a-z]/i.test(shape) && !/^(scalar|optional|sequence|map)( of \d+)?$/.test(shape);
  return hasNames ? shape.split("×").map(shorten).join("×") : shape;
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
