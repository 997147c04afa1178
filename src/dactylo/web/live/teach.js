// Teach mode: asks for letters and words until each has enough takes, and lists the takes.

import { illustration } from "./alphabet.js";
import { formatCommands } from "./commands.js";
import { pluralize, setText } from "./common.js";
import { $, element } from "./dom.js";
import { dismiss, notifyError } from "./notices.js";
import { Recorder } from "./recorder.js";
import { Stored } from "./storage.js";

/** @import { Backend, Hands, TakeStore } from "./backend.js" */

const WORDS = "cat dog fish bird milk lamp jump quiz wave box".split(" ");
const PROMPTS = [..."abcdefghijklmnopqrstuvwxyz", ...WORDS];
const TAKES_PER_LETTER = 3;

export class Teach {
  #backend;
  #store;
  /** @type {Map<string, number>} The takes to reach, where the user asked for more than enough. */
  #goals = new Map();
  /** @type {Set<string>} */
  #skipped = new Set();
  /** @type {string | undefined} The prompt, unless all have enough takes. */
  #phrase;
  /** @type {Recorder | null} Null while paused. */
  #recorder = null;
  /** The key of the take that was recorded last. If that was refused, there is none to undo. */
  #lastKey = new Stored("last take", "tab", "");

  /** @param {Backend} backend */
  constructor(backend) {
    this.#backend = backend;
    this.#store = backend.takes;
    $("#record").onclick = () => this.#toggle();
    $("#only").oninput = () => this.#ask(false);
    $("#skip").onclick = () => {
      this.#skipped.add(this.#phrase ?? "");
      this.#ask();
    };
    $("#undo").onclick = () => this.#remove(this.#lastKey.get());
    $("#download").onclick = () =>
      this.#update(this.#store.download?.()).then(() => this.#showCommands());
  }

  enter() {
    this.#ask(false);
    this.sync();
  }

  leave() {
    this.#ask(false);
  }

  /** A take that is cut short would teach the wrong thing, so it is begun again. */
  interrupt() {
    this.#ask();
  }

  onCameraOff() {
    this.interrupt();
  }

  /** Save any unsaved takes, and show the takes and the commands as they now are. */
  async sync() {
    await this.#update(this.#store.sync());
    await this.#showCommands();
  }

  /**
   * @param {Hands} hands
   * @param {number} seconds
   */
  onHands(hands, seconds) {
    if (!this.#recorder || !this.#phrase) return;
    const { advice, share, frames } = this.#recorder.push(hands, seconds);
    this.#showStep(advice, share);
    if (!frames) return;
    const key = crypto.randomUUID();
    this.#lastKey.set(key);
    dismiss("take");
    this.#update(this.#store.add({ key, phrase: this.#phrase, frames }));
    this.#ask();
  }

  get #prompts() {
    const typed = $("#only", HTMLInputElement)
      .value.toLowerCase()
      .match(/[a-z0-9]{1,20}/g);
    return [...new Set(typed ?? PROMPTS)];
  }

