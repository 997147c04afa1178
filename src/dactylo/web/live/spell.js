// Spell mode: the text field, what the stream writes in it, its buttons and its keys.

import { setEnabled } from "./common.js";
import { $, element } from "./dom.js";
import { looksSame } from "./judge.js";
import { copy, dismiss, notify, notifyBriefly } from "./notices.js";
import { offerSpeech, showLarge } from "./present.js";
import { SpelledText, textOf, withReadings } from "./spelled-text.js";

/** @import { Character, Transcript } from "../dactylo.js" */
/** @import { Backend, Hands, PageText } from "./backend.js" */
/** @import { Letter } from "./spelled-text.js" */

const MIN_CONFIDENCE = 0.75; // a less confident character is marked
const ECHO_SECONDS = 0.4; // a letter still held this soon after an edit is not added again
const PAUSE_SECONDS = 2; // without a hand, which end a phrase
const SECONDS_AFTER_EDIT = 1; // in which a phrase does not end, as another edit may follow

export class Spell {
  #backend;
  #onPhrase;
  #field = $("#text", HTMLTextAreaElement);
  #text = new SpelledText();
  #shown = "";
  /** @type {string | null | undefined} */
  #note = null;
  /**
   * Whether the hand may have held a letter at the stream's start. It holds as long as the stream,
   * whose last word on that letter can come after the page has ended the phrase.
   * @type {(char: string) => boolean}
   */
  #wasHeld = () => false;
  /** Whether a phrase is under way. An edit restarts the stream, so the page then ends it. */
  #inPhrase = this.#text.hasOpenPhrase;
  /** When that phrase ends, unless a hand is seen first. */
  #endsAt = -Infinity;
  #wasJustEdited = true;
  #hasHand = false;

