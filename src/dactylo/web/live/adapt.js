// Adapt mode: asks for letters and words until each has enough takes, and lists the takes.

import { illustration } from "./alphabet.js";
import { formatCommands } from "./commands.js";
import { pluralize, setEnabled, setText } from "./common.js";
import { $, element } from "./dom.js";
import { dismiss, notify, notifyError } from "./notices.js";
import { Recorder, timeInView } from "./recorder.js";
import { MIN_FPS } from "./status.js";
import { Stored } from "./storage.js";

/** @import { Backend, Hands, TakeStore } from "./backend.js" */

const WORDS = "cat dog fish bird milk lamp jump quiz wave box".split(" ");
const PROMPTS = [..."abcdefghijklmnopqrstuvwxyz", ...WORDS];
const TAKES_PER_LETTER = 3;
const RECORDABLE = /^[a-z0-9]{1,20}$/;

export class Adapt {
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
    $("#download").onclick = () => this.#update(this.#store.download?.());
    // The focus moves on to the next take, which a key that is held down would remove too.
    $("#takes").onkeydown = (event) => {
      if (event.repeat && event.key === "Enter") event.preventDefault();
    };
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
  sync() {
    return this.#update(this.#store.sync());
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
    const { fps } = timeInView(frames);
    if (fps < MIN_FPS) {
      notify(`That take was not kept: ${fps.toFixed(1)} frames a second is too slow.`, "take");
    } else this.#update(this.#store.add({ key, phrase: this.#phrase, frames }));
    this.#ask();
  }

  /** What the user has asked for, or else everything. */
  get #wanted() {
    const typed = $("#only", HTMLInputElement).value.toLowerCase();
    return [...new Set(typed.match(/[^\s,;]+/g) ?? PROMPTS)];
  }

  get #prompts() {
    return this.#wanted.filter((phrase) => RECORDABLE.test(phrase));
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
    setText("#prompt strong", phrase ?? (this.#prompts.length ? "Done" : ""));
    $("#prompt div").replaceChildren(...illustration(phrase ?? ""));
    const idle = phrase || !this.#prompts.length ? "Start" : "Record more";
    setText("#record", this.#recorder ? "Pause" : idle);
    setEnabled("#record", this.#prompts.length > 0);
    setEnabled("#skip", Boolean(phrase));
    const refused = this.#wanted.filter((each) => !RECORDABLE.test(each)).join(", ");
    const rule = "A take has 1 to 20 letters from a to z, or digits.";
    setText("#unrecordable", refused && `Left out: ${refused}. ${rule}`);
    if (!this.#prompts.length) this.#showStep("There is nothing to record.", 0);
    else if (phrase)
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
    if (document.body.dataset.mode === "adapt") this.#backend.clear(); // its text is not used, and need not grow
  }

  /** @param {string} key */
  #remove(key) {
    setEnabled("#undo", false);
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
    await this.#showCommands();
  }

  /**
   * @param {string} text
   * @param {number} share
   */
  #showStep(text, share) {
    setText("#step", text);
    $("#adapt progress", HTMLProgressElement).value = share;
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
    const buttons = () => [...$("#takes").querySelectorAll("button")];
    const focused = buttons().findIndex((button) => button.matches(":focus"));
    const key = buttons()[focused]?.value;
    $("#takes").replaceChildren(...rows);
    if (key) {
      const same = buttons().find(({ value }) => value === key);
      (same ?? buttons()[focused] ?? buttons().at(-1) ?? $("#record")).focus();
    }

    const saved = listed.filter((take) => take.saved).length;
    const sentences = [
      `${pluralize(saved, "take")} ${saved === 1 ? "is" : "are"} saved in ${place}.`,
      saved < listed.length
        ? `The browser keeps ${listed.length - saved} more until it can save them.`
        : "",
      this.#store.warning,
      listed.length ? "Press a take to remove it." : "",
    ];
    setText("#count", sentences.filter(Boolean).join(" "));
    setEnabled(
      "#undo",
      listed.some(({ key }) => key === this.#lastKey.get()),
    );
    setEnabled("#download", listed.length > 0);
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
        value: key,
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
