// Takes in the browser's own database, from which the user downloads them as one file.

import { pluralize } from "./common.js";
import { element } from "./dom.js";
import { timeInView } from "./recorder.js";
import { Stored } from "./storage.js";

/** @import { Take, TakeStore } from "./backend.js" */

const MIN_SECONDS_PER_LETTER = 1 / 6; // with a hand in view. Nobody spells faster.

/** @implements {TakeStore} */
export class BrowserTakes {
  /** @type {TakeStore["listed"]} */
  listed = [];
  place = "this browser";
  /** The last download. It is named by its time, as the page cannot see which names are free. */
  #downloaded = new Stored("downloaded", "browser", {
    stamp: "",
    keys: /** @type {string[]} */ ([]),
  });

  get warning() {
    const { keys } = this.#downloaded.get();
    const count = this.listed.filter(({ key }) => !keys.includes(key)).length;
    const risk = "A browser may delete what it stores: Safari does after a week without a visit.";
    return count ? `${pluralize(count, "take")} not downloaded yet. ${risk}` : "";
  }

  async sync() {
    const takes = await readAll();
    this.listed = takes.map(({ key, phrase }) => ({ key, phrase, saved: true }));
  }

  /** @param {Take} take */
  async add(take) {
    const { key, phrase, frames } = take;
    if (timeInView(frames).seconds < MIN_SECONDS_PER_LETTER * phrase.length) {
      throw new Error("No hand was in view for long enough. Record it again.");
    }
    navigator.storage?.persist(); // not awaited, as Firefox asks the user
    this.listed.push({ key, phrase, saved: false });
    await transact("readwrite", (store) => store.add({ ...take, recorded: Date.now() })).finally(
      () => this.sync(),
    );
  }

  /** @param {string} key */
  async remove(key) {
    await transact("readwrite", (store) => store.delete(key));
    await this.sync();
  }

  /**
   * A site holds no weights to train on, so the one model that every visitor has is builtin.
   * @param {string} model
   */
  async commands(model) {
    const { stamp, keys } = this.#downloaded.get();
    if (!stamp || !this.listed.length) return { commands: [], note: "" };
    if (String(keys) !== String(this.listed.map(({ key }) => key)))
      return { commands: [], note: "Your takes have changed, so download them again." };
    const [out, site] = [`mine-${stamp}`, `site-${stamp}`];
    const commands = [
      ["dactylo", "train", "spelling", this.#fileName, "--from", "builtin", "--out", out],
      ["dactylo", "export", out, "--format", "web", "--out", site],
      ["dactylo", "serve", out],
    ];
    const notes = [
      "The second writes a site like this one with your model, to upload. The third tries it.",
      model &&
        model !== "builtin" &&
        `If you have the folder of the model ${model}, name it in place of builtin.`,
      document.body.dataset.tasks?.includes("text") &&
        "To keep the labels, add --with and the text model's folder to the second.",
    ];
    return { commands, note: notes.filter(Boolean).join(" ") };
  }

  async download() {
    await this.sync(); // another tab may have added some
    const takes = await readAll();
    this.#downloaded.set({ stamp: timeStamp(), keys: takes.map(({ key }) => key) });
    const lines = takes.map(({ phrase, frames }) => `${JSON.stringify({ phrase, frames })}\n`);
    const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
    Object.assign(element("a"), { href, download: this.#fileName }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  get #fileName() {
    return `takes-${this.#downloaded.get().stamp}.jsonl`;
  }
}

/** Return the local time, as in 20260131-093000. */
function timeStamp() {
  const local = new Date(Date.now() - 60_000 * new Date().getTimezoneOffset());
  return local.toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
}

/** @returns {Promise<(Take & {recorded: number})[]>} */
async function readAll() {
  const takes = await transact("readonly", (store) => store.getAll());
  return takes.sort((a, b) => a.recorded - b.recorded);
}

/**
 * Make one request, and wait until it is on the disk.
 * @template T
 * @param {IDBTransactionMode} mode
 * @param {(store: IDBObjectStore) => IDBRequest<T>} makeRequest
 * @returns {Promise<T>}
 */
function transact(mode, makeRequest) {
  return new Promise((resolve, reject) => {
    const fail = () => reject(new Error("The browser refuses to store takes. Is its disk full?"));
    const opening = indexedDB.open("dactylo");
    opening.onupgradeneeded = () => opening.result.createObjectStore("takes", { keyPath: "key" });
    opening.onerror = fail;
    opening.onsuccess = () => {
      const transaction = opening.result.transaction("takes", mode);
      const request = makeRequest(transaction.objectStore("takes"));
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = fail;
      opening.result.close();
    };
  });
}
