// Text to the token ids that Python's tokenizers library gives.
//
// The JavaScript package of that name differs from it in many details, so the steps are joined
// here, and only those that agree come from the package. Any step not listed here is refused.
//
// One difference remains. The library's tables of marks, punctuation and decompositions stop at
// about Unicode 9, so some 900 newer characters, most of them of rare scripts, can get other ids.

import {
  BPE,
  ByteLevelPreTokenizer,
  SplitPreTokenizer,
  WordPiece,
} from "../../vendor/tokenizers.js";
import { normalizer, PUNCTUATION, strip, unsupported } from "./normalizers.js";

/** @typedef {Record<string, any>} Config A tokenizer.json, or a part of one. */

/** Python also counts four separators as whitespace. */
const PYTHON_SPACE = String.raw`[\p{White_Space}\x1c-\x1f]`;
/** What `\w` matches in Python's library. */
const WORD = String.raw`\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}`;
const BERT_WORD = new RegExp(
  String.raw`${PUNCTUATION}|(?:(?!${PUNCTUATION})\P{White_Space})+`,
  "gu",
);
/** How far an unknown character scores below a unigram model's rarest piece. */
const UNKNOWN_PENALTY = 10;

/**
 * Strip outer whitespace, turn CRLF into LF, and replace unpaired surrogates.
 * @param {string} text
 * @returns {string}
 */
export function cleanText(text) {
  return strip(text, PYTHON_SPACE, true, true)
    .replaceAll("\r\n", "\n")
    .replace(/\p{Cs}/gu, "?");
}

/** It never pads or truncates, and a typed "</s>" is text like any other. */
export class Tokenizer {
  #encode;

  /** @param {Config} json The parsed tokenizer.json. */
  constructor(json) {
    const normalize = normalizer(json.normalizer);
    const split = preTokenizer(json.pre_tokenizer);
    const encodeWord = model(json.model);
    /** @type {Config[]} */
    const added = json.added_tokens;
    const encodeNormalized = withAddedTokens(
      added
        .filter((token) => token.normalized)
        .map((token) => ({ ...token, content: normalize(token.content) })),
      (text) => split(text).flatMap(encodeWord),
    );
    this.#encode = withAddedTokens(
      added.filter((token) => !token.normalized),
      (text) => encodeNormalized(normalize(text)),
    );
    const [prefix, suffix] = specialTokens(json.post_processor);
    /** The ids that go before a text, such as that of [CLS]. */
    this.prefix = prefix;
    /** The ids that go after it. */
    this.suffix = suffix;
  }

  /**
   * @param {string} text
   * @returns {number[]} Its ids, without special tokens.
   */
  encode(text) {
    return this.#encode(cleanText(text));
  }
}

/**
 * Give each token that was added to the vocabulary its own id, and `encode` the text between.
 * @param {Config[]} tokens
 * @param {(text: string) => number[]} encode It never gets an empty text.
 * @returns {(text: string) => number[]}
 */
