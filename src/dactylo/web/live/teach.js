import { WORDS, drawShape } from "./alphabet.js";
import { $, call, notify } from "./common.js";

const PROMPTS = [..."abcdefghijklmnopqrstuvwxyz", ...WORDS.slice(0, 10)];
const SECONDS = {
  ready: 1.8, // from raising the hand until recording starts
  still: 1.2, // a take of a letter that is held
  moving: 2.5, // a take of j or z
  lowered: 1, // without a hand, until a word's take ends
  longest: 25, // a word's take that lasts longer is begun again
  gap: 2, // so is a take in which no hand is seen for longer
};
const QUEUE_KEY = "dactylo takes"; // in localStorage
const UNUSABLE_TAKE = [400, 413, 422]; // statuses after which sending it again cannot help

const unsaved = () => JSON.parse(localStorage.getItem(QUEUE_KEY) ?? "[]");

/** Quote a path. cmd.exe knows only double quotes, in which other shells expand $, ` and !. */
export function quoted(path) {
  if (/^[\w./:\\-]+$/.test(path)) return path;
  return /["$`!]/.test(path) ? `'${path.replaceAll("'", "'\\''")}'` : `"${path}"`;
}

/** Prompts for letters and words, hands free, and has the server keep each take. */
export class Teach {
  #counts = {};
  #skipped = new Set();
  #saved = [];
  #folder = "";
  #running = false;
  #phrase = "";
  #since = null; // when the hand came into view
  #lastSeen = 0; // when a hand was last seen
  #frames = null; // the take that is being recorded, if any

  constructor(link) {
    this.link = link;
    $("#record").onclick = () => this.#ask(!this.#running);
    $("#only").oninput = () => this.#ask(false);
    $("#skip").onclick = () => {
      this.#skipped.add(this.#phrase);
      this.#ask();
    };
    $("#undo").onclick = () => this.#undo().catch((error) => notify(error.message));
  }

  enter() {
    this.#ask(false);
  }

  /** A take that is cut short would teach the wrong thing, so it is begun again. */
  interrupt() {
    this.#ask();
  }

  /** Upload the unsaved takes. The browser keeps each one until the server has it. */
  async sync() {
    try {
      // Two tabs share the queue. Only a secure page has locks, and only such a page has takes.
      await navigator.locks?.request(QUEUE_KEY, () => this.#sendAll());
      this.#showCounts(await call("/v1/recordings"));
    } catch (error) {
      notify(`${error.message} The browser keeps your takes until they can be saved.`);
    }
  }

  async #sendAll() {
    for (let take; ([take] = unsaved()).length; ) {
      try {
        const reply = await call("/v1/recordings", take);
        this.#showCounts(reply);
        this.#saved.push(reply.id);
      } catch (error) {
        if (!UNUSABLE_TAKE.includes(error.status)) throw error;
        notify(error.message);
      }
      localStorage.setItem(QUEUE_KEY, JSON.stringify(unsaved().slice(1)));
    }
  }

  show({ time, hands }) {
    if (!this.#running || !hands) return;
    const sinceHand = time - this.#lastSeen;
    if (hands.length) this.#lastSeen = time;
    if (this.#frames) return this.#record(time, hands, sinceHand);
    if (!hands.length || sinceHand > SECONDS.gap) this.#since = null;
    if (!hands.length) return this.#showStep("Raise your hand.", 0);
    this.#since ??= time;
    const share = (time - this.#since) / SECONDS.ready;
    if (share >= 1) this.#frames = [];
    else this.#showStep(this.#phrase[1] ? "Get ready, with its first letter." : "Form the letter.", share);
  }

  #record(time, hands, sinceHand) {
    if (sinceHand > SECONDS.gap) return this.#ask();
    this.#frames.push({ time, hands });
    const elapsed = time - this.#frames[0].time;
    const moves = "jz".includes(this.#phrase);
    let share = elapsed / (moves ? SECONDS.moving : SECONDS.still);
    let advice = moves ? "trace it once" : "hold it";
    if (this.#phrase[1]) {
      if (elapsed > SECONDS.longest) return this.#ask();
      [share, advice] = [(time - this.#lastSeen) / SECONDS.lowered, "spell it, then lower your hand"];
    }
    this.#showStep(`Recording: ${advice}.`, share);
    if (share < 1) return;
    const take = { phrase: this.#phrase, frames: this.#frames };
    localStorage.setItem(QUEUE_KEY, JSON.stringify([...unsaved(), take]));
    this.#counts[take.phrase] = (this.#counts[take.phrase] ?? 0) + 1;
    notify("");
    this.#ask();
    this.sync();
  }

  /** Prompt for whatever has the fewest takes. */
  #ask(running = this.#running) {
    const chosen = $("#only").value.toLowerCase().match(/[a-z0-9]{1,20}/g) ?? PROMPTS;
    if (chosen.every((phrase) => this.#skipped.has(phrase))) this.#skipped.clear();
    const takes = (phrase) => (this.#skipped.has(phrase) ? Infinity : (this.#counts[phrase] ?? 0));
    this.#phrase = chosen.reduce((best, phrase) => (takes(phrase) < takes(best) ? phrase : best));
    [this.#running, this.#since, this.#frames] = [running, null, null];
    $("#prompt strong").textContent = this.#phrase;
    drawShape($("#prompt svg"), this.#phrase);
    $("#record").textContent = running ? "Pause" : "Start";
    this.#showStep(running ? "Raise your hand." : "Press Start. It then goes on by itself.", 0);
    this.link.clear();
  }

  #showStep(text, share) {
    if ($("#step").textContent !== text) $("#step").textContent = text;
    $("#teach progress").value = share;
    $("#stage").classList.toggle("recording", Boolean(this.#frames));
  }

  #showCounts({ folder, counts }) {
    if (folder !== this.#folder) [this.#folder, this.#saved] = [folder, []];
    this.#counts = Object.assign(Object.create(null), counts);
    const total = Object.values(counts).reduce((a, b) => a + b, 0);
    $("#count").textContent = `${total} ${total === 1 ? "take is" : "takes are"} saved in ${folder}.`;
    $("#commands").textContent =
      `dactylo train spelling ${quoted(folder)} --from builtin --out mine\ndactylo serve mine`;
    $("#undo").disabled = !this.#saved.length;
  }

  async #undo() {
    const id = this.#saved.at(-1);
    const reply = await call(`/v1/recordings/${id}`, null, "DELETE");
    this.#saved = this.#saved.filter((each) => each !== id);
    this.#showCounts(reply);
    this.#ask();
  }
}
