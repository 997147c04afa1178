// From a network's outputs to calibrated scores and labels, after text/decide.py.

import { checkRange } from "../options.js";

/**
 * @typedef {object} Rule The part of dactylo.json that chooses labels.
 * @property {string[]} labels
 * @property {string | null} [multi_label]
 * @property {string | null} [positive]
 * @property {Record<string, number>} [thresholds]
 * @property {number} [scale]
 * @property {Record<string, number>} [shifts]
 * @property {number[]} [familiarity_quantiles]
 */

const DEFAULT_THRESHOLD = 0.5;

/**
 * A label may be any text, such as "constructor".
 * @param {Record<string, number> | undefined} table
 * @param {string} label
 */
const lookUp = (table, label) => (table && Object.hasOwn(table, label) ? table[label] : undefined);

/** @param {number[]} values */
export function softmax(values) {
  const most = Math.max(...values);
  const powers = values.map((value) => Math.exp(value - most));
  const total = powers.reduce((sum, power) => sum + power);
  return powers.map((power) => power / total);
}

/**
 * Return probabilities: a softmax, or multi-label sigmoids.
 * @param {Rule} rule
 * @param {number[]} logits
 */
export function calibrate({ labels, multi_label, scale = 1, shifts }, logits) {
  const calibrated = labels.map((label, at) => scale * logits[at] + (lookUp(shifts, label) ?? 0));
  return multi_label ? calibrated.map((logit) => 1 / (1 + Math.exp(-logit))) : softmax(calibrated);
}

/**
 * Return the percentile of a text's typicality among held-out rows, if the model stores them.
 * @param {Rule} rule
 * @param {number | undefined} similarity
 * @param {number[]} scores
 */
export function familiarityOf({ multi_label, familiarity_quantiles }, similarity, scores) {
  if (similarity === undefined || !familiarity_quantiles?.length) return undefined;
  const typicality = multi_label ? similarity : similarity * Math.cbrt(Math.max(...scores));
  const knots = [-1, ...familiarity_quantiles, 1];
  const above = knots.findIndex((knot) => knot > typicality);
  if (above <= 0) return above ? 1 : 0;
  const share = (typicality - knots[above - 1]) / (knots[above] - knots[above - 1]);
  return (above - 1 + share) / (knots.length - 1);
}

/**
 * Return the score from which each label is given. A binary task may have one for only one label.
 * @param {Rule} rule
 * @param {import("../../dactylo.js").ClassifyOptions["threshold"]} threshold Replaces stored ones.
 */
export function limitsOf({ labels, multi_label, positive, thresholds }, threshold = {}) {
  const isTable = Object.prototype.toString.call(threshold) === "[object Object]";
  /** @type {Map<string, number>} */
  const given = new Map(Object.entries(Object(isTable ? threshold : { "": threshold })));
  for (const [label, value] of given) {
    checkRange("threshold", value, 0, 1);
    if (label && !labels.includes(label)) {
      throw new RangeError(`threshold names ${label}. The labels are: ${labels.join(", ")}.`);
    }
  }
  const rest = given.get("");
  given.delete("");
  if (positive && rest === undefined && given.size) return given;
  const fallback = positive || multi_label ? DEFAULT_THRESHOLD : 0;
  for (const label of positive ? [positive] : labels) {
    if (!given.has(label)) given.set(label, rest ?? lookUp(thresholds, label) ?? fallback);
  }
  return given;
}

/**
 * Choose a text's labels, the likeliest first, and say how sure that is.
 * @param {Rule} rule
 * @param {number[]} scores
 * @param {Map<string, number>} limits From `limitsOf`.
 */
export function decide({ labels, multi_label, positive }, scores, limits) {
  const ranked = labels.map((label, at) => ({ label, score: scores[at] }));
  ranked.sort((a, b) => b.score - a.score);
  const passes = (/** @type {typeof ranked[0]} */ { label, score }) =>
    score >= (limits.get(label) ?? 0);
  if (multi_label) {
    const sureness = ranked.map((each) => (passes(each) ? each.score : 1 - each.score));
    return { ranked, chosen: ranked.filter(passes), confidence: Math.min(...sureness) };
  }
  let candidates = ranked.slice(0, 1);
  if (positive) {
    const first = limits.has(positive) ? positive : [...limits.keys()][0];
    candidates = ranked[0].label === first ? ranked : [ranked[1], ranked[0]];
  }
  const chosen = candidates.filter(passes).slice(0, 1);
  return { ranked, chosen, confidence: (chosen[0] ?? ranked[0]).score };
}
