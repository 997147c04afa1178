// A learner's progress, which is kept in the browser and chooses the next word.

import { Stored } from "./storage.js";
import { LEVELS } from "./words.js";

/**
 * @typedef {object} State
 * @property {number} level An index of `LEVELS`.
 * @property {number} rightAtLevel
 * @property {number} right How many words have been spelled right in all.
 * @property {Record<string, number>} missRates Each letter's EMA of being missed.
 */

export const WORDS_PER_LEVEL = 6;

const EMA_WEIGHT = 0.35; // of the newest try
const MIN_WEAK_RATE = 0.2; // which one miss reaches, and two hits undo
const MISS_WEIGHT = 20; // a word with a letter just missed is then eight times as likely
const RECENT_WORDS = 3;
/** @type {State} */
const START = { level: 0, rightAtLevel: 0, right: 0, missRates: {} };

export class Progress {
  #stored = new Stored("practice", "browser", START);
  /** @type {string[]} */
  #recent = [];

  /** Read afresh each time, as another tab may have practised too. */
  get state() {
    const state = { ...START, ...this.#stored.get() };
    return LEVELS[state.level] ? state : { ...state, level: 0 };
  }

  /** The letters that were missed lately, the worst first. */
  get weakLetters() {
    const weak = Object.entries(this.state.missRates).filter(([, rate]) => rate >= MIN_WEAK_RATE);
    return weak.sort((a, b) => b[1] - a[1]).map(([letter]) => letter);
  }

  /** @param {number} level */
  setLevel(level) {
    this.#stored.set({ ...this.state, level, rightAtLevel: 0 });
  }

  reset() {
    this.#stored.set(START);
  }

  /**
   * Count a finished try.
   * @param {string} word
   * @param {import("./judge.js").Mark[]} marks
   */
  record(word, marks) {
    const state = structuredClone(this.state);
    for (const { char, mark } of marks.filter(({ mark }) => mark !== "extra")) {
      const rate = state.missRates[char] ?? 0;
      state.missRates[char] = rate + EMA_WEIGHT * (Number(mark === "missed") - rate);
    }
    if (marks.every(({ mark }) => mark === "read")) {
      state.right++;
      // A word of the user's own does not count towards the next level.
      if (this.#recent.includes(word)) state.rightAtLevel++;
    }
    this.#stored.set(state);
    if (state.rightAtLevel >= WORDS_PER_LEVEL && LEVELS[state.level + 1])
      this.setLevel(state.level + 1);
  }

  /** Draw a word of this level, or an easier one that has a weak letter. */
  nextWord() {
    const { level, missRates } = this.state;
    const choices = LEVELS.slice(0, level + 1).flatMap(({ words }, index) =>
      words
        .filter((word) => !this.#recent.includes(word))
        .map((word) => {
          const misses = [...new Set(word)].reduce((sum, char) => sum + (missRates[char] ?? 0), 0);
          return { word, weight: index === level ? 1 + MISS_WEIGHT * misses : misses };
        }),
    );
    let remaining = Math.random() * choices.reduce((sum, { weight }) => sum + weight, 0);
    const chosen = choices.find(({ weight }) => {
      remaining -= weight;
      return remaining < 0;
    });
    const { word } = chosen ?? choices[choices.length - 1];
    this.#recent = [word, ...this.#recent].slice(0, RECENT_WORDS);
    return word;
  }
}
