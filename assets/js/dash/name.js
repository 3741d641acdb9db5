// @ts-check
// Fits a name into its box by leaving out what it has in common with others: see web/names.py.
// The whole name stays in the page, for searching, copying and screen readers, under what shows.

const { createElement, useLayoutEffect, useRef } = window.React;
const LONGEST_WORD = 40;
const READABLE_WORD = 6; // letters
const ruler = /** @type {CanvasRenderingContext2D} */ (
  document.createElement("canvas").getContext("2d")
);

/** @typedef {[word: string, isKept: boolean][]} Words */

/** @type {WeakMap<Element, {words: Words, width?: number, font?: string}>} */
const boxes = new WeakMap();

// Measuring at every step would force a layout, so widths come from here.
const resizes = new ResizeObserver((entries) => {
  for (const { target, contentRect } of entries) {
    const { fontWeight, fontSize, fontFamily } = getComputedStyle(target);
    const font = `${fontWeight} ${fontSize} ${fontFamily}`;
    Object.assign(boxes.get(target) ?? {}, { width: contentRect.width, font });
  }
  for (const { target } of entries) cut(target);
});

/** @param {{words: Words}} props */
export function Name({ words }) {
  const box = useRef(/** @type {Element} */ (/** @type {unknown} */ (null)));
  const name = words.map(([word]) => word).join("");
  useLayoutEffect(() => {
    const element = box.current;
    resizes.observe(element);
    return () => resizes.unobserve(element);
  }, []);
  useLayoutEffect(() => {
    boxes.set(box.current, { ...boxes.get(box.current), words });
    cut(box.current);
  }, [words]);
  return createElement("span", { ref: box, className: "cut-name", title: name }, name);
}

/** @param {Element} element */
function cut(element) {
  const { words, width, font } = boxes.get(element) ?? {};
  if (!words || !width || !font) return;
  ruler.font = font;
  let shown = "";
  for (shown of shorterAndShorter(words)) if (ruler.measureText(shown).width <= width + 0.5) break;
  if (shown === element.textContent) element.removeAttribute("data-shown");
  else element.setAttribute("data-shown", shown);
}

/**
 * First go the words that tell nothing, then the ends of long words, and then a numbered scope's
 * letters, as in "…3/" for "layer.3/". Only after that does a word become too short to read.
 * @param {Words} words
 */
function* shorterAndShorter(words) {
  let shown = words.map(([word]) => word);
  yield joined(shown);
  const spare = [...words.keys()].filter((place) => !words[place][1]);
  const isEnding = (/** @type {number} */ place) => Number(place === words.length - 1);
  for (const place of spare.sort((a, b) => isEnding(b) - isEnding(a))) {
    shown[place] = "…";
    yield joined(shown);
  }
  for (let most = LONGEST_WORD; most > 0; most--) {
    yield joined(shown.map((word) => shortened(word, most)));
    if (most !== READABLE_WORD) continue;
    shown = shown.map((word) => word.replace(/^\D{3,}(?=\d+\]?\/)/, "…"));
    yield joined(shown.map((word) => shortened(word, most)));
  }
}

/** @param {string[]} parts */
function joined(parts) {
  return parts.join("").replace(/_?…(?:[/._]*…)*[/._]?/g, "…");
}

/**
 * Keep so many letters of a word, and the number and separators at its end.
 * @param {string} word
 * @param {number} most
 */
function shortened(word, most) {
  const ending = word.match(/\d{0,9}[\]/._]{0,2}$/)?.[0] ?? "";
  const letters = word.slice(0, word.length - ending.length);
  return letters.length <= most + 1 ? word : `${letters.slice(0, most)}…${ending}`;
}
