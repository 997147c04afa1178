// The geometry of hands, after spelling/data/landmarks.py, clip.py and hand_slots.py.

/** @typedef {number[][]} Hand 21 points of [x, y, z], in square pixels. */
/** @typedef {(Hand | null)[]} Slots A frame: two slots, each with a hand or null. */

export const FPS = 30;
export const PAUSE_FRAMES = 2 * FPS; // so many without a hand end a phrase
export const MAX_SECONDS = 4 * 3600;
export const POINTS = 21;

const KNUCKLES = [5, 9, 13, 17];
const TIPS = [4, 8, 12, 16, 20];
const LEAN_WEIGHT = 0.08;
const SAME_HAND_DISTANCE = 0.7; // in palm lengths

/** @param {number[]} values */
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
/**
 * @param {number[]} a
 * @param {number[]} b
 */
const distance = (a, b) => Math.hypot(...a.map((value, axis) => value - b[axis]));
/** @param {Hand} hand */
const centreOf = (hand) => [0, 1].map((axis) => mean(hand.map((point) => point[axis])));

/**
 * Return the mean distance from the wrist to a knuckle.
 * @param {Hand} hand
 */
export function palmSize(hand) {
  return mean(KNUCKLES.map((knuckle) => distance(hand[knuckle], hand[0])));
}

/** Keeps each physical hand in one slot, by position: MediaPipe's left and right flip too often. */
export class SlotTracker {
  /** @type {number[][]} Where each slot's hand last was. */
  #centres = [];

  /**
   * @param {Hand[]} hands Up to two, in any order.
   * @returns {Slots}
   */
  place(hands) {
    const found = hands.map((hand) => ({ hand, centre: centreOf(hand) }));
    const [upper, lower] = found.sort((a, b) => a.centre[1] - b.centre[1]);
    if (!upper) return [null, null];
    const palm = mean(hands.map(palmSize));
    if (lower && distance(upper.centre, lower.centre) >= SAME_HAND_DISTANCE * palm) {
      if (this.#movement([lower, upper]) < this.#movement([upper, lower])) found.reverse();
      this.#centres = found.map(({ centre }) => centre);
      return found.map(({ hand }) => hand);
    }
    // Of one hand that was detected twice, keep the detection nearer to a known hand.
    const matches = found.map((each) => ({ ...each, ...this.#nearest(each.centre) }));
    const { hand, centre, slot } = matches.reduce((a, b) => (b.gap < a.gap ? b : a));
    this.#centres[slot] = centre;
    return slot ? [null, hand] : [hand, null];
  }

  /** @param {number[]} centre */
  #nearest(centre) {
    const [first = 0, second = Infinity] = this.#centres.map((last) => distance(centre, last));
    return { gap: Math.min(first, second), slot: second < first ? 1 : 0 };
  }

  /** @param {{centre: number[]}[]} hands In the order of the slots. */
  #movement(hands) {
    return this.#centres.reduce((sum, last, slot) => sum + distance(hands[slot].centre, last), 0);
  }
}

/**
 * Order stable slots as left, then right.
 * @param {Slots[]} frames
 */
export function orderLeftRight(frames) {
  const [left, right] = [0, 1].map((slot) =>
    frames.reduce((sum, frame) => sum + (frame[slot] ? handedness(frame[slot]) : 0), 0),
  );
  return right >= left ? frames : frames.map((frame) => frame.toReversed());
}

/**
 * Return a score that is positive for a right hand, as a viewer sees it.
 * @param {Hand} hand
 */
function handedness(hand) {
  const palm = Math.max(palmSize(hand), 1e-6);
  const points = hand.map((point) => point.map((value, axis) => (value - hand[0][axis]) / palm));
  const [index, little] = [points[5], points[17]];
  const tips = [0, 1, 2].map((axis) => mean(TIPS.map((tip) => points[tip][axis])));
  const curl = tips.reduce((sum, tip, axis) => {
    const [a, b] = [(axis + 1) % 3, (axis + 2) % 3];
    return sum + tip * (index[a] * little[b] - index[b] * little[a]);
  }, 0);
  return curl + LEAN_WEIGHT * (index[0] - little[0] + tips[0]);
}
