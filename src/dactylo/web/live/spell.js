// Spell mode: the user's text, its buttons and its keys.

import { percent } from "./common.js";
import { $, element } from "./dom.js";
import { dismiss, notify, notifyBriefly } from "./notices.js";
import { SpelledText } from "./spelled-text.js";

/** @import { Character, Transcript } from "../dactylo.js" */
/** @import { Backend, Hands, PageText } from "./backend.js" */

export const ALTERNATIVES = 4; // readings of the last word, the one on show included

const MIN_CONFIDENCE = 0.75; // a less confident character is highlighted
const ECHO_SECONDS = 0.4; // a letter still held this soon after an edit is not added again
const PAUSE_SECONDS = 2; // without a hand, which end a phrase
const SECONDS_AFTER_EDIT = 1; // in which a phrase does not end, as another edit may follow

/** @param {import("./spelled-text.js").Letter} letter */
function letterNode({ char, confidence }) {
  if (char === " " || confidence >= MIN_CONFIDENCE) return char;
  return Object.assign(element("mark", char), { title: `${percent(confidence)} sure` });
}

export class Spell {
  #backend;
  #onPhrase;
  #text = new SpelledText();
  #shown = "";
  /** @type {string | null | undefined} */
  #note = null;
  /**
   * Whether the hand may have held a letter at the stream's start.
   * @type {(char: string) => boolean}
   */
  #wasHeld = () => false;
  /** Whether a phrase is under way. An edit restarts the stream, so the page then ends it. */
  #inPhrase = this.#text.hasOpenPhrase;
  /** When that phrase ends, unless a hand is seen first. */
  #endsAt = -Infinity;
  #wasJustEdited = true;

  /**
   * @param {Backend} backend
   * @param {(phrase: string) => void} onPhrase
   */
  constructor(backend, onPhrase) {
    this.#backend = backend;
    this.#onPhrase = onPhrase;
    const text = this.#text;
    $("#copy").onclick = () => this.#copy();
    $("#space").onclick = () => this.#editAndMoveOn(() => text.addSpace());
    $("#delete").onclick = () => this.#edit(() => text.deleteLast());
    $("#clear").onclick = () => this.#edit(() => text.clear());
    $("#restore").onclick = () => this.#editAndMoveOn(() => text.undo());
    // After a click with the mouse, Space should add a space and not press the button again.
    for (const controls of ["#edits", "#alternatives", "#sources", "#alphabet label"]) {
      $(controls).onclick = ({ detail }) => {
        if (detail) setTimeout(() => $("#text").focus({ preventScroll: true }));
      };
    }
    this.#render();
  }

  /** The hand may still hold a letter from another mode. */
  enter() {
    this.#wasHeld = () => true;
  }

  leave() {
    this.interrupt();
    this.endPhrase();
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { key, target, shiftKey, altKey } = event;
    const command = event.ctrlKey || event.metaKey;
    if (altKey || !(target instanceof Element) || target.matches("input:not([type]), select"))
      return;
    if (key === " " && target.matches("button, [type=checkbox]")) return;
    const plain = { Backspace: "#delete", Escape: "#clear", " ": "#space" }[key];
    const button = command ? key.toLowerCase() === "z" && !shiftKey && "#restore" : plain;
    if (!button) return;
    event.preventDefault();
    $(button).click();
  }

