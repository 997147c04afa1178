// Finds each word's other readings, and gives them to the word's last letter.

import { textOf } from "./spelled-text.js";

/** @import { Alternative, Character, Transcript } from "../dactylo.js" */
/** @import { Letter } from "./spelled-text.js" */

export const ALTERNATIVES = 5; // readings of a word, the one on show included

const MAX_SHIFT_SECONDS = 0.5; // by which a word's start moves as the model reads on
const MAX_KEPT = 500;

/** @type {(characters: Character[], at: number) => boolean} */
const endsWord = (characters, at) => (characters[at + 1]?.char ?? " ") === " ";
/** @type {(characters: Character[], text: string) => number} When their last part began. */
const startOf = (characters, text) => characters.at(-[...text].length)?.start ?? 0;

/** A stream gives only the readings of its last word, so they are collected as the words go by. */
export class StreamReadings {
  /** @type {{start: number, texts: string[]}[]} The oldest first, each with its best text first. */
  #seen = [];

  /**
   * @param {Character[]} characters
   * @param {Alternative[]} alternatives Of their last word.
   */
  add(characters, alternatives) {
    const texts = alternatives.map(({ text }) => text);
    if (!texts[0] || !textOf(characters).endsWith(texts[0])) return;
    const start = startOf(characters, texts[0]);
    const others = this.#seen.filter((each) => each.start !== start || each.texts[0] !== texts[0]);
    this.#seen = [...others.slice(-MAX_KEPT), { start, texts }];
  }

  /**
   * @param {Character[]} characters
   * @returns {Letter[]}
   */
  attach(characters) {
    return characters.map((character, at) => {
      if (!endsWord(characters, at)) return character;
      const head = characters.slice(0, at + 1);
      const spaced = ` ${textOf(head)}`;
      const matches = this.#seen.flatMap(({ start, texts }) => {
        const word = texts.find((text) => spaced.endsWith(` ${text}`));
        const isNear = word && Math.abs(startOf(head, word) - start) < MAX_SHIFT_SECONDS;
        return isNear ? [{ word, texts }] : [];
      });
      // The words that followed may have made another reading the best.
      const found = matches.findLast(({ word, texts }) => word === texts[0]) ?? matches.at(-1);
      if (!found) return character;
      // A reading from the moment at which the next word began may have the start of that word.
      const [{ word, texts }, next] = [found, characters[at + 2]?.char];
      const spills = (/** @type {string} */ text) =>
        next && (text === word + next || text.startsWith(`${word} `) || text.endsWith(` ${next}`));
      return { ...character, readings: [...new Set([word, ...texts.filter((t) => !spills(t))])] };
    });
  }
}

/**
 * A transcript's alternatives are whole texts. Those that differ in one word are that word's.
 * @param {Transcript} transcript
 * @returns {Letter[]}
 */
export function withReadings({ text, characters, alternatives = [] }) {
  const words = text.split(" ");
  const readings = words.map((word) => [word]);
  for (const other of alternatives.map((each) => each.text.split(" "))) {
    const at = words.findIndex((word, index) => word !== other[index]);
    const end = other.length - (words.length - 1 - at);
    if (at >= 0 && end > at && other.slice(end).join(" ") === words.slice(at + 1).join(" "))
      readings[at].push(other.slice(at, end).join(" "));
  }
  return characters.map((character, at) =>
    endsWord(characters, at) ? { ...character, readings: readings.shift() } : character,
  );
}
