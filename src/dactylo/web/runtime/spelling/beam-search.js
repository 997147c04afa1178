// CTC prefix beam search, after spelling/decoding/beam_search.py, which explains its constants.

/** @import { Hypothesis } from "./decoded.js" */
/** @import { LanguagePrior } from "./prior.js" */
/** @typedef {{char: string, step: number, probability: number}} Spike A character at its peak. */
/**
 * @typedef {object} Context All that the prior's bonuses depend on.
 * @property {string} previous The last finished word.
 * @property {string} word The word that is under way.
 * @property {number} paid The bonus that this has had so far.
 *
 * @typedef {object} Prefix A hypothesis. A weight is a probability times the bonuses.
 * @property {Spike[]} spikes
 * @property {Context} context
 * @property {number} afterBlank The weight of the paths that end in a blank.
 * @property {number} afterChar The weight of the paths that end in the last character.
 *
 * @typedef {object} Beam
 * @property {Map<string, Prefix>} prefixes By their texts, the best first.
 * @property {number} logKept The log of the probability that pruning has left in the beam.
 * @property {boolean} isQuiet Whether the last step had no character.
 */

export const BLANK = 0;

const BEAM_WIDTH = 6;
const BEAM_WIDTH_WITH_PRIOR = 12;
const TOP_K = 8;
const MIN_PROBABILITY = 2e-3;
const MIN_SHARE = 7e-4;
const INSERTION_PENALTY = Math.exp(-1);
const CLEAR_PROBABILITY = 0.98;
const REUSE_TOLERANCE = 0.02;
const WORD_TEMPERATURE = 2;
const WORD_CHARACTER_FACTOR = 0.5;
const WORD_BEAM_WIDTH = 24;

/** @param {Prefix} prefix */
const weightOf = (prefix) => prefix.afterBlank + prefix.afterChar;
/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);
/** @param {string} text */
export const tidied = (text) => text.trim().replace(/ +/g, " ");

/** A search that remembers its beam at each step, so that a live phrase is not redone whole. */
export class BeamSearch {
  #alphabet;
  #prior;
  #width;
  #alternatives;
  /** @type {number[][]} */
  #searched = [];
  /** @type {Beam[]} */
  #beams;
  /** @type {Map<string, string[]>} */
  #readings = new Map();

  /**
   * @param {string[]} alphabet Class `i + 1` is `alphabet[i]`.
   * @param {LanguagePrior | null} prior
   * @param {number} minWidth
   * @param {string} previous The word before the first.
   */
  constructor(alphabet, prior, minWidth, previous = "") {
    this.#alphabet = alphabet;
    this.#prior = prior;
    this.#width = Math.max(prior ? BEAM_WIDTH_WITH_PRIOR : BEAM_WIDTH, minWidth);
    this.#alternatives = Math.max(BEAM_WIDTH, minWidth);
    const context = { previous, word: "", paid: 0 };
    const prefixes = new Map([["", { spikes: [], context, afterBlank: 1, afterChar: 0 }]]);
    this.#beams = [{ prefixes, logKept: 0, isQuiet: true }];
  }