  /** @param {string} phrase */
  #goal(phrase) {
    return this.#goals.get(phrase) ?? (phrase[1] ? 1 : TAKES_PER_LETTER);
  }

  /** Return the prompt that lacks takes and has the fewest. */
  #nextPrompt() {
    const counts = this.#counts();
    return this.#prompts
      .filter((phrase) => !this.#skipped.has(phrase) && counts(phrase) < this.#goal(phrase))
      .sort((a, b) => counts(a) - counts(b))
      .at(0);
  }

  #counts() {
    const { listed } = this.#store;
    return (/** @type {string} */ phrase) => listed.filter((take) => take.phrase === phrase).length;
  }

  #toggle() {
    if (!this.#phrase) this.#skipped.clear();
    if (!this.#nextPrompt()) {
      const counts = this.#counts();
      for (const phrase of this.#prompts) this.#goals.set(phrase, counts(phrase) + 1);
    }
    this.#ask(!this.#recorder);
  }

  #ask(running = this.#recorder !== null) {
    const phrase = this.#nextPrompt();
    this.#phrase = phrase;
    this.#recorder = running && phrase ? new Recorder(phrase) : null;
    setText("#prompt strong", phrase ?? "Done");
    $("#prompt div").replaceChildren(...illustration(phrase ?? ""));
    const idle = phrase ? "Start" : "Record more";
    setText("#record", this.#recorder ? "Pause" : idle);
    $("#skip", HTMLButtonElement).disabled = !phrase;
    if (phrase)
      this.#showStep(
        this.#recorder ? "Raise your hand." : "Press Start. It then goes on by itself.",
        0,
      );
    else
      this.#showStep(
        `That is enough${this.#skipped.size ? " of all but the skipped ones" : ""}. Now adapt the model, below.`,
        1,
      );
    this.#showTakes();
    if (!$("#teach").hidden) this.#backend.clear(); // its text is not used, and need not grow
  }

  /** @param {string} key */
  #remove(key) {
    $("#undo", HTMLButtonElement).disabled = true;
    return this.#update(this.#store.remove(key));
  }

  /**
   * Wait for a change to the takes, and show how it went.
   * @param {Promise<void> | undefined} change
   */
  async #update(change) {
    await change?.catch((error) => notifyError(error, "take"));
    // The take that is being recorded may go on, even if another prompt now has fewer.
    if (this.#recorder?.isRecording || this.#nextPrompt() === this.#phrase) this.#showTakes();
    else this.#ask();
  }

  /**
   * @param {string} text
   * @param {number} share
   */
  #showStep(text, share) {
    setText("#step", text);
    $("#teach progress", HTMLProgressElement).value = share;
    $("#stage").classList.toggle("recording", Boolean(this.#recorder?.isRecording));
  }

  #showTakes() {
    const { listed, place } = this.#store;
    const phrases = new Set([...this.#prompts, ...listed.map(({ phrase }) => phrase)]);
    const rows = [...phrases].map((phrase) =>
      this.#row(
        phrase,
        listed.filter((take) => take.phrase === phrase),
      ),
    );
    $("#takes").replaceChildren(...rows);

    const saved = listed.filter((take) => take.saved).length;
    const sentences = [
      `${pluralize(saved, "take")} ${saved === 1 ? "is" : "are"} saved in ${place}.`,
      saved < listed.length
        ? `The browser keeps ${listed.length - saved} more until it can save them.`
        : "",
      listed.length ? "Press a take to remove it." : "",
    ];
    setText("#count", sentences.filter(Boolean).join(" "));
    $("#undo", HTMLButtonElement).disabled = !listed.some(({ key }) => key === this.#lastKey.get());
    $("#download", HTMLButtonElement).disabled = !listed.length;
  }

  /**
   * @param {string} phrase
   * @param {TakeStore["listed"]} takes
   */
  #row(phrase, takes) {
    const buttons = takes.map(({ key, saved }, index) => {
      // The second click of a double click would land on the take that has moved into its place.
      const onclick = (/** @type {MouseEvent} */ { detail }) => detail < 2 && this.#remove(key);
      const name = `Remove take ${index + 1} of ${phrase}`;
      const button = element("button", `${index + 1} ✕`);
      const properties = {
        type: "button",
        title: name,
        ariaLabel: name,
        className: saved ? "" : "unsaved",
      };
      return Object.assign(button, properties, { onclick });
    });
    const isEnough = takes.length >= this.#goal(phrase);
    const count = element("small", isEnough ? "✓" : `${takes.length}/${this.#goal(phrase)}`);
    return Object.assign(element("li", element("bdi", phrase), ...buttons, count), {
      className: isEnough ? "enough" : "",
      ariaCurrent: phrase === this.#phrase ? "true" : null,
    });
  }

  async #showCommands() {
    try {
      const model = $("#reader select", HTMLSelectElement).value;
      const { commands, note } = await this.#store.commands(model);
      setText("#commands", formatCommands(commands));
      setText("#commands-note", note);
    } catch {
      // The server has been stopped, which is when the user needs the commands that are on show.
    }
  }
}
