// Sets how much room the language prior gets, after spelling/decoding/language.py, which explains
// its constants.

import { BLANK, sum } from "./beam-search.js";

const PACES = [4, 7];
const LENGTHS = [5, 12];
const NEIGHBOURS = 3;
const IN_ADDRESSES = [..."./@_"];
const TEMPERATURES = [0.9, 1.5];
const LETTER_FACTORS = [0.5, 1];
const SPACE_FLOOR = 0.05;
const FAINT_SPACE = 0.3;
const HIDDEN_FLOOR = 0.004;
const MAX_HIDDEN_STEPS = 24;
const OTHER_SIGNING_STEPS = 20;

/** @param {number[]} values */
export const argmax = (values) => values.indexOf(Math.max(...values));

/**
 * Return how far a value is through a range, from 0 to 1.
 * @param {number} value
 * @param {number[]} range
 */
const share = (value, [low, high]) => Math.min(Math.max((value - low) / (high - low), 0), 1);

/**
 * Return the steps' probabilities with the doubt that the pace and the tracking call for.
 * @param {import("./timing.js").Step[]} steps
 * @param {string[]} alphabet
 */
export function loosened(steps, alphabet) {
  const space = alphabet.indexOf(" ") + 1;
  const best = steps.map(({ probs }) => argmax(probs));
  const isPeak = (/** @type {number} */ at) => ![BLANK, space, best[at - 1]].includes(best[at]);
  const peaks = [...best.keys()].filter(isPeak);
  if (peaks.length < 2) return steps.map(({ probs }) => probs);

  let words = 0;
  const word = best.map((each) => (each === space && space !== BLANK ? ++words : words));
  const addresses = new Set(word.filter((_, at) => IN_ADDRESSES.includes(alphabet[best[at] - 1])));
  const hasteAt = (/** @type {number} */ step, /** @type {number} */ pace) =>
    addresses.has(word[step]) ? 0 : (1 - share(pace, PACES)) * share(peaks.length, LENGTHS);
  const isLetter = [false, ...alphabet.map((char) => /\p{L}/u.test(char))];
  const intervals = intervalsOf(peaks, steps);

  const rows = steps.map(({ probs }, step) => {
    const { pace, hidden } =
      intervals.find(({ end }) => step <= end) ?? intervals[peaks.length - 2];
    const haste = hasteAt(step, pace);
    const power = 1 / (TEMPERATURES[0] + (TEMPERATURES[1] - TEMPERATURES[0]) * haste);
    const factor = LETTER_FACTORS[0] + (LETTER_FACTORS[1] - LETTER_FACTORS[0]) * haste;
    const powers = probs.map(
      (each, at) => each ** power * ([BLANK, space].includes(at) ? 1 : factor),
    );
    const total = sum(powers);
    const floor = hidden.includes(step) ? HIDDEN_FLOOR * powers[BLANK] : 0;
    const row = powers.map((each, at) => Math.max(each, isLetter[at] ? floor : 0) / total);
    if (space !== BLANK) row[space] *= Math.min(haste + row[space] / FAINT_SPACE, 1);
    return row;
  });
  for (const { start, end, pace } of space === BLANK ? [] : intervals) {
    const floor = SPACE_FLOOR * hasteAt(end, pace) * Math.min((end - start) / pace, 2) ** 2;
    const row = rows[(start + end) >> 1];
    row[space] = Math.max(row[space], floor * row[BLANK]);
    const between = steps.slice(start + 1, end + 1);
    const signing = between.filter(({ seen, shown }) => seen && argmax(shown) === BLANK);
    if (signing.length >= Math.max(OTHER_SIGNING_STEPS, 2 * pace)) row.fill(0)[space] = 1;
  }
  return rows;
}

/**
 * List the intervals between letters, each with its pace and the steps that could hide a letter.
 * @param {number[]} peaks
 * @param {import("./timing.js").Step[]} steps
 */
function intervalsOf(peaks, steps) {
  const lengths = peaks.slice(1).map((end, at) => end - peaks[at]);
  const mirrored = [...lengths, ...lengths.toReversed()];
  return lengths.map((length, at) => {
    const around = Array.from({ length: 2 * NEIGHBOURS + 1 }, (_, offset) =>
      Number(mirrored.at((at + offset - NEIGHBOURS) % mirrored.length)),
    );
    const pace = around.sort((a, b) => a - b)[NEIGHBOURS];
    const lost = Array.from({ length }, (_, offset) => peaks[at] + 1 + offset).filter(
      (step) => !steps[step].seen && step !== peaks.at(-1),
    );
    const couldHide = length <= MAX_HIDDEN_STEPS && lost.length >= Math.max(pace / 3, 2);
    return { start: peaks[at], end: peaks[at + 1], pace, hidden: couldHide ? lost : [] };
  });
}
