// CTC prefix beam search, after spelling/decoding/beam_search.py, which explains its constants.

/** @import { Hypothesis } from "./decoded.js" */
/** @import { LanguagePrior } from "./prior.js" */
/** @typedef {{char: string, step: number, probability: number}} Spike A character at its peak. */
/**
 * @typedef {object} Prefix A hypothesis, with the summed probability of the paths that spell it.
 * @property {Spike[]} spikes
 * @property {number} bonus The prior's log-odds for the words that are finished.
 * @property {number} afterBlank The probability of the paths that end in a blank.
 * @property {number} afterChar The probability of the paths that end in the last character.
 */
/** @typedef {Map<string, Prefix>} Beams */

export const BLANK = 0;

const BEAM_WIDTH = 6;
const BEAM_WIDTH_WITH_PRIOR = 12;
const TOP_K = 8;
const MIN_PROBABILITY = 2e-3;
const INSERTION_PENALTY = Math.exp(-1);
const CLEAR_PROBABILITY = 0.98;

/** @param {Prefix} prefix */
const probabilityOf = (prefix) => prefix.afterBlank + prefix.afterChar;
/** @param {{score: number}[]} ranked */
const totalOf = (ranked) => ranked.reduce((sum, { score }) => sum + score, 0);
/**
 * @param {LanguagePrior | null} prior
 * @param {string} text
 * @param {boolean} finished
 */
const lastWordBonus = (prior, text, finished) =>
  prior?.bonus(text.slice(text.lastIndexOf(" ") + 1), finished) ?? 0;

/**
 * Find the likeliest texts, and the characters of the best one.
 * @param {Float32Array[]} logProbs `[steps][classes]`
 * @param {string[]} alphabet Class `i + 1` is `alphabet[i]`.
 * @param {LanguagePrior | null} prior
 * @param {number} minWidth
 * @returns {{spikes: Spike[], hypotheses: Hypothesis[]}}
 */
export function beamSearch(logProbs, alphabet, prior, minWidth) {
  const width = Math.max(prior ? BEAM_WIDTH_WITH_PRIOR : BEAM_WIDTH, minWidth);
  /** @type {Beams} */
  let beams = new Map([["", { spikes: [], bonus: 0, afterBlank: 1, afterChar: 0 }]]);
  let logKept = 0; // the log of the probability that pruning has left in the beam
  let wasQuiet = true;
  for (const [step, row] of logProbs.entries()) {
    const probs = row.map(Math.exp);
    const spikes = alphabet
      .map((char, index) => ({ char, step, probability: probs[index + 1] }))
      .filter(({ probability }) => probability >= MIN_PROBABILITY)
      .sort((a, b) => b.probability - a.probability)
      .slice(0, TOP_K);
    if (wasQuiet && !spikes.length) continue; // a second blank would scale every prefix alike
    wasQuiet = !spikes.length;
    if (prior && spikes[0]?.probability >= CLEAR_PROBABILITY) {
      const extended = advance(beams, 0, spikes.slice(0, 1), prior);
      beams = new Map([...extended].filter(([, prefix]) => prefix.afterChar));
      logKept += Math.log(spikes[0].probability);
    } else {
      beams = advance(beams, probs[BLANK], spikes, prior);
    }
    if (beams.size > width) {
      const ranked = rank(beams, prior, false);
      const kept = ranked.slice(0, width);
      beams = new Map(kept.map(({ text, prefix }) => [text, prefix]));
      logKept += logShare(totalOf(kept), totalOf(ranked));
    }
  }
  const ranked = rank(beams, prior, true);
  const hypotheses = ranked.map(({ text, score }) => ({
    text,
    logProbability: logKept + logShare(score, totalOf(ranked)),
  }));
  return { spikes: ranked[0].prefix.spikes, hypotheses };
}

/**
 * @param {number} part
 * @param {number} whole
 */
function logShare(part, whole) {
  return part ? Math.log(part / whole) : -Infinity;
}

/**
 * Sort the prefixes. Scores are relative, as the bonuses of a long text would overflow.
 * @param {Beams} beams
 * @param {LanguagePrior | null} prior
 * @param {boolean} finished
 */
function rank(beams, prior, finished) {
  const bonuses = [...beams].map(
    ([text, { bonus }]) => bonus + lastWordBonus(prior, text, finished),
  );
  const most = Math.max(...bonuses);
  return [...beams]
    .map(([text, prefix], index) => {
      return { text, prefix, score: probabilityOf(prefix) * Math.exp(bonuses[index] - most) };
    })
    .sort((a, b) => b.score - a.score);
}

/**
 * Extend every prefix by one step, and rescale them so that long inputs cannot underflow.
 * @param {Beams} beams
 * @param {number} blank
 * @param {Spike[]} spikes
 * @param {LanguagePrior | null} prior
 */
function advance(beams, blank, spikes, prior) {
  const scale = Math.max(...[...beams.values()].map(probabilityOf)) || 1;
  /** @type {Beams} */
  const extended = new Map();
  for (const [text, old] of beams) {
    extended.set(text, { ...old, afterBlank: (probabilityOf(old) / scale) * blank, afterChar: 0 });
  }
  for (const [text, old] of beams) {
    for (const spike of spikes) {
      const weight = spike.probability / scale;
      const repeats = text.endsWith(spike.char); // CTC merges a repeat, unless a blank came between
      if (repeats)
        addPaths(/** @type {Prefix} */ (extended.get(text)), spike, old.afterChar * weight);
      const longer = extended.get(text + spike.char) ?? {
        spikes: [...old.spikes, spike],
        bonus: old.bonus + (spike.char === " " ? lastWordBonus(prior, text, true) : 0),
        afterBlank: 0,
        afterChar: 0,
      };
      extended.set(text + spike.char, longer);
      const extendable = repeats ? old.afterBlank : probabilityOf(old);
      addPaths(longer, spike, extendable * weight * INSERTION_PENALTY);
    }
  }
  return extended;
}

/**
 * Add paths that end in the prefix's last character. If they dominate, they set its step.
 * @param {Prefix} prefix
 * @param {Spike} spike
 * @param {number} probability
 */
function addPaths(prefix, spike, probability) {
  const last = prefix.spikes[prefix.spikes.length - 1];
  if (probability > probabilityOf(prefix) && spike.probability > last.probability) {
    prefix.spikes = prefix.spikes.with(-1, spike);
  }
  prefix.afterChar += probability;
}
