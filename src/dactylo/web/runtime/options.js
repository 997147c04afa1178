// Checks callers' options, so that a mistyped or unsupported one is never ignored in silence.

/** @import { DecodingOptions } from "../dactylo.js" */
/** @import { SpellingEntry } from "./site.js" */
/** @typedef {{language: string | null, characters: string, alternatives: number}} Decoding */

const MAX_ALTERNATIVES = 20;

/**
 * @param {object} options
 * @param {string[]} known
 */
export function checkOptions(options, known) {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown) throw new TypeError(`There is no option ${unknown}. Use: ${known.join(", ")}.`);
}

/**
 * @param {string} name
 * @param {unknown} value
 * @param {number} low
 * @param {number} high
 */
export function checkRange(name, value, low, high) {
  if (typeof value !== "number" || !(low <= value && value <= high)) {
    throw new RangeError(`${name} is ${value}. It must be a number from ${low} to ${high}.`);
  }
}

/**
 * Check how to read fingerspelling, and fill in the model's defaults.
 * @param {SpellingEntry} model
 * @param {DecodingOptions} options
 * @param {string[]} others The names of other options that may be given.
 * @returns {Decoding}
 */
export function checkDecoding(model, options, others = []) {
  checkOptions(options, ["language", "characters", "alternatives", ...others]);
  const { language = model.language ?? "none", characters = "all", alternatives = 0 } = options;
  checkRange("alternatives", alternatives, 0, MAX_ALTERNATIVES);
  const languages = [...Object.keys(model.priors), "none"];
  if (!languages.includes(language)) {
    throw new RangeError(`This model has no language ${language}. Use: ${languages.join(", ")}.`);
  }
  if (!model.characters.includes(characters)) {
    const choices = model.characters.join(", ");
    throw new RangeError(`characters is ${characters}. This model reads: ${choices}.`);
  }
  return { language: language === "none" ? null : language, characters, alternatives };
}
