// Shortens a name by what it shares with the names around it, so that what tells it apart stays.

import { fit, measure } from "./text.js";

// A word or a number, with the punctuation after it.
const PIECE = /(\d+|\p{Lu}?\p{Ll}+|\p{L}|^)[^\p{L}\d]*/gu;
const LONGEST = 400; // letters; a longer name is simply cut in the middle

export class Names {
  #sorted;
  #fitted = new Map();

  /** @param {Iterable<string>} names */
  constructor(names) {
    this.#sorted = [...new Set(names)].sort();
  }

  /**
   * @param {string} name
   * @param {string} font
   * @param {number} width
   * @returns {string}
   */
  fit(name, font, width) {
    if (measure(name, font) <= width) return name;
    const key = `${Math.floor(width)} ${font} ${name}`;
    if (!this.#fitted.has(key)) this.#fitted.set(key, this.#shorten(name, font, Math.floor(width)));
    return this.#fitted.get(key);
  }

  /**
   * @param {string} name
   * @param {string} font
   * @param {number} width
   */
  #shorten(name, font, width) {
    const pieces = name.length > LONGEST ? [] : (name.match(PIECE) ?? []).filter(Boolean);
    const worth = this.#worth(pieces);
    const order = [...pieces.keys()].sort((a, b) => worth[a] - worth[b] || a - b);
    const left = new Set();
    let text = name;
    for (const place of order.slice(0, -1)) {
      left.add(place);
      text = joined(pieces, left);
      if (measure(text, font) <= width) break;
    }
    return fit(text, font, width);
  }

  /**
   * Most is a number at which names part, such as a layer's; then any piece at which they do.
   * @param {string[]} pieces
   */
  #worth(pieces) {
    let start = "";
    const parts = pieces.map((piece) => this.#partsAt(start, (start += piece)));
    const isNumber = pieces.map((piece) => /^\d/.test(piece));
    return pieces.map((_, i) => {
      if (parts[i]) return isNumber[i] ? 4 : 3;
      const isIndex = isNumber[i] && pieces[i - 1]?.endsWith(".");
      if (isIndex || (isNumber[i + 1] && parts[i + 1])) return 2;
      return i === pieces.length - 1 ? 1 : 0;
    });
  }

  /**
   * Whether some name starts with `start`, but goes on otherwise than `longer`.
   * @param {string} start
   * @param {string} longer
   */
  #partsAt(start, longer) {
    const [first, last] = [this.#after(start), this.#after(`${start}\uffff`) - 1];
    const ends = first <= last ? [this.#sorted[first], this.#sorted[last]] : [];
    const goesOn = (/** @type {string} */ name) =>
      name.startsWith(longer) && !(/\d$/.test(longer) && /\d/.test(name[longer.length] ?? ""));
    return !ends.every(goesOn);
  }

  /** @param {string} text */
  #after(text) {
    let [low, high] = [0, this.#sorted.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#sorted[middle] < text) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

/**
 * @param {string[]} pieces
 * @param {Set<number>} left the places of those to leave out
 */
function joined(pieces, left) {
  const kept = pieces.map((piece, i) => {
    if (left.has(i)) return left.has(i - 1) ? "" : "…";
    return left.has(i + 1) ? piece.replace(/[./_]+$/, "") : piece;
  });
  return kept.join("");
}
