// Runs the models of `dactylo export --format web`. dactylo.d.ts describes the API.

import { checkDecoding, checkOptions } from "./runtime/options.js";
import { Site } from "./runtime/site.js";
import { LiveStream } from "./runtime/stream.js";
import { trackVideo } from "./runtime/video.js";

/** @import * as api from "./dactylo.js" */
/** @import { Remote } from "./runtime/remote.js" */
/** @typedef {Remote<typeof import("./runtime/models.js")>} Models */

/** @type {typeof api.load} */
export async function load(folder = new URL(".", import.meta.url), options = {}) {
  checkOptions(options, ["onProgress", "tracker"]);
  const site = await Site.open(folder, options.onProgress);
  const [files] = await Promise.all([
    site.download(site.index.model_files),
    options.tracker === false ? null : site.download(site.index.tracker_files),
  ]);
  /** @type {Models} */
  const models = site.startWorker("models");
  try {
    await models.call("load", [site.index, files]);
  } catch (error) {
    models.close();
    throw error;
  }
  return new Model(site, models);
}

/** @implements {api.Model} */
class Model {
  #site;
  #models;
  #closing = new AbortController();

  /**
   * @param {Site} site
   * @param {Models} models
   */
  constructor(site, models) {
    this.#site = site;
    this.#models = models;
    const { spelling, text } = site.index;
    this.spelling = spelling && {
      name: spelling.name,
      alphabet: spelling.alphabet,
      characters: /** @type {api.Characters[]} */ ([...new Set(["all", ...spelling.characters])]),
    };
    this.text = text && { name: text.name, labels: text.labels };
  }

  /** @type {api.Model["classify"]} */
  async classify(texts, options = {}) {
    if (!this.text) throw new Error("This site has no text model. Export one to label texts.");
    checkOptions(options, ["threshold", "top"]);
    return this.#models.call("classify", [typeof texts === "string" ? [texts] : texts, options]);
  }

  /** @type {api.Model["transcribe"]} */
  async transcribe(source, options = {}) {
    const decoding = this.#decoding(options, ["fps", "aspect", "onProgress"]);
    if (Array.isArray(source)) {
      const { fps = 30, aspect = 1 } = options;
      return this.#models.call("transcribeClip", [source, fps, aspect, decoding]);
    }
    if (!(source instanceof Blob)) {
      throw new TypeError("Give a video as a Blob or a File, or landmarks as an array of frames.");
    }
    const frames = await trackVideo(this.#site, source, this.#closing.signal, options.onProgress);
    const transcript = await this.#models.call("transcribeTracked", [frames, decoding]);
    return { ...transcript, source: source instanceof File ? source.name : null };
  }

  /** @type {api.Model["stream"]} */
  stream(video, onText, options = {}) {
    if (!(video instanceof HTMLVideoElement)) throw new TypeError("Give a <video> element.");
    const decoding = this.#decoding(options, ["onHands", "onError"]);
    const listeners = { onText, onHands: options.onHands, onError: options.onError };
    const stream = new LiveStream(this.#site, this.#models, video, decoding, listeners);
    this.#closing.signal.addEventListener("abort", () => stream.close());
    return stream;
  }

  close() {
    this.#closing.abort(new Error("The model was closed."));
    this.#models.close();
  }

  /**
   * @param {api.DecodingOptions} options
   * @param {string[]} others The method's own options.
   */
  #decoding(options, others) {
    const { spelling } = this.#site.index;
    if (!spelling)
      throw new Error("This site has no fingerspelling model. Export one to read hands.");
    return checkDecoding(spelling, options, others);
  }
}