  /**
   * @param {Hands} hands
   * @param {number} seconds
   */
  onHands(hands, seconds) {
    if (hands.length) this.#endsAt = seconds + PAUSE_SECONDS;
    if (this.#wasJustEdited) this.#endsAt = Math.max(this.#endsAt, seconds + SECONDS_AFTER_EDIT);
    this.#wasJustEdited = false;
    if (seconds >= this.#endsAt && this.#inPhrase && !this.#text.tail.length) this.endPhrase();
  }

  /** @param {PageText} live */
  onText(live) {
    const isNew = (/** @type {Character} */ { char, start }) =>
      (start ?? Infinity) > ECHO_SECONDS || !this.#wasHeld(char);
    const [settled, tail] = [live.new_characters.filter(isNew), live.tail_characters.filter(isNew)];
    this.#text.update(settled, tail);
    if (live.new_phrases.length) this.endPhrase();
    this.#inPhrase ||= tail.length > 0 || (settled.length > 0 && !live.new_phrases.length);
    this.#render();
    if (live.alternatives.length) this.#offer(live.alternatives.map(({ text }) => text));
    if (!live.note) dismiss("stream");
    else if (live.note !== this.#note) notify(`Not added: ${live.note}.`, "stream");
    this.#note = live.note;
  }

  /** The camera has stopped. A tail that the stream still has ends its phrase when it settles. */
  onCameraOff() {
    if (this.#inPhrase && !this.#text.tail.length) this.endPhrase();
  }

  /** Keep the tail as it stands, and start the stream afresh. */
  interrupt() {
    const held = this.#text.tail.at(-1)?.char;
    if (held) this.#wasHeld = (char) => char === held;
    this.#text.keepTail();
    this.#wasJustEdited = true;
    this.#backend.clear();
    this.#offer([]);
    this.#render();
  }

  endPhrase() {
    [this.#inPhrase, this.#wasHeld] = [false, () => false];
    this.#onPhrase(this.#text.endPhrase());
    this.#render();
  }

  /**
   * Add the transcript of a file, as a phrase of its own.
   * @param {Transcript} transcript
   */
  add({ characters }) {
    this.#text.keepTail();
    this.endPhrase();
    this.#text.update(characters, []);
    this.endPhrase();
  }

  /** @param {() => void} change */
  #edit(change) {
    this.interrupt();
    change();
    this.#render();
  }

  /**
   * Make an edit that is no correction, so that a pause ends the phrase that it leaves.
   * @param {() => void} change
   */
  #editAndMoveOn(change) {
    this.#edit(change);
    this.#inPhrase = this.#text.hasOpenPhrase;
  }

  #render() {
    const text = this.#text;
    $("#tail").classList.toggle("new-word", text.startsWord && /\S$/.test(String(text)));
    $("#restore", HTMLButtonElement).disabled = !text.canUndo;
    const state = JSON.stringify([text.settled, text.tail]);
    if (state === this.#shown) return;
    this.#shown = state;
    text.save();
    dismiss("copy");
    syncLetters($("#settled"), text.settled);
    syncLetters($("#tail"), text.tail);
    $("#text").scrollTop = $("#text").scrollHeight;
  }

  /**
   * Show a button for each reading of the last word but the first.
   * @param {string[]} readings
   */
  #offer([shown, ...others]) {
    const box = $("#alternatives");
    // After an edit, the page's last word may not be the stream's.
    if (!String(this.#text).endsWith(shown)) others = [];
    const key = JSON.stringify([shown, others]);
    if (box.dataset.key === key) return; // a button that is replaced loses its focus and its click
    box.dataset.key = key;
    const buttons = others.map((reading) => {
      const onclick = () => {
        this.#edit(() => this.#text.replaceEnd(shown, reading));
        if (!this.#inPhrase) this.endPhrase(); // label it again
        this.#offer([reading, shown, ...others.filter((other) => other !== reading)]);
      };
      return Object.assign(element("button", reading), { type: "button", onclick });
    });
    box.replaceChildren(...(buttons.length ? [element("span", "Or:"), ...buttons] : []));
  }

  async #copy() {
    const text = String(this.#text).trim();
    if (!text) return notifyBriefly("There is no text to copy yet.", "copy");
    try {
      await navigator.clipboard.writeText(text);
      notifyBriefly("Copied.", "copy");
    } catch {
      getSelection()?.selectAllChildren($("#text"));
      notify("The browser would not copy, so the text is selected.", "copy");
    }
  }
}

/**
 * Give an element one node for each letter. Those that are right stay, or a screen reader would
 * say the whole text again.
 * @param {HTMLElement} parent
 * @param {import("./spelled-text.js").Letter[]} letters
 */
function syncLetters(parent, letters) {
  const nodes = [...parent.childNodes];
  const differs = (/** @type {Node} */ node, /** @type {number} */ at) =>
    node.textContent !== letters[at]?.char ||
    node instanceof Element !== letterNode(letters[at]) instanceof Element;
  const first = nodes.findIndex(differs);
  for (const node of first < 0 ? [] : nodes.slice(first)) node.remove();
  for (const letter of letters.slice(parent.childNodes.length)) parent.append(letterNode(letter));
}
