// What decoding returns, after spelling/decoding/decoder.py.

import { sum, tidied } from "./beam-search.js";

/** @import { Alternative, Character, Word } from "../../dactylo.js" */
/** @typedef {{text: string, logProbability: number}} Hypothesis */
/**
 * @typedef {object} Decoded
 * @property {Character[]} characters
 * @property {Hypothesis[]} hypotheses The best text is first.
 * @property {Record<string, string[]>} [readings] Of each word, by the time at which it starts.
 */

/** @type {Decoded} The empty text, with certainty. */
export const NOTHING = { characters: [], hypotheses: [{ text: "", logProbability: 0 }] };

/**
 * @param {number} value
 * @param {number} digits
 */
export const round = (value, digits) => Number(value.toFixed(digits));
/** @param {Character[]} characters */
export const textOf = (characters) => characters.map(({ char }) => char).join("");

/**
 * Group characters into words, after spelling/results.py.
 * @param {Decoded} decoded
 * @returns {Word[]}
 */
export function wordsOf({ characters, hypotheses, readings }) {
  const best = Math.max(...hypotheses.map((each) => each.logProbability));
  const weights = hypotheses.map(({ logProbability: at }) => (at < best ? Math.exp(at - best) : 1));
  const wordSets = hypotheses.map(({ text }) => new Set(text.split(" ")));
  /** @type {Character[][]} */
  const words = [[]];
  for (const each of characters) {
    if (each.char === " ") words.push([]);
    else words[words.length - 1].push(each);
  }
  return words
    .filter((letters) => letters.length)
    .map((letters) => {
      const text = textOf(letters);
      const share = sum(weights.filter((_, at) => wordSets[at].has(text))) / sum(weights) || 1;
      const confidence = (share * sum(letters.map((each) => each.confidence))) / letters.length;
      const [{ start }, { end }] = [letters[0], letters[letters.length - 1]];
      const texts = readings?.[String(start)] ?? [];
      return { text, start, end, confidence: round(confidence, 4), readings: texts };
    });
}

/**
 * Join two stretches, taken to be independent.
 * @param {Decoded} first
 * @param {Decoded} second
 */
export function concatenate(first, second) {
  const hypotheses = first.hypotheses
    .flatMap((a) =>
      second.hypotheses.map((b) => ({
        text: a.text + b.text,
        logProbability: a.logProbability + b.logProbability,
      })),
    )
    .sort((a, b) => b.logProbability - a.logProbability)
    .slice(0, Math.max(first.hypotheses.length, second.hypotheses.length));
  const readings = { ...first.readings, ...second.readings };
  return { characters: first.characters.concat(second.characters), hypotheses, readings };
}

/**
 * List the distinct texts, the decoded one first.
 * @param {Decoded} decoded
 * @returns {Alternative[]}
 */
export function alternativesOf({ hypotheses }) {
  /** @type {Map<string, number>} */
  const totals = new Map();
  for (const { text, logProbability } of hypotheses) {
    const tidy = tidied(text);
    totals.set(tidy, (totals.get(tidy) ?? 0) + Math.exp(logProbability));
  }
  // Texts that differ only in spaces are summed here, after the search has chosen.
  const [most] = totals.values();
  return [...totals]
    .map(([text, total]) => ({ text, total: Math.min(total, most) }))
    .sort((a, b) => b.total - a.total)
    .map(({ text, total }) => ({ text, confidence: round(Math.min(total, 1), 4) }));
}

/**
 * Remove the spaces at the ends, and those that follow another.
 * @param {Character[]} characters
 */
export function collapseSpaces(characters) {
  const kept = characters.filter(
    ({ char }, index) => char !== " " || (index > 0 && characters[index - 1].char !== " "),
  );
  return kept.at(-1)?.char === " " ? kept.slice(0, -1) : kept;
}