  /**
   * Find the likeliest texts, and the characters of the best, from the first step that has changed.
   * @param {number[][]} probs `[steps][classes]`
   * @returns {{spikes: Spike[], hypotheses: Hypothesis[]}}
   */
  search(probs) {
    const isSame = (/** @type {number} */ step) =>
      probs[step]?.every((p, at) => Math.abs(p - this.#searched[step]?.[at]) <= REUSE_TOLERANCE);
    let first = 0;
    while (isSame(first)) first++;
    this.#searched = [...this.#searched.slice(0, first), ...probs.slice(first)];
    this.#beams.length = first + 1;
    for (let step = first; step < probs.length; step++) {
      this.#beams.push(this.#advance(this.#beams[step], probs[step], step));
    }

    const { prefixes, logKept } = this.#beams[probs.length];
    const ranked = [...prefixes]
      .map(([text, each]) => {
        const weight = weightOf(each) * this.#transition(each.context, "").factor;
        return { text, spikes: each.spikes, weight };
      })
      .sort((a, b) => b.weight - a.weight);
    const total = sum(ranked.map(({ weight }) => weight));
    const hypotheses = ranked.map(({ text, weight }) => ({
      text,
      logProbability: logKept + Math.log(weight / total),
    }));
    return { spikes: ranked[0].spikes, hypotheses };
  }

  /**
   * List each word's readings, itself first, by its place in the last search's `spikes`.
   * @param {Spike[]} spikes
   * @param {boolean} onlyKnown A word is searched once, and with this not at all.
   * @returns {[at: number, texts: string[]][]}
   */
  readings(spikes, onlyKnown) {
    const bounds = [-1, ...spikes.map(({ step }) => step), this.#searched.length];
    const chars = spikes.map(({ char }) => char);
    let previous = "";
    return chars.flatMap((char, at) => {
      if (char === " " || (at && chars[at - 1] !== " ")) return [];
      const end = [...chars, " "].indexOf(" ", at);
      const word = chars.slice(at, end).join("");
      const key = `${at} ${word}`;
      if (!this.#readings.has(key) && !onlyKnown) {
        const steps = this.#searched.slice(bounds[at] + 1, bounds[end + 1]);
        this.#readings.set(key, [...new Set([word, ...this.#searchWord(steps, previous)])]);
      }
      previous = word;
      return [[at, this.#readings.get(key) ?? []]];
    });
  }

  /**
   * @param {number[][]} steps
   * @param {string} previous
   */
  #searchWord(steps, previous) {
    const probs = steps.map((step) => {
      const row = step.map((probability) => probability ** (1 / WORD_TEMPERATURE));
      row[BLANK] /= WORD_CHARACTER_FACTOR;
      const total = sum(row);
      return row.map((weight) => weight / total);
    });
    const search = new BeamSearch(this.#alphabet, this.#prior, WORD_BEAM_WIDTH, previous);
    const texts = search.search(probs).hypotheses.map(({ text }) => tidied(text));
    return texts.filter(Boolean);
  }

  /**
   * Extend every prefix by one step, and prune.
   * @param {Beam} beam
   * @param {number[]} probs
   * @param {number} step
   * @returns {Beam}
   */
  #advance(beam, probs, step) {
    let spikes = this.#alphabet
      .map((char, index) => ({ char, step, probability: probs[index + 1] }))
      .filter(({ probability }) => probability >= MIN_PROBABILITY)
      .sort((a, b) => b.probability - a.probability)
      .slice(0, this.#prior ? undefined : TOP_K);
    if (beam.isQuiet && !spikes.length) return beam; // a second blank would scale all alike
    let [logKept, blank, least] = [beam.logKept, probs[BLANK], 0];
    if (this.#prior && spikes.length) {
      least = MIN_SHARE * Math.max(blank, spikes[0].probability);
      if (spikes[0].probability >= CLEAR_PROBABILITY) {
        [blank, spikes] = [0, spikes.slice(0, 1)];
        logKept += Math.log(spikes[0].probability);
      }
    }
    const ranked = [...this.#extend(beam.prefixes, blank, spikes, least)];
    ranked.sort(([, a], [, b]) => weightOf(b) - weightOf(a));
    const [prefixes, endings] = [new Map(), new Set()];
    for (const [text, prefix] of ranked) {
      if (prefixes.size === this.#width || !weightOf(prefix)) break;
      // Texts that end alike keep their order for good, so the worse are only alternatives.
      const ending = `${prefix.context.previous} ${prefix.context.word}`;
      if (prefixes.size < this.#alternatives || !endings.has(ending)) prefixes.set(text, prefix);
      endings.add(ending);
    }
    const total = sum(ranked.map(([, prefix]) => weightOf(prefix)));
    logKept += Math.log(sum([...prefixes.values()].map(weightOf)) / total);
    return { prefixes, logKept, isQuiet: !spikes.length };
  }

  /**
   * Add one step to the paths, but start no new text whose weight would be under `least`.
   * @param {Map<string, Prefix>} prefixes
   * @param {number} blank
   * @param {Spike[]} spikes
   * @param {number} least
   */
  #extend(prefixes, blank, spikes, least) {
    const [best] = prefixes.values();
    const scale = weightOf(best); // so that long inputs cannot underflow
    /** @type {Map<string, Prefix>} */
    const extended = new Map();
    for (const [text, old] of prefixes) {
      extended.set(text, { ...old, afterBlank: (weightOf(old) / scale) * blank, afterChar: 0 });
    }
    for (const [text, old] of prefixes) {
      for (const spike of spikes) {
        const weight = spike.probability / scale;
        const repeats = text.endsWith(spike.char); // CTC merges one, unless a blank came between
        if (repeats)
          addPaths(/** @type {Prefix} */ (extended.get(text)), spike, old.afterChar * weight);
        const extendable = repeats ? old.afterBlank : weightOf(old);
        if (extendable * weight < least && spike !== spikes[0]) continue;
        const { context, factor } = this.#transition(old.context, spike.char);
        const longer = extended.get(text + spike.char) ?? {
          spikes: [...old.spikes, spike],
          context,
          afterBlank: 0,
          afterChar: 0,
        };
        extended.set(text + spike.char, longer);
        addPaths(longer, spike, extendable * weight * factor);
      }
    }
    return extended;
  }

  /**
   * Return the context after a character, or after "" for the end, and the step's factor.
   * @param {Context} context
   * @param {string} char
   */
  #transition({ previous, word, paid }, char) {
    const isFinished = char === "" || char === " ";
    const longer = isFinished ? word : word + char;
    const bonus = this.#prior?.bonus(longer, isFinished, previous) ?? 0;
    return {
      context: isFinished
        ? { previous: word || previous, word: "", paid: 0 }
        : { previous, word: longer, paid: bonus },
      factor: Math.exp(bonus - paid) * (char ? INSERTION_PENALTY : 1),
    };
  }
}

/**
 * Add paths that end in the prefix's last character. If they dominate, they set its step.
 * @param {Prefix} prefix
 * @param {Spike} spike
 * @param {number} weight
 */
function addPaths(prefix, spike, weight) {
  const last = prefix.spikes[prefix.spikes.length - 1];
  if (weight > weightOf(prefix) && spike.probability > last.probability) {
    prefix.spikes = prefix.spikes.with(-1, spike);
  }
  prefix.afterChar += weight;
}
