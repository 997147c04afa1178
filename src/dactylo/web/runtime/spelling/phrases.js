// Cuts a video or a camera's frames into phrases, and decodes each as it arrives, after
// spelling/decoding/phrases.py and spelling/streaming.py.

import {
  alternativesOf,
  collapseSpaces,
  concatenate,
  NOTHING,
  textOf,
  wordsOf,
} from "./decoded.js";
import { LiveFrames } from "./frames.js";
import { PAUSE_FRAMES } from "./hands.js";

/** @import { Character, LiveText } from "../../dactylo.js" */
/** @import { Decoded } from "./decoded.js" */
/** @import { Family, Phrase, Settings } from "./decoder.js" */

/** @type {Decoded} */
const SPACE = { characters: [], hypotheses: [{ text: " ", logProbability: 0 }] };

/** Starts a phrase when a hand appears, and ends it after two seconds without one. */
export class Reading {
  /** What has settled since the last `read`. */
  unread = NOTHING;
  #family;
  #settings;
  #liveFrames = new LiveFrames();
  #frames = 0;
  #framesWithoutHand = 0;
  /** @type {Phrase | null} */
  #phrase = null;
  #phraseText = "";
  /** @type {string[]} */
  #newPhrases = [];
  #settledText = "";
  #lastDecoded = NOTHING; // the latest settled stretch that has any text
  /** @type {Character | undefined} */
  #lastSettled;
  /** @type {Character[]} A space, held back until a letter follows it. */
  #pendingSpace = [];

  /**
   * @param {Family} family
   * @param {Settings} settings
   */
  constructor(family, settings) {
    this.#family = family;
    this.#settings = settings;
  }

  /** @param {import("./frames.js").Tracked[]} pictures */
  async push(pictures) {
    for (const picture of pictures) {
      const { skipped, frames } = this.#liveFrames.push(picture);
      for (let count = 0; count < Math.min(skipped, PAUSE_FRAMES); count++) {
        await this.#pushFrame([null, null]);
      }
      this.#frames += Math.max(skipped - PAUSE_FRAMES, 0);
      for (const frame of frames) await this.#pushFrame(frame);
    }
  }

  async endPhrase() {
    this.#settle((await this.#phrase?.tail()) ?? NOTHING);
    this.unread = concatenate(this.unread, SPACE);
    if (this.#phraseText) this.#newPhrases.push(this.#phraseText.trim());
    [this.#phrase, this.#phraseText, this.#pendingSpace] = [null, "", []];
  }

  /**
   * Return the text so far.
   * @returns {Promise<LiveText>}
   */
  async read() {
    const decoded = (await this.#phrase?.tail(true)) ?? NOTHING;
    const [settled, tail] = [this.unread.characters, this.#join(decoded.characters)];
    const words = [this.unread, { ...decoded, characters: tail }].flatMap(wordsOf);
    this.unread = NOTHING;
    this.#settledText += textOf(settled);
    return {
      text: this.#settledText + textOf(tail),
      settled: this.#settledText,
      tail: textOf(tail),
      new_characters: settled,
      tail_characters: tail,
      new_phrases: this.#newPhrases.splice(0),
      alternatives: this.#lastWordAlternatives(tail.length ? decoded : this.#lastDecoded),
      words,
    };
  }

  /** @param {import("./hands.js").Slots} frame */
  async #pushFrame(frame) {
    const hasHand = frame.some(Boolean);
    this.#framesWithoutHand = hasHand ? 0 : this.#framesWithoutHand + 1;
    if (hasHand) this.#phrase ??= this.#family.startPhrase(this.#settings, this.#frames);
    if (this.#phrase) this.#settle(await this.#phrase.push(frame));
    if (this.#framesWithoutHand === PAUSE_FRAMES) await this.endPhrase();
    this.#frames++;
  }

  /** @param {Decoded} decoded */
  #settle(decoded) {
    if (decoded === NOTHING) return; // as after most frames
    const characters = this.#join(decoded.characters);
    this.unread = concatenate(this.unread, { ...decoded, characters });
    if (characters.length) {
      this.#phraseText += textOf(characters);
      [this.#lastDecoded, this.#lastSettled, this.#pendingSpace] = [decoded, characters.at(-1), []];
    }
    const last = decoded.characters.at(-1);
    if (this.#phraseText && last?.char === " ") this.#pendingSpace[0] ??= last;
  }

  /**
   * Fit new characters to the settled text, with one space between words.
   * @param {Character[]} characters
   */
  #join(characters) {
    const last = this.#lastSettled;
    if (last && this.#phraseText) {
      return collapseSpaces([last, ...this.#pendingSpace, ...characters]).slice(1);
    }
    const added = collapseSpaces(characters);
    if (!last || !added.length) return added;
    return [{ char: " ", start: last.end, end: added[0].start, confidence: 1 }, ...added];
  }

  /**
   * List the readings that agree with the best one up to its last word.
   * @param {Decoded} latest
   */
  #lastWordAlternatives(latest) {
    const ranked = alternativesOf(latest);
    if (!ranked[0].text) return [];
    const head = ranked[0].text.slice(0, ranked[0].text.lastIndexOf(" ") + 1);
    return ranked
      .filter(({ text }) => text.startsWith(head) && text !== head)
      .map(({ text, confidence }) => ({ text: text.slice(head.length), confidence }))
      .slice(0, this.#settings.alternatives);
  }
}