function withAddedTokens(tokens, encode) {
  const plain = tokens.filter((token) => !token.special);
  for (const token of plain) refuse(token, "an added token", ["single_word", "lstrip", "rstrip"]);
  const ids = new Map(plain.map((token) => [token.content, token.id]));
  // Special tokens are matched too, as no other token is looked for inside one.
  const longestFirst = tokens
    .map((token) => token.content)
    .sort((a, b) => b.length - a.length)
    .map((content) => content.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"));
  const pattern = new RegExp(longestFirst.join("|"), "g");
  return (text) => {
    const parts = [];
    let start = 0;
    for (const { 0: content, index } of ids.size ? text.matchAll(pattern) : []) {
      if (!ids.has(content)) continue;
      if (start < index) parts.push(encode(text.slice(start, index)));
      parts.push(ids.get(content));
      start = index + content.length;
    }
    if (start < text.length) parts.push(encode(text.slice(start)));
    return parts.flat();
  };
}

/**
 * @param {Config | null} config
 * @returns {(text: string) => string[]} What splits a text into words.
 */
function preTokenizer(config) {
  if (!config) return (text) => [text];
  switch (config.type) {
    case "Sequence": {
      const steps = /** @type {Config[]} */ (config.pretokenizers).map(preTokenizer);
      return (text) => steps.reduce((words, step) => words.flatMap(step), [text]);
    }
    case "BertPreTokenizer":
      return matches(BERT_WORD);
    case "Whitespace":
      return matches(new RegExp(`[${WORD}]+|[^${WORD}\\p{White_Space}]+`, "gu"));
    case "WhitespaceSplit":
      return matches(/\P{White_Space}+/gu);
    case "FixedLength":
      return matches(new RegExp(`.{1,${config.length}}`, "gsu"));
    case "Metaspace": {
      const { replacement: mark, prepend_scheme: scheme } = config;
      if (scheme === "first") throw unsupported('Metaspace with the prepend_scheme "first"');
      return (text) => {
        let marked = text.replaceAll(" ", mark);
        if (scheme === "always" && !marked.startsWith(mark)) marked = mark + marked;
        if (!config.split) return [marked];
        const [first, ...rest] = marked.split(mark);
        return [first, ...rest.map((word) => mark + word)].filter(Boolean);
      };
    }
    case "ByteLevel": {
      const step = new ByteLevelPreTokenizer(/** @type {any} */ (config));
      // JavaScript's \s has U+FEFF, and lacks U+0085.
      const source = step.pattern.source.replaceAll("\\s", "\\p{White_Space}");
      step.pattern = new RegExp(source.replaceAll("\\S", "\\P{White_Space}"), "gu");
      return (text) => step.pre_tokenize_text(text);
    }
    case "Split": {
      if (config.behavior !== "Isolated") throw unsupported(`Split as ${config.behavior}`);
      const step = new SplitPreTokenizer(/** @type {any} */ ({ ...config, invert: false }));
      return (text) => step.pre_tokenize_text(text);
    }
    default:
      throw unsupported(`the pre-tokenizer ${config.type}`);
  }
}

/**
 * @param {RegExp} pattern
 * @returns {(text: string) => string[]}
 */
function matches(pattern) {
  return (text) => text.match(pattern) ?? [];
}

/**
 * @param {Config} config
 * @returns {(word: string) => number[]} What gives a word's ids.
 */
function model(config) {
  /** @type {(token: string) => boolean} */
  const isKnown = (token) => Object.hasOwn(config.vocab, token);
  /** @type {(token: string) => number} */
  const idOf = (token) => config.vocab[isKnown(token) ? token : config.unk_token];
  switch (config.type) {
    case "WordLevel":
      return (word) => [idOf(word)];
    case "WordPiece": {
      const pieces = new WordPiece(/** @type {any} */ (config));
      return (word) => pieces.encode([word]).map(idOf);
    }
    case "BPE": {
      refuse(config, "BPE", [
        "dropout",
        "continuing_subword_prefix",
        "end_of_word_suffix",
        "fuse_unk",
        "byte_fallback",
      ]);
      const pieces = new BPE(/** @type {any} */ (config));
      pieces.max_length_to_cache = 0; // its cache is very slow when a few words keep recurring
      // Without an unknown token, an unknown character goes before its neighbours are merged.
      return (word) =>
        pieces.encode([config.unk_token ? word : [...word].filter(isKnown).join("")]).map(idOf);
    }
    case "Unigram":
      refuse(config, "Unigram", ["byte_fallback"]);
      if (config.unk_id === null) throw unsupported("Unigram without an unknown token");
      return unigram(config.vocab, config.unk_id);
    default:
      throw unsupported(`the model ${config.type}`);
  }
}

/**
 * SentencePiece's unigram model.
 * @param {[string, number][]} vocabulary Each piece and its log probability, in the order of ids.
 * @param {number} unknown The unknown token's id.
 * @returns {(word: string) => number[]} What gives the ids of a word's most likely pieces.
 */
function unigram(vocabulary, unknown) {
  const ids = new Map(vocabulary.map(([piece], id) => [piece, id]));
  const scores = vocabulary.map(([, score]) => asPythonReads(score));
  const unknownScore = scores.reduce((a, b) => Math.min(a, b)) - UNKNOWN_PENALTY;
  const longest = vocabulary.reduce((most, [piece]) => Math.max(most, piece.length), 2);

  return (word) => {
    // Viterbi's algorithm: `best[end]` is the last piece of the best way to cut the word up to there.
    const best = Array(word.length + 1).fill({ score: -Infinity });
    best[0] = { score: 0 };
    let start = 0;
    for (const char of word) {
      const next = start + char.length;
      for (let end = next; end <= Math.min(start + longest, word.length); end++) {
        const id = ids.get(word.slice(start, end));
        if (id === undefined && end > next) continue;
        const score = best[start].score + (id === undefined ? unknownScore : scores[id]);
        if (score > best[end].score) best[end] = { score, start, id: id ?? unknown };
      }
      start = next;
    }
    const pieces = [];
    for (let end = word.length; end > 0; end = best[end].start) {
      const { id } = best[end];
      if (id !== unknown || pieces.at(-1) !== unknown) pieces.push(id); // a run is one unknown token
    }
    return pieces.reverse();
  };
}

/**
 * Python's library reads a number as its digits over a power of ten, which may change the last
 * bit. That bit breaks the tie between the same pieces in another order, as in "-------".
 * @param {number} score
 * @returns {number}
 */
function asPythonReads(score) {
  const [digits, exponent] = score.toExponential().split("e");
  const [whole, fraction = ""] = digits.split(".");
  const places = fraction.length - Number(exponent);
  return places > 0 ? Number(whole + fraction) / Number(`1e${places}`) : score;
}

/**
 * @param {Config | null} config A post-processor.
 * @returns {number[][]} The ids that it puts before a text, and those that it puts after.
 */
function specialTokens(config) {
  if (!config || config.type === "ByteLevel") return [[], []];
  switch (config.type) {
    case "Sequence": {
      const steps = /** @type {Config[]} */ (config.processors).map(specialTokens);
      const adding = steps.filter((step) => step.flat().length);
      if (adding.length > 1) throw unsupported("several post-processors that add tokens");
      return adding[0] ?? [[], []];
    }
    case "BertProcessing":
    case "RobertaProcessing":
      return [[config.cls[1]], [config.sep[1]]];
    case "TemplateProcessing": {
      /** @type {Config[]} */
      const items = config.single;
      const before = items.slice(
        0,
        items.findIndex((item) => item.Sequence),
      );
      const after = items.slice(items.findLastIndex((item) => item.Sequence) + 1);
      return [before, after].map((side) =>
        side.flatMap((item) => config.special_tokens[item.SpecialToken.id].ids),
      );
    }
    default:
      throw unsupported(`the post-processor ${config.type}`);
  }
}

/**
 * Throw if any of a step's `options` is set.
 * @param {Config} config
 * @param {string} name
 * @param {string[]} options
 */
function refuse(config, name, options) {
  const option = options.find((each) => config[each]);
  if (option) throw unsupported(`${name} with ${option}`);
}
