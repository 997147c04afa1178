// Reads a playing <video>. The tracker and the model each have a worker, so neither waits for the
// other, and pictures that come while the tracker is busy are dropped.

import { checkDecoding } from "./options.js";
import { capture, startTracker } from "./pictures.js";
import { FPS, PAUSE_FRAMES } from "./spelling/hands.js";

/** @import * as api from "../dactylo.js" */
/** @import { Remote } from "./remote.js" */
/** @import { SpellingEntry } from "./site.js" */
/** @import { Tracked } from "./spelling/frames.js" */
/**
 * @typedef {object} Listeners
 * @property {(live: api.LiveText) => void} onText
 * @property {api.StreamOptions["onHands"]} onHands
 * @property {api.StreamOptions["onError"]} onError
 */

const MAX_IN_FLIGHT = 2; // one picture being tracked, and the next one ready
const REST_FACTOR = 4; // the model works a fifth of the time, which leaves the rest to the tracker
const MAX_REST_MS = 500;

let streamCount = 0;

/** @implements {api.Stream} */
export class LiveStream {
  #id = streamCount++;
  #site;
  #models;
  #video;
  #decoding;
  #listeners;
  #closed = new AbortController();
  /** @type {import("./pictures.js").Tracker | null} */
  #tracker = null;
  /** @type {Set<Promise<void>>} */
  #inFlight = new Set();
  /** @type {Tracked[]} The pictures that the model has not had yet. */
  #unread = [];
  #isReading = false;
  #clears = 0; // a result from before the last `clear` is dropped
  #frameCallback = 0;
  #seconds = 0;
  #lastClock = NaN;
  /** @type {Promise<void> | undefined} */
  #stopping;

  /**
   * @param {import("./site.js").Site} site
   * @param {Remote<typeof import("./models.js")>} models
   * @param {HTMLVideoElement} video
   * @param {import("./options.js").Decoding} decoding
   * @param {Listeners} listeners
   */
  constructor(site, models, video, decoding, listeners) {
    this.#site = site;
    this.#models = models;
    this.#video = video;
    this.#decoding = decoding;
    this.#listeners = listeners;
    this.clear();
    this.#run(this.#start());
    video.addEventListener("ended", () => this.finish(), { signal: this.#closed.signal });
  }

  async finish() {
    await Promise.all(this.#inFlight);
    if (!this.#closed.signal.aborted) await this.#run(this.#read(true));
  }

  /** @param {api.DecodingOptions} [options] */
  clear(options) {
    const model = /** @type {SpellingEntry} */ (this.#site.index.spelling);
    if (options) this.#decoding = checkDecoding(model, options);
    this.#clears++;
    this.#unread = [];
    this.#run(this.#models.call("openStream", [this.#id, this.#decoding]));
  }

  stop() {
    this.#video.cancelVideoFrameCallback(this.#frameCallback);
    this.#stopping ??= this.finish().then(() => this.close());
    return this.#stopping;
  }

  /** Stop at once, without a last reading. */
  close() {
    this.#closed.abort();
    this.#video.cancelVideoFrameCallback(this.#frameCallback);
    this.#tracker?.close();
    this.#run(this.#models.call("closeStream", [this.#id]));
  }

  async #start() {
    const tracker = await startTracker(this.#site, true);
    this.#tracker = tracker;
    if (this.#stopping || this.#closed.signal.aborted) return tracker.close();
    /** @type {VideoFrameRequestCallback} */
    const onFrame = (now, { mediaTime }) => {
      this.#frameCallback = this.#video.requestVideoFrameCallback(onFrame);
      if (!this.#advance(now, mediaTime) || this.#inFlight.size >= MAX_IN_FLIGHT) return;
      const tracking = this.#run(this.#track(tracker, this.#seconds));
      this.#inFlight.add(tracking);
      tracking.then(() => this.#inFlight.delete(tracking));
    };
    this.#frameCallback = this.#video.requestVideoFrameCallback(onFrame);
  }

  /**
   * Move the stream's time to a new picture, and return whether that is later than the last.
   * A file has its own clock, whatever its speed. Where that runs back, a new phrase begins.
   * @param {number} now
   * @param {number} mediaTime
   */
  #advance(now, mediaTime) {
    const clock = this.#video.srcObject ? now / 1000 : mediaTime;
    const elapsed = clock - this.#lastClock;
    this.#lastClock = clock;
    this.#seconds += elapsed >= 0 ? elapsed : (PAUSE_FRAMES + 1) / FPS;
    return elapsed !== 0;
  }

  /**
   * @param {import("./pictures.js").Tracker} tracker
   * @param {number} seconds
   */
  async #track(tracker, seconds) {
    const clears = this.#clears;
    const picture = await capture(this.#video).catch(() => null); // the camera has just stopped
    const hands = picture && (await tracker.call("find", [picture, seconds], [picture]));
    if (!hands || clears !== this.#clears) return;
    this.#unread.push({ hands, seconds });
    this.#listeners.onHands?.(hands, seconds);
    if (!this.#isReading) this.#run(this.#readWhileUnread());
  }

  async #readWhileUnread() {
    this.#isReading = true;
    while (this.#unread.length && !this.#closed.signal.aborted) {
      const started = performance.now();
      await this.#read(false);
      // The model reruns the phrase however few frames are new, so let more of them gather.
      const rest = Math.min(REST_FACTOR * (performance.now() - started), MAX_REST_MS);
      await new Promise((resolve) => setTimeout(resolve, rest));
    }
    this.#isReading = false;
  }

  /** @param {boolean} finish */
  async #read(finish) {
    const clears = this.#clears;
    const live = await this.#models.call("readStream", [this.#id, this.#unread.splice(0), finish]);
    if (clears === this.#clears) this.#listeners.onText(live);
  }

  /**
   * Wait for some work. Its failure closes the stream.
   * @param {Promise<unknown>} work
   */
  async #run(work) {
    try {
      await work;
    } catch (error) {
      if (this.#closed.signal.aborted) return;
      this.close();
      (this.#listeners.onError ?? reportError)(/** @type {Error} */ (error));
    }
  }
}
