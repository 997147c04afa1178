// Spells words with the drawn hand. Each letter is a drawing of its own, which shows in its turn.

import { drawInPlace } from "./draw-hand.js";
import { looksSame } from "./judge.js";

/** @typedef {[share: number, x: number, y: number, degrees?: number]} Stop */

const LEAD_IN_MS = 500; // for the eyes to get from the button to the hand
/** How long things take, where a still letter takes 1. */
const BEATS = { moving: 2, double: 1.3, endOfWord: 0.6, gap: 0.4 };
const SLIDE = { each: 30, most: 44, lift: 7 };

/** @type {Record<string, Stop[]>} The hand's way, in the units and the mirror of the drawings. */
// biome-ignore format: a table
const MOVES = {
  j: [[0, 12, -14], [0.2, 12, -14], [0.45, 12, 10, 4], [0.55, 8, 19], [0.65, -1, 23, -10], [0.75, -11, 19, -22], [0.88, -17, 6, -32], [1, -17, 6, -32]],
  z: [[0, -22, -14], [0.15, -22, -14], [0.38, 22, -14], [0.65, -22, 20], [0.88, 22, 20], [1, 22, 20]],
};

/**
 * Spell words in an element, in place of whatever it was spelling. The hand then leaves.
 * @param {HTMLElement} stage
 * @param {string[]} words Of characters that have a handshape.
 * @param {number} lettersASecond
 */
export function spellOut(stage, words, lettersASecond) {
  const beat = 1000 / lettersASecond;
  let delay = LEAD_IN_MS;
  stage.replaceChildren();
  for (const word of words) {
    const runs = runsOf(word);
    for (const run of runs) {
      const { beats, stops } = movement(run);
      const rest = run === runs.at(-1) ? BEATS.endOfWord : 0;
      const [drawing, hand] = drawInPlace(run[0]);
      const frames = stops.map(([offset, x, y, degrees = 0]) => ({
        offset,
        transform: `translate(${x}px, ${y}px) rotate(${degrees}deg)`,
      }));
      stage.append(drawing);
      hand.animate(frames, { delay, duration: beats * beat, fill: "both" });
      const duration = (beats + rest) * beat;
      drawing.animate({ visibility: ["visible", "visible"] }, { delay, duration });
      delay += duration;
    }
    delay += BEATS.gap * beat; // without a hand, or “Tom May” would show one m
  }
}

/**
 * Group the letters that the hand forms without changing its shape. A moving letter stands alone.
 * @param {string} word
 */
function runsOf(word) {
  /** @type {string[][]} */
  const runs = [];
  for (const char of word) {
    const run = runs.at(-1);
    if (run && looksSame(run[0], char) && !MOVES[char]) run.push(char);
    else runs.push([char]);
  }
  return runs;
}

/**
 * Return a run's length, and the hand's way through it. Each repeat slides outwards, with a small
 * hop so that three can be told from two.
 * @param {string[]} run
 * @returns {{beats: number, stops: Stop[]}}
 */
function movement(run) {
  const [count, stops] = [run.length, MOVES[run[0]]];
  if (stops) return { beats: BEATS.moving, stops };
  const step = Math.min(SLIDE.each, SLIDE.most / (count - 1));
  const beats = 1 + BEATS.double * (count - 1);
  return {
    beats,
    stops: run.flatMap((_, at) => {
      const [from, x] = [BEATS.double * at, step * at];
      /** @type {Stop[]} */
      const hop = at ? [[(from - 0.15) / beats, x - step / 2, -SLIDE.lift]] : [];
      const [arrives, leaves] = [at ? from + 0.15 : 0, at + 1 < count ? from + 0.85 : beats];
      return [...hop, [arrives / beats, x, 0], [leaves / beats, x, 0]];
    }),
  };
}
