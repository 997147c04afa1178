// Takes on the server's disk. The browser keeps each one until the server has it.

import { call, Refusal } from "./http.js";
import { Stored } from "./storage.js";

/** @import { Take, TakeStore } from "./backend.js" */
/** @typedef {{folder: string, takes: {id: number, key: string, phrase: string}[]}} Recorded */

const UNUSABLE_TAKE = [400, 413, 422]; // statuses after which sending it again cannot help

/** @implements {TakeStore} */
export class ServerTakes {
  /** @type {Stored<Take[]>} The unsaved takes, which all tabs share. */
  #queue = new Stored("takes", "browser", /** @type {Take[]} */ ([]));
  /** @type {Recorded} */
  #recorded = { folder: "the server's folder", takes: [] };

  get listed() {
    const saved = this.#recorded.takes.map(({ key, phrase }) => ({ key, phrase, saved: true }));
    const unsaved = this.#queue.get().filter((take) => !saved.some(({ key }) => key === take.key));
    return [...saved, ...unsaved.map(({ key, phrase }) => ({ key, phrase, saved: false }))];
  }

  get place() {
    return this.#recorded.folder;
  }

  sync() {
    return exclusively(async () => {
      // An earlier release queued takes without keys.
      this.#queue.set(
        this.#queue.get().map((take) => ({ ...take, key: take.key ?? crypto.randomUUID() })),
      );
      let refusal;
      for (const take of this.#queue.get()) {
        try {
          this.#recorded = await call("v1/recordings", take);
        } catch (error) {
          if (!(error instanceof Refusal && UNUSABLE_TAKE.includes(error.status))) throw error;
          refusal = error;
        }
        this.#unqueue(take.key);
      }
      this.#recorded = await call("v1/recordings");
      if (refusal) throw refusal;
    });
  }

  /** @param {Take} take */
  async add(take) {
    if (!this.#queue.set([...this.#queue.get(), take])) {
      this.#recorded = await call("v1/recordings", take); // the browser has no room for it
      this.#unqueue(take.key);
    }
    await this.sync();
  }

  /** @param {string} key */
  remove(key) {
    return exclusively(async () => {
      const wasQueued = this.#unqueue(key);
      try {
        // Numbers are used again, so look this one up afresh. A queued take may have arrived too.
        this.#recorded = await call("v1/recordings");
      } catch (error) {
        if (wasQueued) return;
        throw error;
      }
      const saved = this.#recorded.takes.find((take) => take.key === key);
      if (saved) this.#recorded = await call(`v1/recordings/${saved.id}`, null, "DELETE");
    });
  }

  /** @param {string} model */
  async commands(model) {
    const { start, out, others, options } = await call(
      `v1/restart?${new URLSearchParams(model && { model })}`,
    );
    if (options.token) options.token = "TOKEN"; // too short to be accepted as it is
    const flags = Object.entries(options).flatMap(([name, values]) => {
      const flag = `--${name.replaceAll("_", "-")}`;
      return values === true ? [flag] : [values].flat().flatMap((value) => [flag, String(value)]);
    });
    const commands = [
      ["dactylo", "train", "spelling", options.recordings, "--from", start, "--out", out],
      ["dactylo", "serve", out, ...others, ...flags],
    ];
    return { commands, note: options.token ? "Put your own token in place of TOKEN." : "" };
  }

  /**
   * Return whether the take was in the queue.
   * @param {string} key
   */
  #unqueue(key) {
    const queued = this.#queue.get();
    this.#queue.set(queued.filter((take) => take.key !== key));
    return queued.some((take) => take.key === key);
  }
}

/**
 * Run one task at a time, across tabs. Only a secure page has locks, and only such a page records.
 * @param {() => Promise<void>} task
 */
async function exclusively(task) {
  await (navigator.locks?.request("dactylo takes", task) ?? task());
}