  /**
   * @param {Backend} backend
   * @param {(phrase: string) => void} onPhrase
   */
  constructor(backend, onPhrase) {
    this.#backend = backend;
    this.#onPhrase = onPhrase;
    const [text, field] = [this.#text, this.#field];
    field.oninput = () => {
      const { value, selectionEnd } = field;
      this.#edit(() => text.retype(value, selectionEnd));
    };
    document.addEventListener("selectionchange", () => this.#followCursor());
    field.onbeforeinput = (event) => {
      this.#followCursor();
      // The browser's own history knows nothing of the spelled letters.
      if (!event.inputType.startsWith("history")) return;
      event.preventDefault();
      this.#edit(() => (event.inputType === "historyUndo" ? text.undo() : text.redo()));
    };
    $("#space").onclick = () => this.#edit(() => text.replace(...text.selection, " "));
    $("#delete").onclick = () => this.#edit(() => text.deleteBackward());
    $("#clear").onclick = () => this.#edit(() => text.replace(0, text.letters.length, ""));
    $("#restore").onclick = () => this.#edit(() => text.undo());
    $("#copy").onclick = () =>
      field.value.trim() ? copy(field) : notifyBriefly("There is no text to copy yet.", "copy");
    $("#enlarge").onclick = () => {
      $("#large", HTMLDialogElement).showModal();
      showLarge(field.value);
    };
    offerSpeech(() => field.value);
    // After a click, Space should add a space and not press the button again. After a tap, the
    // focus would bring up a keyboard.
    for (const id of ["#edits", "#alternatives", "#outputs", "#sources", "#characters", "#hand"]) {
      $(id).onclick = ({ detail }) => {
        if (detail && matchMedia("(pointer: fine)").matches)
          setTimeout(() => field.focus({ preventScroll: true }));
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
    const { key, target, shiftKey } = event;
    if (event.isComposing || !(target instanceof Element)) return;
    if (target.matches("input:not([type]), select") || $("#large", HTMLDialogElement).open) return;
    const command = (event.ctrlKey || event.metaKey) && !event.altKey && key.toLowerCase();
    if (command === "z" || (command === "y" && event.ctrlKey)) {
      event.preventDefault();
      this.#edit(() => (command === "y" || shiftKey ? this.#text.redo() : this.#text.undo()));
    } else if (key === "Escape") {
      if (!event.repeat) $("#clear").click(); // a key that is held has just closed the large text
    } else if (key === " " && target.matches("button, [type=checkbox]")) return;
    // The key then does its work in the field, wherever the focus was.
    else if (key === "Backspace" || (key.length === 1 && !command)) this.#field.focus();
  }

  /**
   * @param {Hands} hands
   * @param {number} seconds
   */
  onHands(hands, seconds) {
    this.#hasHand = hands.length > 0;
    if (hands.length) this.#endsAt = seconds + PAUSE_SECONDS;
    if (this.#wasJustEdited) this.#endsAt = Math.max(this.#endsAt, seconds + SECONDS_AFTER_EDIT);
    this.#wasJustEdited = false;
    if (seconds >= this.#endsAt && this.#inPhrase && !this.#text.tail.length) this.endPhrase();
  }

  /** @param {PageText} live */
  onText(live) {
    if (this.#followCursor()) return;
    const isNew = (/** @type {Character} */ { char, start }) =>
      (start ?? Infinity) > ECHO_SECONDS || !this.#wasHeld(char);
    const [settled, tail] = [live.new_characters, live.tail_characters].map((characters) =>
      withReadings(characters.filter(isNew), live),
    );
    this.#write(settled, tail);
    if (live.new_phrases.length) this.endPhrase();
    this.#inPhrase ||= tail.length > 0 || (settled.length > 0 && !live.new_phrases.length);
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
    this.#restart();
    this.#render();
  }

  endPhrase() {
    this.#inPhrase = false;
    this.#onPhrase(this.#text.endPhrase());
    this.#render();
  }

  /**
   * Add the transcript of a file, as a phrase of its own.
   * @param {Transcript} transcript
   */
  add(transcript) {
    this.#text.keepTail();
    this.endPhrase();
    this.#write([{ char: " " }, ...withReadings(transcript.characters, transcript)], []);
    this.endPhrase();
  }

  #restart() {
    const held = this.#text.tail.at(-1)?.char;
    if (held) this.#wasHeld = (char) => looksSame(char, held);
    else if (!this.#hasHand) this.#wasHeld = () => false;
    this.#text.keepTail();
    this.#wasJustEdited = true;
    this.#backend.clear();
  }

  /** Return whether the user has moved the cursor, which starts the stream afresh there. */
  #followCursor() {
    const { selectionStart: start, selectionEnd: end, value } = this.#field;
    const isSame = String([start, end]) === String(this.#text.selection);
    if (isSame || value !== String(this.#text)) return false; // an input event is on its way
    this.#restart();
    if (this.#inPhrase) this.#onPhrase(this.#text.endPhrase());
    this.#inPhrase = false;
    this.#text.select(start, end);
    this.#render();
    return true;
  }

  /**
   * @param {Letter[]} settled
   * @param {Letter[]} tail
   */
  #write(settled, tail) {
    this.#text.update(settled, tail);
    if (settled.length) $("#spelled").replaceChildren(textOf(settled)); // for a screen reader
    if (this.#render()) this.#scrollToCursor();
  }

  /** @param {() => void} change */
  #edit(change) {
    this.#restart();
    const spaces = () => String(this.#text).split(/\s/).length;
    const before = spaces();
    change();
    // A space is no correction, so a pause ends the phrase that it leaves.
    if (spaces() > before) this.#inPhrase = this.#text.hasOpenPhrase;
    this.#render();
    this.#scrollToCursor();
  }

  /** Return whether anything has changed. */
  #render() {
    const [text, field] = [this.#text, this.#field];
    const [value, selection] = [String(text), text.selection];
    // Setting what is there already would upset a phone's keyboard, and a selection's direction.
    if (field.value !== value) field.value = value;
    if (String([field.selectionStart, field.selectionEnd]) !== String(selection))
      field.setSelectionRange(...selection);
    setEnabled("#restore", text.canUndo);
    const state = JSON.stringify([text.settled, text.tail, text.rest]);
    this.#offer();
    if (state === this.#shown) return false;
    this.#shown = state;
    text.save();
    dismiss("copy");
    const gap = text.tail[0]?.char === " " ? " " : ""; // which is not shaded
    $("#settled").replaceChildren(marked(text.settled), gap);
    $("#tail").replaceChildren(marked(text.tail.slice(gap.length)));
    $("#rest").replaceChildren(marked(text.rest));
    showLarge(value);
    return true;
  }

  /** Scroll the field alone, as the page may be scrolled to the alphabet. */
  #scrollToCursor() {
    const [box, cursor] = [$("#field"), $("#cursor")];
    const lowest = cursor.offsetTop + 1.3 * cursor.offsetHeight - box.clientHeight;
    box.scrollTop = Math.min(Math.max(box.scrollTop, lowest), cursor.offsetTop);
  }

  /** Show a button for each other reading of the word at the cursor. */
  #offer() {
    const [box, choice] = [$("#alternatives"), this.#text.choice];
    let title = choice?.others.length ? `For “${choice.shown}”:` : "";
    if (choice && !this.#text.tail.length) title ||= `“${choice.shown}” has no other reading.`;
    const key = JSON.stringify([title, choice]);
    if (box.dataset.key === key) return; // a button that is replaced loses its focus and its click
    box.dataset.key = key;
    const hadFocus = box.contains(document.activeElement);
    box.replaceChildren(Object.assign(element("bdi", title), { className: "help" }));
    for (const reading of choice?.others ?? []) {
      const onclick = () => {
        this.#edit(() => choice && this.#text.choose(choice, reading));
        if (!this.#inPhrase) this.#onPhrase(this.#text.phrase); // label it again
      };
      box.append(Object.assign(element("button", reading), { type: "button", onclick }));
    }
    if (hadFocus) (box.querySelector("button") ?? box).focus();
  }
}

/**
 * Return letters as text, in which the doubtful ones are marked.
 * @param {Letter[]} letters
 */
function marked(letters) {
  const fragment = new DocumentFragment();
  for (const { char, confidence = 1 } of letters) {
    fragment.append(char === " " || confidence >= MIN_CONFIDENCE ? char : element("mark", char));
  }
  fragment.normalize();
  return fragment;
}
