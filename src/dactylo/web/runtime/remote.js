/**
 * Calls the functions of a module that `worker.js` runs. They run one at a time, in order.
 * @template {Record<string, (...args: any[]) => any>} Module
 */
export class Remote {
  #worker;
  /** @type {{resolve: (value: any) => void, reject: (error: Error) => void}[]} */
  #waiting = [];
  /** @type {Error | null} */
  #failure = null;

  /** @param {Worker} worker */
  constructor(worker) {
    this.#worker = worker;
    worker.onmessage = ({ data: { value, error } }) => {
      const call = this.#waiting.shift();
      if (error) call?.reject(error);
      else call?.resolve(value);
    };
    worker.onerror = ({ message }) => {
      this.close(new Error(`A worker failed: ${message ?? "its script did not load"}.`));
    };
  }

  /**
   * @template {keyof Module} Name
   * @param {Name} name
   * @param {Parameters<Module[Name]>} args
   * @param {Transferable[]} transfer What to move to the worker, without a copy.
   * @returns {Promise<Awaited<ReturnType<Module[Name]>>>}
   */
  call(name, args, transfer = []) {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      this.#worker.postMessage({ name, args }, transfer);
      this.#waiting.push({ resolve, reject });
    });
  }

  /** End the worker, and reject every call from now on. */
  close(reason = new Error("The model was closed.")) {
    this.#failure ??= reason;
    this.#worker.terminate();
    for (const call of this.#waiting.splice(0)) call.reject(this.#failure);
  }
}
