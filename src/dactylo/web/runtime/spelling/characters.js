// Restricts a reading to letters or to digits, after spelling/decoding/options.py.

import { sum } from "./beam-search.js";

/** @type {Record<string, RegExp>} What each choice lets through, beside spaces and punctuation. */
const CHARACTERS = { letters: /\p{L}/u, digits: /\p{Nd}/u, all: /[\p{L}\p{N}]/u };
const LOOKALIKES = ["0o", "2v", "6w", "9f"];

/**
 * Move the probability of what is ruled out: to its twin, or else to the rest in proportion.
 * @param {number[]} probs `[classes]`
 * @param {string[]} alphabet
 * @param {string} characters A key of `CHARACTERS`.
 */
export function restricted(probs, alphabet, characters) {
  if (characters === "all") return probs;
  const [blank, ...chars] = probs;
  const of = (/** @type {string} */ char) => chars[alphabet.indexOf(char)] ?? 0;
  const kept = alphabet.map((char) => {
    const twins = LOOKALIKES.find((pair) => pair.includes(char)) ?? char;
    return CHARACTERS[characters].test(char) ? sum([...twins].map(of)) + 1e-30 : 0;
  });
  const isMoved = (/** @type {string} */ char) => CHARACTERS.all.test(char);
  const scale = sum(alphabet.filter(isMoved).map(of)) / sum(kept);
  return [blank, ...alphabet.map((char, at) => (isMoved(char) ? kept[at] * scale : chars[at]))];
}
