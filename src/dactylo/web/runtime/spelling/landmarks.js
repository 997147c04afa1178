// Converts the landmarks that callers pass into frames, after spelling/data/arrays.py.

import { POINTS } from "./hands.js";

/** @import { Hand, Slots } from "./hands.js" */

const MAX_COORDINATE = 1e6;
const LAYOUT = "Use [frames][21][3] or [frames][2][21][3], with null for no hand.";

/**
 * @param {unknown[]} frames
 * @param {number} aspect
 * @returns {Slots[]}
 */
export function parseFrames(frames, aspect) {
  return Array.from(frames, (frame, index) => {
    const hands = Array.isArray(frame) && frame.length <= 2 ? frame : [frame];
    return [0, 1].map((slot) => parseHand(hands[slot], aspect, index));
  });
}

/**
 * @param {unknown} hand
 * @param {number} aspect
 * @param {number} index
 * @returns {Hand | null}
 */
function parseHand(hand, aspect, index) {
  if (hand == null) return null;
  const refusal = () => new TypeError(`Cannot read the landmarks of frame ${index}. ${LAYOUT}`);
  if (!Array.isArray(hand) || hand.length !== POINTS) throw refusal();
  const points = hand.map((point) => {
    if (point == null) return [NaN, NaN, 0];
    const values = point.x === undefined ? Array.from(point) : [point.x, point.y, point.z];
    const [x, y, z] = values.map((value) => value ?? NaN); // JSON writes NaN as null
    const isPoint =
      [2, 3].includes(values.length) && [x, y, z ?? 0].every((v) => typeof v === "number");
    if (!isPoint) throw refusal();
    return [x, y / aspect, Number.isFinite(z) ? z : 0];
  });
  // Many programs write one value, such as 0, for a hand that was not found.
  const isConstant = points.every(([x, y]) => x === points[0][0] && y === points[0][1]);
  const isValid = points.flat().every((value) => Math.abs(value) < MAX_COORDINATE);
  return isValid && !isConstant ? points : null;
}
