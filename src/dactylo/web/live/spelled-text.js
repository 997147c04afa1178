// The user's text and its edits. It lives in the tab, so it outlasts a connection and a reload.

import { Stored } from "./storage.js";

/** @typedef {{char: string, confidence: number, endsPhrase?: boolean}} Letter */
/** @typedef {{at: number, removed: Letter[], added: number}} Edit */
/** @typedef {{settled: Letter[], tail: Letter[], edits: Edit[]}} Saved */

const MAX_EDITS = 50;
const SPACE = { char: " ", confidence: 1 };

/** @param {Letter[]} letters */
const textOf = (letters) => letters.map(({ char }) => char).join("");

export class SpelledText {
  /** @type {Letter[]} */
  settled;
  /** @type {Letter[]} The letters after `settled`, which the stream may still change. */
  tail;
  /** Whether the stream's next letter starts a new word. */
  startsWord = true;
  /** @type {Edit[]} */
  #edits;
  #stored = new Stored("text", "tab", /** @type {Saved} */ ({ settled: [], tail: [], edits: [] }));

  constructor() {
    ({ settled: this.settled, tail: this.tail, edits: this.#edits } = this.#stored.get());
    this.keepTail();
    this.startsWord = true;
  }

  toString() {
    return textOf([...this.settled, ...this.tail]);
  }

  /** Whether there is text after the end of the last phrase. */
  get hasOpenPhrase() {
    return this.settled.length > 0 && !this.settled.at(-1)?.endsPhrase;
  }

  get canUndo() {
    return this.#edits.length > 0;
  }

  save() {
    this.#stored.set({ settled: this.settled, tail: this.tail, edits: this.#edits });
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
    if (this.tail.length) this.startsWord = false;
    this.settled = this.settled.concat(this.tail.splice(0));
  }

  /**
   * End the current phrase, and return its text. It is empty if nothing was added since the last.
   */
  endPhrase() {
    const start = this.settled.findLastIndex(({ endsPhrase }) => endsPhrase) + 1;
    const phrase = this.settled.slice(start);
    if (phrase.length)
      this.settled = this.settled.with(-1, { ...phrase[phrase.length - 1], endsPhrase: true });
    this.startsWord = true;
    return textOf(phrase).trim();
  }

  /** Delete the last letter. The next one goes on with the same word, and so with its phrase. */
  deleteLast() {
    this.#edit(this.settled.length - 1, []);
    const last = this.settled.at(-1);
    if (last) this.settled = this.settled.with(-1, { ...last, endsPhrase: false });
    this.startsWord = false;
  }

  addSpace() {
    if (this.#endsInLetter) this.#edit(this.settled.length, [SPACE]);
  }

  clear() {
    this.#edit(0, []);
  }

  /**
   * @param {string} old The end of the text.
   * @param {string} replacement
   */
  replaceEnd(old, replacement) {
    const letters = [...replacement].map((char) => ({ char, confidence: 1 }));
    this.#edit(this.settled.length - [...old].length, letters);
  }

  /** Take back the last edit. Whatever has been spelled since then stays. */
  undo() {
    const edit = this.#edits.pop();
    if (!edit) return;
    const later = this.settled.slice(edit.at + edit.added);
    this.settled = [...this.settled.slice(0, edit.at), ...edit.removed];
    this.startsWord ||= edit.at === 0 || Boolean(this.settled.at(-1)?.endsPhrase);
    if (later.length) {
      this.startsWord = edit.at === 0; // the text was cleared, and another one was begun
      this.update(later, []);
      this.startsWord = true;
    }
  }

  get #endsInLetter() {
    return (this.settled.at(-1)?.char ?? " ") !== " ";
  }

  /**
   * Replace the text from a position on.
   * @param {number} at
   * @param {Letter[]} letters
   */
  #edit(at, letters) {
    if (!this.settled.length) return;
    const edit = { at, removed: this.settled.slice(at), added: letters.length };
    this.#edits = [...this.#edits, edit].slice(-MAX_EDITS);
    this.settled = [...this.settled.slice(0, at), ...letters];
  }

  /**
   * Start some letters with one space if they begin a word, and else with none.
   * @param {Letter[]} letters
   */
  #fitted(letters) {
    const hasSpace = letters[0]?.char === " ";
    const word = hasSpace ? letters.slice(1) : [...letters];
    const isApart = word.length && (hasSpace || this.startsWord) && this.#endsInLetter;
    return isApart ? [SPACE, ...word] : word;
  }
}
