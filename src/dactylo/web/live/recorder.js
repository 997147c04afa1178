// Records one take, hands free: it waits for a hand, counts down, and knows when the take is over.

/** @import { Hands, Take } from "./backend.js" */
/**
 * @typedef {object} Step
 * @property {string} advice
 * @property {number} share How much of the step has passed.
 * @property {Take["frames"]} [frames] The take, once it is done.
 */

const SECONDS = {
  ready: 1.8, // from raising the hand until recording starts
  still: 1.2, // a take of a letter that is held
  moving: 2.5, // a take of j or z
  lowered: 1, // without a hand, until a word's take ends
  longest: 25, // a word's take that lasts longer is begun again
  gap: 2, // so is a take in which no hand is seen for longer
};

/** @param {number} value */
const round = (value) => Math.round(value * 1e4) / 1e4;

export class Recorder {
  #phrase;
  /** @type {number | null} When the hand came into view. */
  #since = null;
  #handSeen = -Infinity;
  /** @type {Take["frames"] | null} */
  #frames = null;

  /** @param {string} phrase */
  constructor(phrase) {
    this.#phrase = phrase;
  }

  get isRecording() {
    return this.#frames !== null;
  }

  /**
   * @param {Hands} hands
   * @param {number} time
   * @returns {Step}
   */
  push(hands, time) {
    if (time - this.#handSeen > SECONDS.gap) this.#restart();
    if (hands.length) this.#handSeen = time;
    if (this.#frames) return this.#record(this.#frames, hands, time);
    if (!hands.length) return this.#restart();
    this.#since ??= time;
    const share = (time - this.#since) / SECONDS.ready;
    if (share >= 1) this.#frames = [];
    return {
      advice: this.#phrase[1] ? "Get ready, with its first letter." : "Form the letter.",
      share,
    };
  }

  #restart() {
    [this.#since, this.#frames] = [null, null];
    return { advice: "Raise your hand.", share: 0 };
  }

  /**
   * @param {Take["frames"]} frames
   * @param {Hands} hands
   * @param {number} time
   */
  #record(frames, hands, time) {
    frames.push({
      time: round(time),
      hands: hands.map((hand) => hand.map((point) => point.map(round))),
    });
    const elapsed = time - frames[0].time;
    const moves = "jz".includes(this.#phrase);
    let share = elapsed / (moves ? SECONDS.moving : SECONDS.still);
    let advice = moves ? "trace it once" : "hold it";
    if (this.#phrase[1]) {
      if (elapsed > SECONDS.longest) return this.#restart();
      share = (time - this.#handSeen) / SECONDS.lowered;
      advice = "spell it, then lower your hand";
    }
    return { advice: `Recording: ${advice}.`, share, frames: share < 1 ? undefined : frames };
  }
}

/**
 * Return for how long a hand was in view, and at how many frames a second.
 * @param {Take["frames"]} frames
 */
export function timeInView(frames) {
  const steps = frames.flatMap(({ time, hands }, at) =>
    at && hands.length ? [time - frames[at - 1].time] : [],
  );
  const seconds = steps.reduce((sum, step) => sum + step, 0);
  return { seconds, fps: steps.length / seconds };
}
