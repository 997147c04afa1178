// Decodes a CTC model in a sliding window, after spelling/models/ctc/decoder.py.

import { BLANK, beamSearch } from "./beam-search.js";
import { collapseSpaces, concatenate, NOTHING } from "./decoded.js";
import { MAX_WINDOW_FRAMES } from "./decoder.js";
import { FPS } from "./hands.js";
import { addTimes, FRAMES_PER_STEP } from "./timing.js";

/** @import { Family, Phrase, Settings } from "./decoder.js" */
/** @import { Slots } from "./hands.js" */
/** @import { Step } from "./timing.js" */

const CONTEXT_FRAMES = 6 * FPS; // at each end of a window, whose outputs come from its neighbour
const REFRESHED_STEPS = (4 * FPS) / FRAMES_PER_STEP; // that an approximate tail recomputes
const MAX_UNSETTLED_STEPS = (2 * MAX_WINDOW_FRAMES) / FRAMES_PER_STEP;

/** @param {number[] | Float32Array} values */
const argmax = (values) => values.indexOf(Math.max(...values));

/** @type {Family} */
export const ctc = {
  stableSlots: true,
  startPhrase: (settings, firstFrame) => new SlidingWindowPhrase(settings, firstFrame),
  async read(settings, frames) {
    const phrase = new SlidingWindowPhrase(settings, 0);
    let whole = NOTHING;
    for (const frame of frames) {
      const settled = await phrase.push(frame);
      if (settled !== NOTHING) whole = concatenate(whole, settled);
    }
    whole = concatenate(whole, await phrase.tail());
    return { ...whole, characters: collapseSpaces(whole.characters) };
  },
};

/**
 * One phrase, in overlapping windows once it outgrows one. It settles word by word.
 * @implements {Phrase}
 */
class SlidingWindowPhrase {
  #settings;
  #spaceClass;
  /** @type {Slots[]} */
  #window = [];
  #contextSteps = 0; // at the window's start, whose outputs the last window gave
  /** @type {Step[]} The window's outputs, as `tail` last computed them. */
  #windowSteps = [];
  /** @type {Step[]} Final outputs that are not yet decoded. */
  #unsettled = [];
  #start; // the first frame that is not settled
  #end;

  /**
   * @param {Settings} settings
   * @param {number} firstFrame
   */
  constructor(settings, firstFrame) {
    this.#settings = settings;
    this.#spaceClass = settings.alphabet.indexOf(" ") + 1; // the blank, if there is no space
    this.#start = firstFrame;
    this.#end = firstFrame;
  }

  /** @param {Slots} frame */
  async push(frame) {
    this.#window.push(frame);
    this.#end++;
    if (this.#window.length <= MAX_WINDOW_FRAMES) return NOTHING;
    const steps = await this.#run(this.#window.slice(0, MAX_WINDOW_FRAMES));
    const until = (MAX_WINDOW_FRAMES - CONTEXT_FRAMES) / FRAMES_PER_STEP;
    this.#unsettled.push(...steps.slice(this.#contextSteps, until));
    this.#window = this.#window.slice(MAX_WINDOW_FRAMES - 2 * CONTEXT_FRAMES);
    this.#contextSteps = CONTEXT_FRAMES / FRAMES_PER_STEP;
    this.#windowSteps = [];
    const settled = this.#unsettled.splice(0, this.#wordBoundary());
    const decoded = this.#decode(settled);
    this.#start += settled.length * FRAMES_PER_STEP;
    return decoded;
  }

  async tail(approximate = false) {
    const reused = approximate ? this.#windowSteps.length - REFRESHED_STEPS : 0;
    if (reused > REFRESHED_STEPS) {
      const recent = await this.#run(
        this.#window.slice((reused - REFRESHED_STEPS) * FRAMES_PER_STEP),
      );
      this.#windowSteps = [...this.#windowSteps.slice(0, reused), ...recent.slice(REFRESHED_STEPS)];
    } else {
      this.#windowSteps = await this.#run(this.#window);
    }
    return this.#decode([...this.#unsettled, ...this.#windowSteps.slice(this.#contextSteps)]);
  }

  /**
   * @param {Slots[]} frames
   * @returns {Promise<Step[]>}
   */
  async #run(frames) {
    const [logProbs, shown] = /** @type {Float32Array[]} */ (await this.#settings.network(frames));
    const classes = this.#settings.alphabet.length + 1;
    const steps = Array.from({ length: logProbs.length / classes }, (_, step) => ({
      logProbs: logProbs.subarray(step * classes, (step + 1) * classes),
      shown: shown.subarray(step * classes, (step + 1) * classes),
    }));
    // A window without a hand has no letters, whatever the network makes of it.
    if (!frames.some((frame) => frame.some(Boolean))) {
      for (const step of steps) step.logProbs.fill(-Infinity)[this.#spaceClass] = 0;
    }
    return steps;
  }

  /** Count the steps that can be decoded without splitting a word or, at worst, a letter. */
  #wordBoundary() {
    const steps = this.#unsettled;
    const space = steps.findLastIndex(({ logProbs }) => argmax(logProbs) === this.#spaceClass);
    if (this.#spaceClass !== BLANK && space >= 0) return space + 1;
    if (steps.length < MAX_UNSETTLED_STEPS) return 0;
    const half = Math.floor(steps.length / 2);
    return half + argmax(steps.slice(half).map((step) => step.logProbs[BLANK] + step.shown[BLANK]));
  }

  /** @param {Step[]} steps Those from the first unsettled frame on. */
  #decode(steps) {
    const { alphabet, prior, alternatives } = this.#settings;
    const logProbs = steps.map((step) => step.logProbs);
    // One more, as the empty text may be among them.
    const { spikes, hypotheses } = beamSearch(logProbs, alphabet, prior, alternatives + 1);
    const end = Math.min(this.#start + steps.length * FRAMES_PER_STEP, this.#end);
    return { characters: addTimes(spikes, steps, alphabet, this.#start, end), hypotheses };
  }
}
