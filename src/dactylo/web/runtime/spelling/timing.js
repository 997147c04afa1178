// Finds when each decoded character was shown, after spelling/decoding/beam_search.py.

import { round } from "./decoded.js";
import { FPS } from "./hands.js";

/**
 * @typedef {object} Step What a CTC model says of two frames.
 * @property {number[]} probs CTC's distribution, which spikes once for each character.
 * @property {number[]} shown The probability that the hand is showing each character.
 * @property {boolean} seen Whether there is a hand.
 */

export const FRAMES_PER_STEP = 2;
const SHOWN_THRESHOLD = 0.2;

/**
 * Turn each spike into a character that spans its hold. `steps` cover the frames given.
 * @param {import("./beam-search.js").Spike[]} spikes
 * @param {Step[]} steps
 * @param {string[]} alphabet
 * @param {number} firstFrame
 * @param {number} endFrame
 * @returns {import("../../dactylo.js").Character[]}
 */
export function addTimes(spikes, steps, alphabet, firstFrame, endFrame) {
  const seconds = (/** @type {number} */ step) =>
    round(Math.min(firstFrame + step * FRAMES_PER_STEP, endFrame) / FPS, 3);
  // A clip's final step may lie past its end.
  const lastStep = Math.floor((endFrame - firstFrame - 1) / FRAMES_PER_STEP);
  let previousEnd = 0;
  return spikes.map(({ char, step: peak, probability }, index) => {
    const step = Math.max(Math.min(peak, lastStep), previousEnd);
    const charClass = alphabet.indexOf(char) + 1;
    const isShown = (/** @type {number} */ at) => steps[at].shown[charClass] > SHOWN_THRESHOLD;
    const until = spikes[index + 1]?.step ?? lastStep + 1;
    const [start, end] = nearestRun(isShown, previousEnd, until, step) ?? [step, step + 1];
    // The chance that the character is emitted at no step of its hold.
    const missed = steps
      .slice(Math.min(start, step), Math.max(end, step + 1))
      .reduce((product, { probs }) => product * (1 - probs[charClass]), 1);
    previousEnd = end;
    const confidence = round(Math.min(Math.max(1 - missed, probability), 1), 4);
    return { char, start: seconds(start), end: seconds(end), confidence };
  });
}

/**
 * Return the start and end of the run of true steps, from `from` up to `until`, nearest to `step`.
 * @param {(step: number) => boolean} isTrue
 * @param {number} from
 * @param {number} until
 * @param {number} step
 */
function nearestRun(isTrue, from, until, step) {
  let nearest = Infinity;
  for (let at = from; at < until; at++) {
    if (isTrue(at) && Math.abs(at - step) < Math.abs(nearest - step)) nearest = at;
  }
  if (nearest === Infinity) return null;
  let [start, end] = [nearest, nearest + 1];
  while (start > from && isTrue(start - 1)) start--;
  while (end < until && isTrue(end)) end++;
  return [start, end];
}
