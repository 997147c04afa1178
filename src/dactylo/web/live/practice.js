// Practice mode: asks for word after word, and shows which letters were read.

import { showCards } from "./alphabet.js";
import { setText } from "./common.js";
import { $ } from "./dom.js";
import { HANDSHAPES } from "./handshapes.js";
import { asMeant, faultsOf, isRight, judge, PRAISE_MS } from "./judge.js";
import { textOf } from "./spelled-text.js";
import { rememberControl } from "./storage.js";
import { lettersOf } from "./words.js";

/** @import { Backend, Hands, PageText } from "./backend.js" */
/** @import { Mark } from "./judge.js" */

const LOWERED_SECONDS = 0.6; // end a try
const PAUSE_SECONDS = 2; // end one that is right as far as it goes

export class Practice {
  /** The prior would mend the very mistakes that a learner needs to see. */
  literal = true;
  #backend;
  #course;
  #status;
  #word = "";
  /** The right start of the word, after which the hand was lowered. It may go on, or start over. */
  #begun = "";
  #settled = ""; // of the stream's current phrase
  #handSeen = 0;
  #isRaised = false;
  /** @type {number | null} The timer for the next word, once this one is done. */
  #advancing = null;

  /**
   * @param {Backend} backend
   * @param {import("./course.js").Course} course
   * @param {{isSlow: boolean}} status
   */
  constructor(backend, course, status) {
    this.#backend = backend;
    this.#course = course;
    this.#status = status;
    $("#again").onclick = () => this.#ask();
    $("#next").onclick = () => {
      course.skip();
      this.#ask();
    };
    rememberControl($("#by-heart", HTMLInputElement));
  }

  enter() {
    this.#course.enter("practice", () => this.#ask());
    this.#ask();
  }

  leave() {
    clearTimeout(this.#advancing ?? undefined);
    this.#course.leave();
  }

  /**
   * @param {Hands} hands
   * @param {number} seconds
   */
  onHands(hands, seconds) {
    if (hands.length) [this.#handSeen, this.#isRaised] = [seconds, true];
    const lowered = seconds - this.#handSeen;
    if (this.#isRaised && lowered >= LOWERED_SECONDS) {
      this.#isRaised = false;
      this.#backend.finish();
    } else if (this.#begun && lowered >= PAUSE_SECONDS) this.#judge(this.#begun, true);
  }

  /** @param {PageText} live */
  onText({ tail, new_characters: settled, new_phrases: phrases }) {
    const hasEnded = phrases.length > 0;
    this.#settled = hasEnded ? "" : this.#settled + textOf(settled);
    const latest = asMeant(phrases.at(-1) ?? this.#settled + tail, this.#word);
    if (!latest || this.#advancing !== null) return;
    const faults = (/** @type {string} */ text) => faultsOf(judge(this.#word, text, false)).length;
    const reading = faults(latest) < faults(this.#begun + latest) ? latest : this.#begun + latest;
    const isBegun = reading.length < this.#word.length && !faults(reading);
    if (hasEnded && isBegun) this.#begun = reading;
    this.#judge(reading, hasEnded && !isBegun);
  }

  /**
   * @param {string} reading
   * @param {boolean} finished
   */
  #judge(reading, finished) {
    const marks = judge(this.#word, reading, finished);
    const text = verdict(reading, marks, finished);
    if (text === $("#verdict").textContent && !finished) return;
    setText("#verdict", text);
    // An extra letter gets a card only at the end, or the others would jump about.
    this.#showCards(finished ? marks : marks.filter(({ mark }) => mark !== "extra"));
    if (!finished) return;
    this.#begun = "";
    // A stray letter or two, as the hand passes the camera, is not a try. Nor is the learner to
    // blame for what a slow tracker has missed.
    const isFair = 2 * reading.length >= this.#word.length && !this.#status.isSlow;
    if (isFair || isRight(marks)) this.#course.record(marks);
    if (isRight(marks)) this.#advancing = setTimeout(() => this.#ask(), PRAISE_MS);
  }

  #ask() {
    clearTimeout(this.#advancing ?? undefined);
    const entry = this.#course.word();
    [this.#word, this.#begun, this.#settled, this.#advancing] = [lettersOf(entry), "", "", null];
    setText("#practice h2", `Spell “${entry}”`);
    this.#showCards([...this.#word].map((char) => ({ char, mark: "" })));
    setText("#verdict", "");
    this.#backend.clear();
  }

  /** @param {Mark[]} marks */
  #showCards(marks) {
    showCards("#word", marks);
    const missed = marks.find(({ mark }) => mark === "missed")?.char;
    setText("#hint", missed ? `${missed}: ${HANDSHAPES.get(missed)?.hint}.` : "");
  }
}

/**
 * @param {string} reading
 * @param {Mark[]} marks
 * @param {boolean} finished
 */
function verdict(reading, marks, finished) {
  if (isRight(marks)) return finished ? "That's it!" : "Now lower your hand.";
  if (!finished) return `Read “${reading}”…`;
  return `Read “${reading}”: ${faultsOf(marks).slice(0, 4).join(", ")}. Spell it again.`;
}
