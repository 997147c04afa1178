// The models' worker. `Remote` calls its exports.

import { startRuntime } from "./onnx.js";

/** @import { ClassifyOptions, Frame } from "../dactylo.js" */
/** @import { Decoding } from "./options.js" */
/** @import { Files, Index } from "./site.js" */
/** @import { Tracked } from "./spelling/frames.js" */

/** @type {import("./spelling/transcriber.js").Transcriber} */
let transcriber;
/** @type {import("./text/classifier.js").Classifier} */
let classifier;
/** @type {Map<number, import("./spelling/phrases.js").Reading>} */
const streams = new Map();

/**
 * A site has only the code of its own tasks.
 * @param {Index} index
 * @param {Files} files
 */
export async function load({ spelling, text, parts }, files) {
  for (const [path, names] of Object.entries(parts)) {
    files[path] = new Blob(names.map((name) => files[name]));
  }
  await startRuntime(files["vendor/onnxruntime.wasm"]);
  if (spelling) {
    const { Transcriber } = await import("./spelling/transcriber.js");
    transcriber = await Transcriber.load(spelling, files);
  }
  if (text) {
    const { Classifier } = await import("./text/classifier.js");
    classifier = await Classifier.load(text, files);
  }
}

/**
 * @param {(string | null)[]} texts
 * @param {ClassifyOptions} options
 */
export function classify(texts, options) {
  return classifier.classify(texts, options);
}

/**
 * @param {Frame[]} frames
 * @param {number} fps
 * @param {number} aspect
 * @param {Decoding} decoding
 */
export function transcribeClip(frames, fps, aspect, decoding) {
  return transcriber.transcribeClip(frames, fps, aspect, decoding);
}

/**
 * @param {Tracked[]} pictures
 * @param {Decoding} decoding
 */
export function transcribeTracked(pictures, decoding) {
  return transcriber.transcribeTracked(pictures, decoding);
}

/**
 * Start a stream, or start it afresh.
 * @param {number} id
 * @param {Decoding} decoding
 */
export function openStream(id, decoding) {
  streams.set(id, transcriber.reading(decoding));
}

/**
 * @param {number} id
 * @param {Tracked[]} pictures
 * @param {boolean} finish
 */
export async function readStream(id, pictures, finish) {
  const reading = streams.get(id);
  if (!reading) throw new Error("The stream was stopped.");
  await reading.push(pictures);
  if (finish) await reading.endPhrase();
  return reading.read();
}

/** @param {number} id */
export function closeStream(id) {
  streams.delete(id);
}
