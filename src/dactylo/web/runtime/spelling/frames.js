// Resamples hands to the 30 fps that models take, after spelling/data/clip.py and hand_slots.py.

import { FPS, PAUSE_FRAMES, SlotTracker } from "./hands.js";

/** @import { Hand, Slots } from "./hands.js" */
/** @typedef {{hands: Hand[], seconds: number}} Tracked A picture's hands, in any order. */

/**
 * Round as NumPy does: a half goes to the even neighbour.
 * @param {number} value
 */
function roundToEven(value) {
  return value % 1 === 0.5 ? 2 * Math.round(value / 2) : Math.round(value);
}

/**
 * Interpolate at a fractional frame number. A hand that one neighbour lacks is the nearer one's.
 * @param {Slots[]} frames
 * @param {number} position
 * @returns {Slots}
 */
function interpolate(frames, position) {
  const at = Math.min(Math.max(position, 0), frames.length - 1);
  const [index, weight] = [Math.floor(at), at % 1];
  return frames[index].map((before, slot) => {
    const after = frames[Math.min(index + 1, frames.length - 1)][slot];
    if (!before || !after) return frames[roundToEven(at)][slot];
    return before.map((point, n) =>
      point.map((v, axis) => v * (1 - weight) + after[n][axis] * weight),
    );
  });
}

/**
 * Resample a clip that was recorded at `fps`.
 * @param {Slots[]} frames
 * @param {number} fps
 */
export function atModelRate(frames, fps) {
  if (fps === FPS || !frames.length) return frames;
  const length = Math.max(1, roundToEven((frames.length * FPS) / fps));
  return Array.from({ length }, (_, index) => interpolate(frames, index * (fps / FPS)));
}

/** Turns pictures at any rising times into frames at 30 fps, with stable slots. */
export class LiveFrames {
  #slots = new SlotTracker();
  /** @type {{frame: Slots, seconds: number} | null} */
  #last = null;
  #origin = 0;
  #emitted = 0;

  /**
   * Return the frames that are due by a picture's time, and the length of a long pause before them.
   * @param {Tracked} picture
   */
  push({ hands, seconds }) {
    const frame = this.#slots.place(hands);
    let [last, skipped] = [this.#last, 0];
    // Never interpolate across a pause.
    if (!last || seconds - last.seconds > PAUSE_FRAMES / FPS) {
      if (last) skipped = Math.max(roundToEven((seconds - last.seconds) * FPS) - 1, PAUSE_FRAMES);
      last = { frame, seconds: seconds - 1 };
      [this.#origin, this.#emitted] = [seconds, 0];
    }
    const [from, to] = [last.seconds - this.#origin, seconds - this.#origin];
    const frames = [];
    for (; this.#emitted <= to * FPS + 1e-3; this.#emitted++) {
      frames.push(interpolate([last.frame, frame], (this.#emitted / FPS - from) / (to - from)));
    }
    this.#last = { frame, seconds };
    return { skipped, frames };
  }
}
