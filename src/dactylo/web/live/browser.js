// The backend of an exported site: everything runs in this browser, through dactylo.js.

import { load } from "../dactylo.js";
import { BrowserTakes } from "./browser-takes.js";
import { ALTERNATIVES, setText } from "./common.js";
import { $ } from "./dom.js";

/** @import { DecodingOptions, Model, Stream } from "../dactylo.js" */
/** @import * as types from "./backend.js" */

/** @param {number} bytes */
const megabytes = (bytes) => Math.round(bytes / 1e6);

/** @type {(settings: types.Settings) => DecodingOptions} */
const decodingOf = ({ literal, characters }) => ({
  alternatives: literal ? 0 : ALTERNATIVES,
  language: literal ? "none" : undefined,
  characters,
});

/** @implements {types.Backend} */
export class Backend {
  problem = "Loading…";
  takes = new BrowserTakes();
  #video;
  /** @type {Promise<Model> | undefined} */
  #loading;
  #onProblem = () => {};
  /** @type {Stream | undefined} */
  #stream;
  /** @type {DecodingOptions} */
  #decoding = {};

  /** @param {HTMLVideoElement} video */
  constructor(video) {
    this.#video = video;
  }

  get #model() {
    this.#loading ??= this.#load();
    return this.#loading;
  }

  /** @type {types.Backend["start"]} */
  async start(listeners, settings) {
    this.#onProblem = listeners.onProblem;
    this.clear(settings);
    try {
      const model = await this.#model;
      const namesOf = (/** @type {{name: string} | null} */ entry) => (entry ? [entry.name] : []);
      const { spelling, text } = model;
      /** @type {types.Models["characters"]} */
      const characters = spelling ? { [spelling.name]: spelling.characters } : {};
      listeners.onModels({ spelling: namesOf(spelling), text: namesOf(text), characters });
      this.#setProblem("");
      if (model.spelling) this.#read(model, listeners);
      keepOffline();
    } catch (error) {
      this.#fail(/** @type {Error} */ (error));
    }
  }

  /** @type {types.Backend["clear"]} */
  clear(settings) {
    if (settings) this.#decoding = decodingOf(settings);
    this.#stream?.clear(this.#decoding);
  }

  finish() {
    this.#stream?.finish();
  }

  /** @type {types.Backend["transcribe"]} */
  async transcribe(file, settings, onProgress) {
    return [await (await this.#model).transcribe(file, { ...decodingOf(settings), onProgress })];
  }

  /** @type {types.Backend["classify"]} */
  async classify(text) {
    return (await (await this.#model).classify([text]))[0];
  }

  async #load() {
    const bar = $("#loading", HTMLProgressElement);
    try {
      return await load(new URL("..", import.meta.url), {
        onProgress: ({ loaded, total }) => {
          if (!bar.isConnected) return; // another file has failed
          Object.assign(bar, { hidden: false, max: total, value: loaded });
          this.#setProblem(`Loading ${megabytes(total)} MB. Your browser keeps it for next time.`);
        },
      });
    } finally {
      bar.remove();
    }
  }

  /**
   * @param {Model} model
   * @param {types.Listeners} listeners
   */
  #read(model, { onText, onHands }) {
    const onError = (/** @type {Error} */ error) => this.#fail(error);
    this.#stream = model.stream(this.#video, onText, { ...this.#decoding, onHands, onError });
  }

  /** @param {Error} error */
  #fail(error) {
    this.#setProblem(`${error.message} Reload the page to try again.`);
  }

  /** @param {string} problem */
  #setProblem(problem) {
    this.problem = problem;
    this.#onProblem();
  }
}

/** Have the service worker copy the site. The browser's cache has most of it by now. */
async function keepOffline() {
  if (!navigator.serviceWorker) return; // only secure pages have one
  try {
    const { version } = await (await fetch("site.json", { cache: "no-cache" })).json();
    await navigator.serviceWorker.register(`offline.js?v=${version}`);
  } catch (error) {
    console.warn("The site cannot be kept for use offline.", error);
  }
  await navigator.serviceWorker.ready;
  setText("#offline", "It now opens offline too.");
}
