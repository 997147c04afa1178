// An exported folder: its index, its downloads and its workers.

import { Remote } from "./remote.js";

/**
 * @typedef {object} Index site.json, which `api/site.py` writes. Paths are relative to it.
 * @property {string} version A hash of every file.
 * @property {Record<string, {size: number, hash: string}>} files
 * @property {string[]} model_files What the models' worker needs.
 * @property {Record<string, string[]>} parts The files that each large one is stored as.
 * @property {string[]} tracker_files What the hand tracker's worker needs.
 * @property {SpellingEntry | null} spelling
 * @property {TextEntry | null} text
 *
 * @typedef {object} SpellingEntry
 * @property {string} name
 * @property {string} folder
 * @property {string} alphabet
 * @property {string | null} language
 * @property {string[]} characters The values that the option of this name can have.
 * @property {Record<string, string>} priors The file of each language that the model can take.
 *
 * @typedef {object} TextEntry
 * @property {string} name
 * @property {string} folder
 * @property {string[]} labels
 * @property {{folder: string, order: number[]}[]} members `order` finds `labels` among its own.
 *
 * @typedef {Record<string, Blob>} Files Downloaded files, by their paths.
 */

export class Site {
  #base;
  #onProgress;
  #progress = { loaded: 0, total: 0 };
  /** @type {Map<string, Promise<Blob>>} */
  #downloads = new Map();

  /**
   * @param {string | URL} folder
   * @param {import("../dactylo.js").LoadOptions["onProgress"]} onProgress
   */
  static async open(folder, onProgress) {
    const base = new URL(folder, document.baseURI);
    if (base.origin !== location.origin) {
      throw new Error(`${base} is on another origin, and browsers start no worker from there.`);
    }
    base.pathname = base.pathname.replace(/\/?$/, "/");
    const response = await get(new URL("site.json", base), "no-cache");
    const index = await response.json().catch(() => null);
    if (!index?.files) throw new Error(`${base} is not a folder that dactylo exported.`);
    return new Site(base, index, onProgress);
  }

  /**
   * @param {URL} base
   * @param {Index} index
   * @param {import("../dactylo.js").LoadOptions["onProgress"]} onProgress
   */
  constructor(base, index, onProgress) {
    this.#base = base;
    this.index = index;
    this.#onProgress = onProgress;
  }

  /**
   * Download each file once.
   * @param {string[]} paths
   * @returns {Promise<Files>}
   */
  async download(paths) {
    const entries = paths.map(async (path) => {
      if (!this.#downloads.has(path)) this.#downloads.set(path, this.#fetch(path));
      return [path, await this.#downloads.get(path)];
    });
    return Object.fromEntries(await Promise.all(entries));
  }

  /**
   * @param {"models" | "tracker"} module
   * @returns {Remote<any>}
   */
  startWorker(module) {
    return new Remote(new Worker(new URL("runtime/worker.js", this.#base), { name: module }));
  }

  /** @param {string} path */
  async #fetch(path) {
    const { size, hash } = this.index.files[path];
    // With the hash in its address, no cache can pair an old graph with a new manifest.
    const url = new URL(`${path}?v=${hash}`, this.#base);
    let loaded = 0;
    const counter = new TransformStream({
      transform: (chunk, controller) => {
        loaded += chunk.length;
        this.#progress.loaded += chunk.length;
        this.#onProgress?.({ ...this.#progress });
        controller.enqueue(chunk);
      },
    });
    this.#progress.total += size;
    try {
      const { body } = await get(url, "default");
      const blob = await new Response(body?.pipeThrough(counter))
        .blob()
        .catch(() => unreachable(url));
      if (blob.size !== size) {
        throw new Error(`${url} has ${blob.size} bytes, and should have ${size}. Upload it again.`);
      }
      return blob;
    } catch (error) {
      this.#downloads.delete(path); // so that it can be tried again
      this.#progress.loaded -= loaded;
      this.#progress.total -= size;
      throw error;
    }
  }
}

/**
 * @param {URL} url
 * @param {RequestCache} cache
 */
async function get(url, cache) {
  const response = await fetch(url, { cache }).catch(() => unreachable(url));
  if (!response.ok) throw new Error(`Cannot download ${url}: the host says ${response.status}.`);
  return response;
}

/**
 * @param {URL} url
 * @returns {never}
 */
function unreachable(url) {
  throw new Error(`Cannot download ${url}. Check the connection.`);
}
