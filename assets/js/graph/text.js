// Measures and shortens text for the canvas.

const ruler = document.createElement("canvas").getContext("2d");
const widths = new Map();
const MOST_REMEMBERED = 20000;

export function measure(text, font) {
  const key = font + text;
  if (!widths.has(key)) {
    if (widths.size > MOST_REMEMBERED) widths.clear();
    ruler.font = font;
    widths.set(key, ruler.measureText(text).width);
  }
  return widths.get(key);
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

/** Shorten a shape's symbolic sizes before giving up any of its numbers. */
export function fitShape(shape, font, width) {
  for (const letters of [Infinity, 8, 3, 1]) {
    const text = letters === Infinity ? shape : abbreviate(shape, letters);
    if (measure(text, font) <= width) return text;
  }
  return "";
}

function abbreviate(shape, letters) {
  const shorten = (size) => {
    if (size.length <= letters || /^\d+$/.test(size)) return size;
    return /^[a-z][\w ]*$/i.test(size) ? size.split(/[_ ]/)[0].slice(0, letters) : "…";
  };
  return shape.includes("×") ? shape.split("×").map(shorten).join("×") : shape;
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
