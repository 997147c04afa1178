// A fingerspelling model, after spelling/transcriber.py and spelling/inference.py.

import { Tensor } from "../../vendor/onnxruntime.js";
import { openSession } from "../onnx.js";
import { checkRange } from "../options.js";
import { ctc } from "./ctc.js";
import { alternativesOf, textOf, wordsOf } from "./decoded.js";
import { atModelRate } from "./frames.js";
import { MAX_SECONDS, SlotTracker } from "./hands.js";
import { parseFrames } from "./landmarks.js";
import { Reading } from "./phrases.js";
import { LanguagePrior } from "./prior.js";
import { seq2seq } from "./seq2seq.js";

/** @import { Frame, Transcript } from "../../dactylo.js" */
/** @import { Decoding } from "../options.js" */
/** @import { Family, Network, Settings } from "./decoder.js" */

/** @type {Record<string, Family>} */
const FAMILIES = { ctc, seq2seq };

export class Transcriber {
  #family;
  #model;
  #priors;

  /**
   * @param {import("../site.js").SpellingEntry} entry
   * @param {import("../site.js").Files} files
   */
  static async load(entry, files) {
    const { architecture, columns } = JSON.parse(
      await files[`${entry.folder}/dactylo.json`].text(),
    );
    const family = FAMILIES[architecture.kind];
    if (!family)
      throw new Error(`A model of the kind ${architecture.kind} cannot run in a browser.`);
    const network = await openNetwork(files[`${entry.folder}/model.onnx`], columns);
    const priors = new Map();
    for (const [language, path] of Object.entries(entry.priors)) {
      priors.set(language, new LanguagePrior(await files[path].arrayBuffer()));
    }
    return new Transcriber(family, { network, alphabet: [...entry.alphabet] }, priors);
  }

  /**
   * @param {Family} family
   * @param {Pick<Settings, "network" | "alphabet">} model
   * @param {Map<string | null, LanguagePrior>} priors
   */
  constructor(family, model, priors) {
    this.#family = family;
    this.#model = model;
    this.#priors = priors;
  }

  /**
   * Read landmarks as one phrase.
   * @param {Frame[]} landmarks
   * @param {number} fps
   * @param {number} aspect
   * @param {Decoding} decoding
   */
  async transcribeClip(landmarks, fps, aspect, decoding) {
    checkRange("fps", fps, 1, 1000);
    checkRange("aspect", aspect, 1e-6, 1e6);
    if (landmarks.length / fps > MAX_SECONDS) {
      throw new RangeError(`A clip may last ${MAX_SECONDS / 3600} hours at most. Split it.`);
    }
    let frames = parseFrames(landmarks, aspect);
    if (this.#family.stableSlots) {
      const slots = new SlotTracker();
      frames = frames.map((frame) => slots.place(frame.filter((hand) => hand !== null)));
    }
    const decoded = await this.#family.read(this.#settings(decoding), atModelRate(frames, fps));
    return toTranscript(decoded, frames, decoding);
  }

  /**
   * Read a video's hands, phrase by phrase.
   * @param {import("./frames.js").Tracked[]} pictures
   * @param {Decoding} decoding
   */
  async transcribeTracked(pictures, decoding) {
    const reading = this.reading(decoding);
    await reading.push(pictures);
    await reading.endPhrase();
    return toTranscript(
      reading.unread,
      pictures.map(({ hands }) => hands),
      decoding,
    );
  }

  /** @param {Decoding} decoding */
  reading(decoding) {
    return new Reading(this.#family, this.#settings(decoding));
  }

  /**
   * @param {Decoding} decoding
   * @returns {Settings}
   */
  #settings({ language, characters, alternatives }) {
    return { ...this.#model, prior: this.#priors.get(language) ?? null, characters, alternatives };
  }
}

/**
 * Open a graph as a function of frames. Columns of the lips and arms are NaN, as for a video.
 * @param {Blob} graph
 * @param {string[]} columns Names such as x_left_hand_0.
 * @returns {Promise<Network>}
 */
async function openNetwork(graph, columns) {
  const session = await openSession(graph);
  const sources = columns.map((name) => {
    const [, axis, side, point] = name.match(/^([xyz])_(left|right)_hand_(\d+)$/) ?? [];
    return {
      slot: ["left", "right"].indexOf(side),
      point: Number(point),
      axis: "xyz".indexOf(axis),
    };
  });
  return async (frames) => {
    const values = new Float32Array(frames.length * columns.length);
    let at = 0;
    for (const frame of frames) {
      for (const { slot, point, axis } of sources) values[at++] = frame[slot]?.[point][axis] ?? NaN;
    }
    const landmarks = new Tensor("float32", values, [frames.length, columns.length]);
    const outputs = await session.run({ landmarks });
    return session.outputNames.map((name) => /** @type {Float32Array} */ (outputs[name].data));
  };
}

/**
 * @param {import("./decoded.js").Decoded} decoded
 * @param {unknown[][]} frames The hands that it was read from.
 * @param {Decoding} decoding
 * @returns {Transcript}
 */
function toTranscript(decoded, frames, { alternatives }) {
  const [ranked, text] = [alternativesOf(decoded), textOf(decoded.characters)];
  const words = wordsOf(decoded);
  let note = null;
  if (!frames.length) note = "no frames";
  else if (!frames.some((hands) => hands.some(Boolean))) note = "no hand was found";
  else if (!text) note = "no letter was read";
  return {
    source: null,
    id: null,
    text,
    confidence: text ? ranked[0].confidence : 0,
    characters: decoded.characters,
    words: alternatives ? words : words.map(({ readings, ...word }) => word),
    note,
    ...(alternatives && {
      alternatives: ranked.filter((each) => each.text).slice(0, alternatives),
    }),
  };
}
