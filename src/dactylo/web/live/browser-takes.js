// Takes in the browser's own database, from which the user downloads them as one file.

import { element } from "./dom.js";
import { Stored } from "./storage.js";

/** @import { Take, TakeStore } from "./backend.js" */

const MIN_SECONDS_PER_LETTER = 1 / 6; // with a hand in view. Nobody spells faster.

/** @implements {TakeStore} */
export class BrowserTakes {
  /** @type {TakeStore["listed"]} */
  listed = [];
  place = "this browser";
  /** When the takes were last downloaded. The page cannot see which names are free. */
  #stamp = new Stored("download", "tab", "");

  async sync() {
    const takes = await readAll();
    this.listed = takes.map(({ key, phrase }) => ({ key, phrase, saved: true }));
  }

  /** @param {Take} take */
  async add(take) {
    const { key, phrase, frames } = take;
    const seconds = frames.reduce(
      (sum, { time, hands }, at) => (at && hands.length ? sum + time - frames[at - 1].time : sum),
      0,
    );
    if (seconds < MIN_SECONDS_PER_LETTER * phrase.length) {
      throw new Error("No hand was in view for long enough. Record it again.");
    }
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
    if (!this.#stamp.get()) return { commands: [], note: "" };
    const out = `mine-${this.#stamp.get()}`;
    const commands = [
      ["dactylo", "train", "spelling", this.#fileName, "--from", "builtin", "--out", out],
      ["dactylo", "serve", out],
    ];
    const note = `If you have the folder of the model ${model}, name it in place of builtin.`;
    return { commands, note: model && model !== "builtin" ? note : "" };
  }

  async download() {
    this.#stamp.set(timeStamp());
    const lines = (await readAll()).map(
      ({ phrase, frames }) => `${JSON.stringify({ phrase, frames })}\n`,
    );
    const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
    Object.assign(element("a"), { href, download: this.#fileName }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  get #fileName() {
    return `takes-${this.#stamp.get()}.jsonl`;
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
