// The user's text, its cursor and its history. The text lives in the tab, so it outlasts a
// connection and a reload.

import { Stored } from "./storage.js";

/** @import { Alternative, Character, Word } from "../dactylo.js" */
/**
 * @typedef {object} Letter One UTF-16 unit, as a text field counts them.
 * @property {string} char
 * @property {number} [confidence] A typed letter has none.
 * @property {boolean} [endsPhrase]
 * @property {string[]} [readings] Of the spelled word that ends here, as it was read first.
 */
/** @typedef {{letters: Letter[], start: number, end: number}} Snapshot */
/** @typedef {{start: number, end: number, shown: string, others: string[]}} Choice */
/** @typedef {{settled: Letter[], tail: Letter[], after?: Letter[], past?: Snapshot[]}} Saved */

const MAX_UNDO = 200;
const SPACE = { char: " " };

/** @param {{char: string}[]} letters */
export const textOf = (letters) => letters.map(({ char }) => char).join("");
/** @type {(text: string) => Letter[]} */
const lettersOf = (text) => text.split("").map((char) => ({ char }));
/** @param {Letter | undefined} letter */
const isInWord = (letter) => /[\p{L}\p{M}\p{N}]/u.test(letter?.char ?? "");
/** What no word goes on from: punctuation that closes, and emoji. */
const CLOSED = /([.,!?;:…\p{Pe}”]|\S"|\p{Extended_Pictographic}|\p{Emoji_Modifier}|\uFE0F)$/u;
const MIN_TYPED_WORD = 3; // letters. Fewer are a capital, or mend a spelled word.

/**
 * Give each word's readings to its last letter. Where the last word has none, as while it is being
 * spelled or with a list of entries, the likeliest endings of the text stand in.
 * @param {Character[]} characters
 * @param {{words: Word[], alternatives?: Alternative[]}} result
 * @returns {Letter[]}
 */
export function withReadings(characters, { words, alternatives = [] }) {
  const byEnd = new Map(words.map(({ end, readings }) => [end, readings]));
  return characters.map((character, at) => {
    if ((characters[at + 1]?.char ?? " ") !== " ") return character;
    const endings = characters[at + 1] ? undefined : alternatives.map(({ text }) => text);
    const readings = byEnd.get(character.end);
    return { ...character, readings: readings?.length ? readings : endings };
  });
}

export class SpelledText {
  /** @type {Letter[]} The letters before the cursor, but for the tail. */
  settled = [];
  /** @type {Letter[]} The letters after `settled`, which the stream may still change. */
  tail = [];
  /** @type {Letter[]} The tail replaces these, but they are back if it comes to nothing. */
  #selected = [];
  /** @type {Letter[]} */
  #after = [];
  /** Whether the stream's next letter starts a new word. */
  #startsWord = true;
  /** @type {Snapshot[]} */
  #past = [];
  /** @type {Snapshot[]} */
  #future = [];
  /** What the last step of the history was. More of the same joins that step. */
  #step = "";
  #stored = new Stored("text", "tab", /** @type {Saved} */ ({ settled: [], tail: [] }));

  constructor() {
    const { settled, tail, after = [], past = [] } = this.#stored.get();
    this.#past = past;
    const cursor = settled.length + tail.length;
    this.#restore({ letters: settled.concat(tail, after), start: cursor, end: cursor });
  }

  /** The letters after the tail, from the selection on. */
  get rest() {
    if (!this.tail.length) return this.#selected.concat(this.#after);
    // A double click may select the space after its word too.
    const isApart = this.#startsWord || this.#selected.at(-1)?.char === " ";
    return isApart && isInWord(this.#after[0]) ? [SPACE, ...this.#after] : this.#after;
  }

  get letters() {
    return this.settled.concat(this.tail, this.rest);
  }

  /** @returns {[start: number, end: number]} */
  get selection() {
    const start = this.settled.length + this.tail.length;
    return [start, start + (this.tail.length ? 0 : this.#selected.length)];
  }

  toString() {
    return textOf(this.letters);
  }

  /** Whether the cursor is in text after the end of the last phrase. */
  get hasOpenPhrase() {
    const fromCursor = this.letters.slice(this.settled.length - 1);
    return this.settled.length > 0 && !fromCursor.some(({ endsPhrase }) => endsPhrase);
  }

  get canUndo() {
    return this.#past.length > 0 || this.tail.length > 0;
  }

  /** The other readings of the spelled word at the cursor, unless it has been changed since. */
  get choice() {
    const [letters, [from, to]] = [this.letters, this.selection];
    const last = letters.findIndex(({ readings }, at) => readings && at + 1 >= to);
    const [first = "", ...others] = letters[last]?.readings ?? [];
    const [start, end] = [last + 1 - first.length, last + 1];
    const shown = textOf(letters.slice(start, end));
    if (!first || start > from || shown.toLowerCase() !== first.toLowerCase()) return null;
    return { start, end, shown, others };
  }

  save() {
    const past = this.#past.slice(-1); // enough to take back an Esc
    this.#stored.set({ settled: this.settled, tail: this.tail, after: this.rest, past });
  }

  /**
   * Take the stream's newly settled letters, and its tail.
   * @param {Letter[]} settled
   * @param {Letter[]} tail
   */
  update(settled, tail) {
    this.tail = this.#fitted(settled);
    this.keepTail();
    this.tail = this.#fitted(tail);
  }

  /** Settle the tail as it stands. */
  keepTail() {
    if (!this.tail.length) return;
    const [rest, tail] = [this.rest, this.tail.splice(0)];
    this.#remember("spelling");
    [this.settled, this.#selected, this.#after] = [this.settled.concat(tail), [], rest];
    this.#startsWord = false;
  }

  /** End the phrase at the cursor, and return its text. It is empty if that had ended already. */
  endPhrase() {
    const last = this.settled.at(-1);
    if (!last || last.endsPhrase) return "";
    const phrase = this.phrase;
    if (this.hasOpenPhrase) this.settled = this.settled.with(-1, { ...last, endsPhrase: true });
    // A typed capital waits for the rest of its word, however long that takes.
    this.#startsWord ||= "confidence" in last && !isInWord(this.#after[0]);
    this.#step = "";
    return phrase;
  }

  /** The whole phrase that the cursor is in, or at the end of. */
  get phrase() {
    const [letters, last] = [this.letters, this.settled.length - 1];
    const start = letters.findLastIndex(({ endsPhrase }, at) => endsPhrase && at < last) + 1;
    const end = letters.findIndex(({ endsPhrase }, at) => endsPhrase && at >= last) + 1;
    return textOf(letters.slice(start, end || last + 1)).trim();
  }

  /**
   * Move the cursor. What is spelled there is a word of its own, unless it mends one.
   * @param {number} start
   * @param {number} end
   */
  select(start, end) {
    this.#restore({ letters: this.letters, start, end });
    this.#step = "";
  }

  /**
   * Take the field's text after the user has edited it. The cursor follows what was put in.
   * @param {string} text
   * @param {number} cursor
   */
  retype(text, cursor) {
    const old = String(this);
    if (text === old) return this.select(cursor, cursor); // a selection was typed over with itself
    let [start, kept] = [0, 0];
    const most = Math.min(old.length, text.length);
    while (kept < Math.min(most, text.length - cursor) && old.at(-1 - kept) === text.at(-1 - kept))
      kept++;
    while (start < most - kept && old[start] === text[start]) start++;
    this.replace(start, old.length - kept, text.slice(start, text.length - kept));
  }

  /**
   * Make an edit. The next spelled letter goes on with the phrase, and with a word that is open.
   * @param {number} start
   * @param {number} end
   * @param {string} text
   */
  replace(start, end, text) {
    if (start === end && !text) return;
    const letters = this.letters;
    this.#remember(start === end && /^\S$/.test(text) ? "typing" : "");
    this.settled = letters.slice(0, start).concat(lettersOf(text));
    [this.#selected, this.#after] = [[], letters.slice(end)];
    const last = this.settled.at(-1);
    if (last) this.settled = this.settled.with(-1, { ...last, endsPhrase: false });
    const ending = this.settled.slice(-MIN_TYPED_WORD);
    const typed = ending.filter((letter) => isInWord(letter) && !("confidence" in letter));
    const endsTypedWord = text && typed.length === MIN_TYPED_WORD && !isInWord(this.#after[0]);
    this.#startsWord = endsTypedWord || CLOSED.test(textOf(ending)) || /\s$/.test(text);
  }

  /** Delete the selection, or else the character before the cursor. */
  deleteBackward() {
    const [start, end] = this.selection;
    const last = [...textOf(this.settled.slice(-2))].at(-1) ?? "";
    this.replace(start < end ? start : start - last.length, end, "");
  }

  /**
   * Put another reading in a word's place. It keeps the word's capital.
   * @param {Choice} choice
   * @param {string} reading
   */
  choose({ start, end, shown }, reading) {
    const { readings = [], endsPhrase } = this.letters[end - 1];
    const isCapital = shown[0] !== readings[0][0];
    this.replace(start, end, isCapital ? reading.replace(/./u, (c) => c.toUpperCase()) : reading);
    const { char } = this.settled[this.settled.length - 1];
    const reordered = [...new Set([reading, ...readings])];
    this.settled = this.settled.with(-1, { char, endsPhrase, readings: reordered });
    this.#startsWord = true;
  }

  undo() {
    this.#travel(this.#past, this.#future);
  }

  redo() {
    this.#travel(this.#future, this.#past);
  }

  /** @returns {Snapshot} */
  get #snapshot() {
    const [start, end] = this.selection;
    return { letters: this.letters, start, end };
  }

  /** @param {Snapshot} snapshot */
  #restore({ letters, start, end }) {
    this.settled = letters.slice(0, start);
    [this.#selected, this.#after] = [letters.slice(start, end), letters.slice(end)];
    this.#startsWord = start === end && !(isInWord(letters[start - 1]) && isInWord(letters[end]));
  }

  /** @param {"spelling" | "typing" | ""} step */
  #remember(step) {
    if (!step || step !== this.#step) this.#past = [...this.#past, this.#snapshot].slice(-MAX_UNDO);
    [this.#step, this.#future] = [step, []];
  }

  /**
   * @param {Snapshot[]} from
   * @param {Snapshot[]} to
   */
  #travel(from, to) {
    const snapshot = from.pop();
    if (!snapshot) return;
    to.push(this.#snapshot);
    this.#restore(snapshot);
    this.#step = "";
  }

  /**
   * Start the stream's letters with one space if they begin a word, and else with none.
   * @param {Letter[]} letters
   */
  #fitted(letters) {
    const hasSpace = letters[0]?.char === " ";
    const word = letters
      .slice(hasSpace ? 1 : 0)
      .flatMap(({ char, confidence, readings }) =>
        lettersOf(char).map((unit) => ({ ...unit, confidence, readings })),
      );
    const last = this.settled.at(-1);
    const isApart = word.length && (hasSpace || this.#startsWord) && /\S/.test(last?.char ?? "");
    return isApart ? [SPACE, ...word] : word;
  }
}
