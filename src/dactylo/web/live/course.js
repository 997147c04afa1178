// What Practice and Read share: the learner's progress or list, which chooses the next word.

import { pluralize, setText } from "./common.js";
import { $ } from "./dom.js";
import { isRight } from "./judge.js";
import { copy } from "./notices.js";
import { rememberControl, Stored } from "./storage.js";
import { LEVELS, lettersOf, parseList } from "./words.js";

/**
 * @typedef {object} Progress
 * @property {number} level An index of `LEVELS`.
 * @property {number} rightAtLevel
 * @property {number} right How many words have been right in all.
 * @property {Record<string, number>} missRates Each letter's EMA of being missed.
 */
/**
 * @typedef {object} Lesson What one mode is asking for.
 * @property {string} word Empty once it is done.
 * @property {string[]} recent
 * @property {string[]} done The entries of the list that have been right.
 */

const WORDS_PER_LEVEL = 6;
const EMA_WEIGHT = 0.35; // of the newest try
const MIN_WEAK_RATE = 0.2; // which one miss reaches, and two hits undo
const MISS_WEIGHT = 20; // a word with a letter just missed is then eight times as likely
const RECENT_WORDS = 3;
/** @type {Progress} */
const START = { level: 0, rightAtLevel: 0, right: 0, missRates: {} };

export class Course {
  /** Each mode has its own word, or Practice would give Read's away. */
  #mode = "";
  #onChange = () => {};
  #stored = new Stored("practice", "browser", START);
  #lessons = new Stored("lessons", "tab", /** @type {Record<string, Lesson>} */ ({}));
  #list = new Stored("list", "tab", { entries: /** @type {string[]} */ ([]), isChosen: false });
  #level = $("#level", HTMLSelectElement);
  #pasted = $("#pasted", HTMLTextAreaElement);

