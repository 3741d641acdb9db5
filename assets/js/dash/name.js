// @ts-check
// Fits a name into its box by leaving out what it has in common with others: see web/names.py.
// The whole name stays in the page, for searching, copying and screen readers, under what shows.

const { createElement, useLayoutEffect, useRef } = window.React;
const LONGEST_WORD = 40;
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
 * First the words that tell nothing go, from the start. Then the others lose their middles.
 * @param {Words} words
 */
function* shorterAndShorter(words) {
  const shown = words.map(([word]) => word);
  const joined = (/** @type {string[]} */ parts) => parts.join("").replace(/…+/g, "…");
  yield joined(shown);
  for (const [place, [, isKept]] of words.entries()) {
    if (isKept) continue;
    shown[place] = "…";
    yield joined(shown);
  }
  for (let most = LONGEST_WORD; most > 0; most--) {
    yield joined(shown.map((word) => shortened(word, most)));
  }
}

/**
 * Keep so many letters of a word, and the number and separators at its end.
 * @param {string} word
 * @param {number} most
 */
function shortened(word, most) {
  const ending = word.match(/\d{0,9}[\]/._]{0,2}$/)?.[0] ?? "";
  const letters = word.slice(0, word.length - ending.length);
  if (letters.length <= most + 1) return word;
  const tail = Math.floor(most / 4);
  return `${letters.slice(0, most - tail)}…${letters.slice(letters.length - tail)}${ending}`;
}
