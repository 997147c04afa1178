// Cutting a text into overlapping windows of tokens, as dactylo/text/data/windows.py does.

import { Tokenizer } from "./tokenizer.js";

/** The share of a window that the next one repeats, at least. */
const MIN_OVERLAP = 1 / 8;

export class Windower {
  #tokenizer;
  #capacity;

  /**
   * @param {import("./tokenizer.js").Config} tokenizerJson The parsed tokenizer.json.
   * @param {number} window The most tokens in a window, special ones included.
   */
  constructor(tokenizerJson, window) {
    this.#tokenizer = new Tokenizer(tokenizerJson);
    this.#capacity = window - this.#tokenizer.prefix.length - this.#tokenizer.suffix.length;
  }

  /**
   * Cover a text's ids with the fewest evenly spaced windows that overlap enough.
   * @param {string} text
   * @returns {number[][]} `[windows, tokens]`. Most texts are one window.
   */
  cut(text) {
    const { prefix, suffix } = this.#tokenizer;
    const ids = this.#tokenizer.encode(text);
    const excess = Math.max(ids.length - this.#capacity, 0);
    const steps = Math.ceil(excess / Math.floor(this.#capacity * (1 - MIN_OVERLAP)));
    return Array.from({ length: steps + 1 }, (_, step) => {
      const start = Math.floor((excess * step) / Math.max(steps, 1));
      const window = [...prefix, ...ids.slice(start, start + this.#capacity), ...suffix];
      return window.length ? window : [0]; // a window is never empty
    });
  }
}