  constructor() {
    const level = this.#level;
    level.append(...LEVELS.map(({ title }, index) => new Option(`${index + 1}. ${title}`)));
    level.onchange = () => {
      const isChosen = level.selectedIndex === LEVELS.length;
      this.#list.set({ ...this.#list.get(), isChosen });
      if (!isChosen && level.selectedIndex !== this.#progress.level)
        this.#stored.set({ ...this.#progress, level: level.selectedIndex, rightAtLevel: 0 });
      this.#restart();
    };
    rememberControl(this.#pasted, "tab");
    $("#course form").onsubmit = (event) => {
      event.preventDefault();
      this.useList(this.#pasted.value);
    };
    $("#share").onclick = () => copy($("#link", HTMLInputElement));
    $("#forget").onclick = () => {
      if (!confirm("Forget your level and your missed letters?")) return;
      this.#stored.set(START);
      this.#restart();
    };
  }

  /**
   * @param {"practice" | "read"} mode
   * @param {() => void} onChange Called when the user chooses other words.
   */
  enter(mode, onChange) {
    [this.#mode, this.#onChange] = [mode, onChange];
  }

  leave() {
    this.#onChange = () => {};
  }

  /**
   * Ask for the entries of a pasted list, in place of a level's words.
   * @param {string} text
   */
  useList(text) {
    const { entries, refused } = parseList(text);
    this.#pasted.value = text;
    this.#pasted.dispatchEvent(new Event("input"));
    this.#list.set({ entries, isChosen: entries.length > 0 });
    const rule = "An entry has 1 to 40 letters from a to z, or digits.";
    setText("#refused", refused.length ? `Left out: ${refused.join(", ")}. ${rule}` : "");
    $("#course details", HTMLDetailsElement).open ||= refused.length > 0;
    this.#restart();
  }

  /** Return the word that is being asked for, which outlasts a reload, or else the next one. */
  word() {
    if (!this.#lesson.word) {
      const word = this.#draw();
      this.#update({ word, recent: [word, ...this.#lesson.recent].slice(0, RECENT_WORDS) });
    }
    this.#show();
    return this.#lesson.word;
  }

  /** Be done with the word. */
  skip() {
    this.#update({ word: "" });
  }

  /**
   * Count a finished try at the word.
   * @param {import("./judge.js").Mark[]} marks
   */
  record(marks) {
    const progress = structuredClone(this.#progress);
    for (const { char, mark } of marks.filter(({ mark }) => mark !== "extra")) {
      const rate = progress.missRates[char] ?? 0;
      progress.missRates[char] = rate + EMA_WEIGHT * (Number(mark === "missed") - rate);
    }
    if (isRight(marks)) {
      progress.right++;
      const { word, done } = this.#lesson;
      if (this.#list.get().isChosen) this.#update({ done: [...new Set([...done, word])] });
      else if (++progress.rightAtLevel >= WORDS_PER_LEVEL && LEVELS[progress.level + 1])
        [progress.level, progress.rightAtLevel] = [progress.level + 1, 0];
      this.skip();
    }
    this.#stored.set(progress);
    this.#show();
  }

  /** Read afresh each time, as another tab may have practised too. */
  get #progress() {
    const progress = { ...START, ...this.#stored.get() };
    return LEVELS[progress.level] ? progress : { ...progress, level: 0 };
  }

  /** @returns {Lesson} */
  get #lesson() {
    return this.#lessons.get()[this.#mode] ?? { word: "", recent: [], done: [] };
  }

  /** @param {Partial<Lesson>} changes */
  #update(changes) {
    this.#lessons.set({ ...this.#lessons.get(), [this.#mode]: { ...this.#lesson, ...changes } });
  }

  #restart() {
    this.#lessons.set({});
    this.#onChange();
  }

  /**
   * Draw an entry of the list that has not been right yet. Without a list, draw a word of this
   * level, or an easier one that has a weak letter.
   */
  #draw() {
    const [{ level, missRates }, { recent, done }] = [this.#progress, this.#lesson];
    const { entries, isChosen } = this.#list.get();
    const left = entries.filter((entry) => !done.includes(entry));
    const groups = isChosen
      ? [left.length ? left : entries]
      : LEVELS.slice(0, level + 1).map(({ words }) => words);
    const choices = groups.flatMap((words, index) => {
      const avoided = recent.slice(0, words.length - 1); // which leaves a short list one word
      return words
        .filter((word) => !avoided.includes(word))
        .map((word) => {
          const letters = [...new Set(lettersOf(word))];
          const misses = letters.reduce((sum, char) => sum + (missRates[char] ?? 0), 0);
          return { word, weight: index === groups.length - 1 ? 1 + MISS_WEIGHT * misses : misses };
        });
    });
    let remaining = Math.random() * choices.reduce((sum, { weight }) => sum + weight, 0);
    const chosen = choices.find(({ weight }) => {
      remaining -= weight;
      return remaining < 0;
    });
    return (chosen ?? choices[choices.length - 1]).word;
  }

  #show() {
    const { level, rightAtLevel, right, missRates } = this.#progress;
    const { entries, isChosen } = this.#list.get();
    this.#level.length = LEVELS.length;
    if (entries.length) this.#level.append(new Option("Your list"));
    this.#level.selectedIndex = isChosen ? LEVELS.length : level;

    const weak = Object.keys(missRates)
      .filter((letter) => missRates[letter] >= MIN_WEAK_RATE)
      .sort((a, b) => missRates[b] - missRates[a]);
    const sentences = [
      `${pluralize(right, "word")} right so far.`,
      isChosen && `${this.#lesson.done.length} of the list's ${entries.length} done.`,
      !isChosen && LEVELS[level + 1] && `${WORDS_PER_LEVEL - rightAtLevel} more to the next level.`,
      weak.length && `Letters to work on: ${weak.join(", ")}.`,
    ];
    setText("#progress", sentences.filter(Boolean).join(" "));

    // After the #, so that the list goes to no server.
    const link = new URLSearchParams([["mode", this.#mode], ...entries.map((e) => ["word", e])]);
    $("#link", HTMLInputElement).value = new URL(`#${link}`, location.href).href;
    $("#sharing").hidden = !entries.length;
    $("#local").hidden = !/^(localhost|127\.|\[::1\])/.test(location.hostname);
  }
}
