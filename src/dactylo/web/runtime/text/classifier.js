// A text model or an ensemble, after text/classifier.py and text/inference.py.

import { Tensor } from "../../vendor/onnxruntime.js";
import { openSession } from "../onnx.js";
import { checkRange } from "../options.js";
import { calibrate, decide, familiarityOf, limitsOf, softmax } from "./scores.js";
import { cleanText } from "./tokenizer.js";
import { Windower } from "./windows.js";

/** @import { Classification, ClassifyOptions } from "../../dactylo.js" */
/** @import { Files, TextEntry } from "../site.js" */
/** @import { Rule } from "./scores.js" */
/**
 * @typedef {(text: string) => Promise<{scores: number[], familiarity: number | undefined}>} Member
 */

const MAX_CHARACTERS = 1_000_000;

/** @param {Blob} file */
const readJson = async (file) => JSON.parse(await file.text());

/** Averages its members' calibrated scores. A single model is an ensemble of one. */
export class Classifier {
  #rule;
  #members;

  /**
   * @param {TextEntry} entry
   * @param {Files} files
   */
  static async load({ folder, members }, files) {
    const opened = [];
    for (const member of members) opened.push(await openMember(member, files));
    return new Classifier(await readJson(files[`${folder}/dactylo.json`]), opened);
  }

  /**
   * @param {Rule} rule
   * @param {Member[]} members
   */
  constructor(rule, members) {
    this.#rule = rule;
    this.#members = members;
  }

  /**
   * @param {(string | null)[]} texts
   * @param {ClassifyOptions} options
   */
  async classify(texts, { threshold, top = 0 }) {
    const limits = limitsOf(this.#rule, threshold);
    checkRange("top", top, 0, Infinity);
    if (!Array.isArray(texts) || !texts.every((text) => text == null || typeof text === "string")) {
      throw new TypeError("Give the texts as an array of strings.");
    }
    // A string's length counts some characters twice.
    if (
      texts.some(
        (text) => text && text.length > MAX_CHARACTERS && [...text].length > MAX_CHARACTERS,
      )
    ) {
      throw new RangeError("A text is over 1,000,000 characters. Split it.");
    }
    const results = [];
    for (const text of texts) results.push(await this.#classify(text ?? "", limits, top));
    return results;
  }

  /**
   * @param {string} text
   * @param {Map<string, number>} limits
   * @param {number} top
   * @returns {Promise<Classification>}
   */
  async #classify(text, limits, top) {
    const named = (/** @type {string[]} */ labels) =>
      this.#rule.multi_label ? { labels } : { label: labels[0] ?? null };
    if (!cleanText(text))
      return { ...named([]), confidence: null, scores: {}, ...(top && { top: [] }) };

    const scores = this.#rule.labels.map(() => 0);
    let familiarity = 0; // NaN unless every member can tell
    for (const member of this.#members) {
      const scored = await member(text);
      for (const [at, score] of scored.scores.entries()) scores[at] += score / this.#members.length;
      familiarity += (scored.familiarity ?? NaN) / this.#members.length;
    }
    const { ranked, chosen, confidence } = decide(this.#rule, scores, limits);
    return {
      ...named(chosen.map(({ label }) => label)),
      confidence,
      scores: Object.fromEntries(this.#rule.labels.map((label, at) => [label, scores[at]])),
      ...(!Number.isNaN(familiarity) && { familiarity }),
      ...(top && { top: ranked.slice(0, top) }),
    };
  }
}

/**
 * @param {TextEntry["members"][0]} member
 * @param {Files} files
 * @returns {Promise<Member>}
 */
async function openMember({ folder, order }, files) {
  const manifest = await readJson(files[`${folder}/dactylo.json`]);
  const windower = new Windower(await readJson(files[`${folder}/tokenizer.json`]), manifest.window);
  const session = await openSession(files[`${folder}/model.onnx`]);
  return async (text) => {
    const { logits, similarity } = await runPooled(session, windower.cut(text));
    const scores = calibrate(manifest, logits);
    return {
      scores: order.map((at) => scores[at]),
      familiarity: familiarityOf(manifest, similarity, scores),
    };
  };
}

/**
 * Run each window alone, which needs no padding, and weight them by the softmax of their relevance.
 * @param {import("../../vendor/onnxruntime.js").InferenceSession} session
 * @param {number[][]} windows `[windows][tokens]`
 */
async function runPooled(session, windows) {
  /** @type {Record<string, Float32Array>[]} */
  const outputs = [];
  for (const ids of windows) {
    const shape = [1, ids.length];
    const tensors = await session.run({
      input_ids: new Tensor("int64", ids, shape),
      attention_mask: new Tensor("int64", Array(ids.length).fill(1), shape),
    });
    const entries = Object.entries(tensors).map(([name, { data }]) => [name, data]);
    outputs.push(Object.fromEntries(entries));
  }
  const weights = softmax(outputs.map(({ relevance }) => relevance[0]));
  const pool = (/** @type {string} */ name) =>
    Array.from(outputs[0][name] ?? [], (_, at) =>
      outputs.reduce((sum, output, window) => sum + weights[window] * output[name][at], 0),
    );
  return { logits: pool("logits"), similarity: pool("similarity").at(0) };
}
