// Decodes a CTC model in a sliding window, after spelling/models/ctc/decoder.py.

import { BeamSearch, BLANK } from "./beam-search.js";
import { restricted } from "./characters.js";
import { collapseSpaces, concatenate, NOTHING } from "./decoded.js";
import { MAX_WINDOW_FRAMES } from "./decoder.js";
import { argmax, loosened } from "./fluency.js";
import { FPS } from "./hands.js";
import { addTimes, FRAMES_PER_STEP } from "./timing.js";

/** @import { Family, Phrase, Settings } from "./decoder.js" */
/** @import { Slots } from "./hands.js" */
/** @import { Step } from "./timing.js" */

const CONTEXT_FRAMES = 6 * FPS; // at each end of a window, whose outputs come from its neighbour
const REFRESHED_STEPS = (4 * FPS) / FRAMES_PER_STEP; // that an approximate tail recomputes
const LOWERED_STEPS = FPS / 3 / FRAMES_PER_STEP; // before a live tail's words get their readings
const MAX_UNSETTLED_STEPS = (2 * MAX_WINDOW_FRAMES) / FRAMES_PER_STEP;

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
  #search; // which approximate tails share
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
    this.#search = this.#newSearch();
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
    [this.#windowSteps, this.#search] = [[], this.#newSearch()];
    const settled = this.#unsettled.splice(0, this.#cut());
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
    const steps = [...this.#unsettled, ...this.#windowSteps.slice(this.#contextSteps)];
    return this.#decode(steps, approximate ? this.#search : undefined);
  }

  /**
   * @param {Slots[]} frames
   * @returns {Promise<Step[]>}
   */
  async #run(frames) {
    const { network, alphabet, characters } = this.#settings;
    const [logProbs, shown] = /** @type {Float32Array[]} */ (await network(frames));
    const classes = alphabet.length + 1;
    const seen = frames.map((frame) => frame.some(Boolean));
    const hasHand = seen.includes(true);
    return Array.from({ length: logProbs.length / classes }, (_, step) => {
      const row = (/** @type {Float32Array} */ values) =>
        Array.from(values.subarray(step * classes, (step + 1) * classes));
      // A window without a hand has no letters, whatever the network makes of it.
      const probs = hasHand ? row(logProbs).map(Math.exp) : this.#certainSpace();
      return {
        probs: restricted(probs, alphabet, characters),
        shown: restricted(row(shown), alphabet, characters),
        seen: seen.slice(step * FRAMES_PER_STEP, (step + 1) * FRAMES_PER_STEP).includes(true),
      };
    });
  }

  /** The probabilities of a step that is a space, or a blank in an alphabet that has none. */
  #certainSpace() {
    const { alphabet } = this.#settings;
    return Array(alphabet.length + 1)
      .fill(0)
      .with(alphabet.indexOf(" ") + 1, 1);
  }

  /** Count the steps that can be decoded without splitting a word or, at worst, a letter. */
  #cut() {
    const steps = this.#unsettled;
    const space = this.#find(steps).spikes.findLast(({ char }) => char === " ");
    // The prior may have found this space by the word after it, which is now cut off.
    if (space) steps[space.step].probs = this.#certainSpace();
    const count = space ? space.step + 1 : 0;
    if (steps.length - count < MAX_UNSETTLED_STEPS) return count;
    const half = Math.floor((count + steps.length) / 2);
    return half + argmax(steps.slice(half).map((step) => step.probs[BLANK] + step.shown[BLANK]));
  }

  #newSearch() {
    const { alphabet, prior, alternatives } = this.#settings;
    return new BeamSearch(alphabet, prior, alternatives + 1); // the empty text may be among them
  }

  /** @param {Step[]} steps */
  #find(steps, search = this.#newSearch()) {
    const { alphabet, prior } = this.#settings;
    return search.search(prior ? loosened(steps, alphabet) : steps.map(({ probs }) => probs));
  }

  /**
   * @param {Step[]} steps Those from the first unsettled frame on.
   * @param {BeamSearch} [reused] Quicker, but its result may differ a little.
   */
  #decode(steps, reused) {
    const [{ alphabet, alternatives }, search] = [this.#settings, reused ?? this.#newSearch()];
    const { spikes, hypotheses } = this.#find(steps, search);
    const end = Math.min(this.#start + steps.length * FRAMES_PER_STEP, this.#end);
    const characters = addTimes(spikes, steps, alphabet, this.#start, end);
    const isSpelling = Boolean(reused) && steps.slice(-LOWERED_STEPS).some(({ seen }) => seen);
    const found = alternatives ? search.readings(spikes, isSpelling) : [];
    const readings = found.map(([at, all]) => [characters[at].start, all.slice(0, alternatives)]);
    return { characters, hypotheses, readings: Object.fromEntries(readings) };
  }
}
