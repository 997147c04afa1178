// Read mode: the drawn hand spells a word, and the learner types what they saw.

import { showCards } from "./alphabet.js";
import { setText } from "./common.js";
import { $ } from "./dom.js";
import { faultsOf, isRight, judge, PRAISE_MS } from "./judge.js";
import { spellOut } from "./signer.js";
import { rememberControl } from "./storage.js";
import { lettersOf } from "./words.js";

const SLOWER = 2 / 3; // of the last replay's speed
const MIN_LETTERS_A_SECOND = 0.4;

export class Read {
  #course;
  #answer = $("#answer", HTMLInputElement);
  #speed = $("#speed", HTMLSelectElement);
  #entry = "";
  #lettersASecond = 0;
  #lastAnswer = "";
  /** Whether the word has been given away, by a right answer or on request. */
  #isShown = false;
  #advancing = 0;

  /** @param {import("./course.js").Course} course */
  constructor(course) {
    this.#course = course;
    rememberControl(this.#speed);
    $("#play").onclick = () => this.#play();
    $("#slower").onclick = () => this.#play(SLOWER * this.#lettersASecond);
    $("#reveal").onclick = () => this.#reveal(`It was “${this.#entry}”.`);
    $("#another").onclick = () => this.#next();
    $("#read form").onsubmit = (event) => {
      event.preventDefault();
      this.#check(lettersOf(this.#answer.value));
    };
  }

  enter() {
    this.#course.enter("read", () => this.#ask());
    this.#ask();
  }

  leave() {
    clearTimeout(this.#advancing);
    this.#course.leave();
  }

  #ask() {
    clearTimeout(this.#advancing);
    [this.#entry, this.#lastAnswer, this.#isShown] = [this.#course.word(), "", false];
    [this.#answer.value, this.#lettersASecond] = ["", Number(this.#speed.value)];
    for (const selector of ["#signer", "#seen"]) $(selector).replaceChildren();
    setText("#play", "Play");
    setText("#result", "");
  }

  #next() {
    this.#course.skip();
    this.#ask();
    this.#play();
  }

  #play(lettersASecond = Number(this.#speed.value)) {
    this.#lettersASecond = Math.max(lettersASecond, MIN_LETTERS_A_SECOND);
    $("#course details", HTMLDetailsElement).open = false; // it has the answers
    $("#signer").scrollIntoView({ block: "nearest" });
    spellOut($("#signer"), this.#entry.split(/\s+/).map(lettersOf), this.#lettersASecond);
    setText("#play", "Again");
    // On a phone, the focus would bring up a keyboard over the hand.
    if (matchMedia("(pointer: fine)").matches) this.#answer.focus({ preventScroll: true });
  }

  /** @param {string} answer */
  #check(answer) {
    if (!answer) return this.#play();
    if (this.#isShown || answer === this.#lastAnswer) return;
    this.#lastAnswer = answer;
    const marks = judge(lettersOf(this.#entry), answer, true);
    this.#course.record(marks);
    if (isRight(marks)) {
      this.#reveal(`That's it: “${this.#entry}”.`);
      this.#advancing = setTimeout(() => this.#next(), PRAISE_MS);
    } else {
      const count = faultsOf(marks).length;
      const faults = count === 1 ? "One letter is" : `${count} letters are`;
      setText("#result", `Not “${answer}”. ${faults} off. Watch it again.`);
      this.#answer.select();
    }
  }

  /** @param {string} result */
  #reveal(result) {
    this.#isShown = true;
    this.#course.skip();
    const marks = judge(lettersOf(this.#entry), this.#lastAnswer, Boolean(this.#lastAnswer));
    showCards(
      "#seen",
      marks.filter(({ mark }) => mark !== "extra"),
    );
    setText("#result", result);
  }
}
