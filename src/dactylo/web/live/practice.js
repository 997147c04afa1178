// Practice mode: asks for word after word, and shows which letters were read.

import { card } from "./alphabet.js";
import { pluralize, setText } from "./common.js";
import { $ } from "./dom.js";
import { HANDSHAPES } from "./handshapes.js";
import { asMeant, judge } from "./judge.js";
import { Progress, WORDS_PER_LEVEL } from "./progress.js";
import { rememberCheckbox } from "./storage.js";
import { LEVELS } from "./words.js";

/** @import { Backend, Hands, PageText } from "./backend.js" */
/** @import { Mark } from "./judge.js" */

const LOWERED_SECONDS = 0.6; // end a try that is right so far, without the usual wait
const PRAISE_MS = 2000; // before the next word

/** @param {Mark[]} marks */
const isRight = (marks) => marks.every(({ mark }) => mark === "read");

export class Practice {
  /** The prior would mend the very mistakes that a learner needs to see. */
  literal = true;
  #backend;
  #progress = new Progress();
  #word = "";
  #reading = "";
  #isRightSoFar = false;
  #handSeen = 0;
  /** @type {number | null} The timer for the next word, once this one is done. */
  #advancing = null;

  /** @param {Backend} backend */
  constructor(backend) {
    this.#backend = backend;
    const [own, level] = [$("#own", HTMLInputElement), $("#level", HTMLSelectElement)];
    $("#again").onclick = () => this.#ask(this.#word);
    $("#next").onclick = () => this.#ask();
    $("#practice form").onsubmit = (event) => {
      event.preventDefault();
      this.#ask(own.value.trim().toLowerCase());
    };
    level.append(...LEVELS.map(({ title }, index) => new Option(`${index + 1}. ${title}`)));
    level.onchange = () => {
      this.#progress.setLevel(level.selectedIndex);
      this.#ask();
    };
    $("#forget").onclick = () => {
      if (!confirm("Forget your level and your missed letters?")) return;
      this.#progress.reset();
      this.#ask();
    };
    rememberCheckbox($("#by-heart", HTMLInputElement));
  }

  enter() {
    this.#ask(this.#word);
  }

  leave() {
    if (this.#advancing !== null) this.#ask();
  }

  /**
   * @param {Hands} hands
   * @param {number} seconds
   */
  onHands(hands, seconds) {
    if (hands.length) this.#handSeen = seconds;
    if (!this.#isRightSoFar || seconds - this.#handSeen < LOWERED_SECONDS) return;
    this.#isRightSoFar = false;
    this.#backend.finish();
  }

  /**
   * Each phrase is a try. It is judged only when it ends, as more letters may follow.
   * @param {PageText} live
   */
  onText({ tail, new_phrases: phrases }) {
    if (this.#advancing !== null) return;
    const finished = phrases.length > 0;
    const reading = asMeant(phrases.at(-1) ?? tail, this.#word);
    if (!reading || (reading === this.#reading && !finished)) return;
    this.#reading = finished ? "" : reading;
    const marks = judge(this.#word, reading, finished);
    this.#isRightSoFar = !finished && isRight(marks);
    // An extra letter gets a card only at the end, or the others would jump about.
    this.#showCards(finished ? marks : marks.filter(({ mark }) => mark !== "extra"));
    setText("#verdict", verdict(reading, marks, finished));
    // A stray letter or two, as the hand passes the camera, is not a try.
    if (!finished || 2 * reading.length < this.#word.length) return;
    this.#progress.record(this.#word, marks);
    this.#showProgress();
    if (isRight(marks)) this.#advancing = setTimeout(() => this.#ask(), PRAISE_MS);
  }

  /** @param {string} [word] By default, the next one for this learner. */
  #ask(word) {
    clearTimeout(this.#advancing ?? undefined);
    this.#word = word || this.#progress.nextWord();
    [this.#reading, this.#isRightSoFar, this.#advancing] = ["", false, null];
    this.#showCards([...this.#word].map((char) => ({ char, mark: "" })));
    setText("#verdict", "");
    this.#showProgress();
    this.#backend.clear();
  }

  /** @param {Mark[]} marks */
  #showCards(marks) {
    const cards = marks.map(({ char, mark }) => Object.assign(card(char), { className: mark }));
    $("#word").replaceChildren(...cards);
    const missed = marks.find(({ mark }) => mark === "missed")?.char;
    setText("#hint", missed ? `${missed}: ${HANDSHAPES.get(missed)?.hint}.` : "");
  }

  #showProgress() {
    const { level, rightAtLevel, right } = this.#progress.state;
    const weak = this.#progress.weakLetters;
    $("#level", HTMLSelectElement).selectedIndex = level;
    const sentences = [
      `${pluralize(right, "word")} right so far.`,
      LEVELS[level + 1] ? `${WORDS_PER_LEVEL - rightAtLevel} more to the next level.` : "",
      weak.length ? `Letters to work on: ${weak.join(", ")}.` : "",
    ];
    setText("#progress", sentences.filter(Boolean).join(" "));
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
  const faults = marks.flatMap(({ char, mark, readAs }) => {
    if (mark === "extra") return [`an extra ${char}`];
    return mark === "missed" ? [readAs ? `${readAs} for ${char}` : `no ${char}`] : [];
  });
  return `Read “${reading}”: ${faults.slice(0, 4).join(", ")}. Spell it again.`;
}
