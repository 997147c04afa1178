// The types that the families' decoders share, after spelling/decoding/decoder.py.

import { FPS } from "./hands.js";

/** @import { Decoded } from "./decoded.js" */
/** @import { Slots } from "./hands.js" */
/** @typedef {(frames: Slots[]) => Promise<ArrayLike<number | bigint>[]>} Network Flat outputs. */
/**
 * @typedef {object} Settings
 * @property {Network} network
 * @property {string[]} alphabet
 * @property {import("./prior.js").LanguagePrior | null} prior
 * @property {string} characters Which to read: "letters", "digits" or "all".
 * @property {number} alternatives
 *
 * @typedef {object} Phrase Decodes one phrase while its frames are still arriving.
 * @property {(frame: Slots) => Promise<Decoded>} push Returns what later frames cannot change.
 * @property {(approximate?: boolean) => Promise<Decoded>} tail Decodes the rest, as if it ended.
 *
 * @typedef {object} Family
 * @property {(settings: Settings, frames: Slots[]) => Promise<Decoded>} read Decodes a whole clip.
 * @property {(settings: Settings, firstFrame: number) => Phrase} startPhrase
 * @property {boolean} stableSlots False if the network takes the left hand and then the right.
 */

/** The most frames that a network reads at once. */
export const MAX_WINDOW_FRAMES = 30 * FPS;
