// From a network's outputs to calibrated scores and labels, after text/decide.py and
// text/decide.py.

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
 * Choose a text's labels, the likeliest first, and say how sure that is.
 * @param {Rule} rule
 * @param {number[]} scores
 * @param {number} [threshold] Replaces the stored ones.
 */
export function decide({ labels, multi_label, positive, thresholds }, scores, threshold) {
  const ranked = labels.map((label, at) => ({ label, score: scores[at] }));
  ranked.sort((a, b) => b.score - a.score);
  const passes = (/** @type {typeof ranked[0]} */ { label, score }) =>
    score >= (threshold ?? lookUp(thresholds, label) ?? DEFAULT_THRESHOLD);
  if (multi_label) {
    const sureness = ranked.map((each) => (passes(each) ? each.score : 1 - each.score));
    return { ranked, chosen: ranked.filter(passes), confidence: Math.min(...sureness) };
  }
  let chosen = ranked.slice(0, 1).filter(({ score }) => score >= (threshold ?? 0));
  if (positive) {
    const isPositive = ranked.some((each) => each.label === positive && passes(each));
    chosen = ranked.filter(({ label }) => (label === positive) === isPositive);
  }
  return { ranked, chosen, confidence: (chosen[0] ?? ranked[0]).score };
}
