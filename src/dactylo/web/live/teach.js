import { drawShape } from "./alphabet.js";
import { $, call, notify } from "./common.js";
import { WORDS } from "./words.js";

const PROMPTS = [..."abcdefghijklmnopqrstuvwxyz", ...WORDS.slice(0, 10)];
const SECONDS = { ready: 1.8, still: 1.2, moving: 2.5, lowered: 1, longest: 25, gap: 2 };
const UNSAVED = "dactylo takes";
const UNUSABLE_TAKE = [400, 413, 422];

const unsaved = () => JSON.parse(localStorage.getItem(UNSAVED) ?? "[]");

/** cmd.exe knows only double quotes, inside which other shells still obey a few marks. */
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
  #seen = 0;
  #frames = null; // of the take that is being recorded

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

  /** Send the takes that the server has not had. Until it has, the browser keeps them. */
  async sync() {
    try {
      // Two tabs share the queue. Only a secure page has locks, and only such a page has takes.
      await navigator.locks?.request(UNSAVED, () => this.#sendAll());
      this.#count(await call("/v1/recordings"));
    } catch (error) {
      notify(`${error.message} The browser keeps your takes until they can be saved.`);
    }
  }

  async #sendAll() {
    for (let take; ([take] = unsaved()).length; ) {
      try {
        const reply = await call("/v1/recordings", take);
        this.#count(reply);
        this.#saved.push(reply.id);
      } catch (error) {
        if (!UNUSABLE_TAKE.includes(error.status)) throw error;
        notify(error.message);
      }
      localStorage.setItem(UNSAVED, JSON.stringify(unsaved().slice(1)));
    }
  }

  show({ time, hands }) {
    if (!this.#running || !hands) return;
    const wait = time - this.#seen;
    if (hands.length) this.#seen = time;
    if (this.#frames) return this.#record(time, hands, wait);
    if (!hands.length || wait > SECONDS.gap) this.#since = null;
    if (!hands.length) return this.#say("Raise your hand.", 0);
    this.#since ??= time;
    const share = (time - this.#since) / SECONDS.ready;
    if (share >= 1) this.#frames = [];
    else this.#say(this.#phrase[1] ? "Get ready, with its first letter." : "Form the letter.", share);
  }

  #record(time, hands, wait) {
    if (wait > SECONDS.gap) return this.#ask();
    this.#frames.push({ time, hands });
    const taken = time - this.#frames[0].time;
    const moves = "jz".includes(this.#phrase);
    let share = taken / (moves ? SECONDS.moving : SECONDS.still);
    let advice = moves ? "trace it once" : "hold it";
    if (this.#phrase[1]) {
      if (taken > SECONDS.longest) return this.#ask();
      [share, advice] = [(time - this.#seen) / SECONDS.lowered, "spell it, then lower your hand"];
    }
    this.#say(`Recording: ${advice}.`, share);
    if (share < 1) return;
    const take = { phrase: this.#phrase, frames: this.#frames };
    localStorage.setItem(UNSAVED, JSON.stringify([...unsaved(), take]));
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
    this.#say(running ? "Raise your hand." : "Press Start. It then goes on by itself.", 0);
    this.link.clear();
  }

  #say(text, share) {
    if ($("#step").textContent !== text) $("#step").textContent = text;
    $("#teach progress").value = share;
    $("#stage").classList.toggle("recording", Boolean(this.#frames));
  }

  #count({ folder, counts }) {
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
    this.#count(reply);
    this.#ask();
  }
}
