// A tokenizer's first step: rewriting a text's characters, as Python's tokenizers library does.

import { ReplaceNormalizer } from "../../vendor/tokenizers.js";

/** @typedef {import("./tokenizer.js").Config} Config */
/** @typedef {(text: string) => string} Normalize */

export const PUNCTUATION = String.raw`[\p{P}!-/:-@[-\x60{-~]`;
const CONTROL = /(?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\ufffd]/gu;
const CHINESE =
  /[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\u{20000}-\u{2a6df}\u{2a700}-\u{2b81f}\u{2b920}-\u{2ceaf}\u{2f800}-\u{2fa1f}]/gu;

/**
 * @param {Config | null} config
 * @returns {Normalize}
 */
export function normalizer(config) {
  if (!config) return (text) => text;
  switch (config.type) {
    case "Sequence": {
      const steps = /** @type {Config[]} */ (config.normalizers).map(normalizer);
      return (text) => steps.reduce((result, step) => step(result), text);
    }
    case "NFC":
    case "NFD":
    case "NFKC":
    case "NFKD":
      return (text) => text.normalize(config.type);
    case "Lowercase":
      return lowercase;
    case "StripAccents":
      return (text) => text.replace(/\p{M}/gu, "");
    case "Strip":
      return (text) => strip(text, "\\p{White_Space}", config.strip_left, config.strip_right);
    case "Replace": {
      const content = config.content.replaceAll("$", "$$$$"); // or "$&" would be the match
      const step = new ReplaceNormalizer(/** @type {any} */ ({ ...config, content }));
      return (text) => step.normalize(text);
    }
    case "BertNormalizer":
      return (text) => normalizeForBert(text, config);
    case "Precompiled":
      return precompiled(config.precompiled_charsmap);
    default:
      throw unsupported(`the normalizer ${config.type}`);
  }
}

/**
 * @param {string} part
 * @returns {Error}
 */
export function unsupported(part) {
  return new Error(`This model's tokenizer uses ${part}, which cannot run in a browser.`);
}

/**
 * @param {string} text
 * @param {string} space A character class.
 * @param {boolean} left
 * @param {boolean} right
 * @returns {string}
 */
export function strip(text, space, left, right) {
  const rest = left ? text.replace(new RegExp(`^${space}+`, "u"), "") : text;
  // Without the lookbehind, the time would grow with the square of an inner run of spaces.
  return right ? rest.replace(new RegExp(`(?<!${space})${space}+$`, "u"), "") : rest;
}

/** @type {Normalize} One character at a time, so a word's last sigma is like any other. */
function lowercase(text) {
  return text.replaceAll("Σ", "σ").toLowerCase();
}

/**
 * @param {string} text
 * @param {Config} config
 * @returns {string}
 */
function normalizeForBert(text, config) {
  if (config.clean_text) text = text.replace(CONTROL, "").replace(/\p{White_Space}/gu, " ");
  if (config.handle_chinese_chars) text = text.replace(CHINESE, " $& ");
  if (config.strip_accents ?? config.lowercase)
    text = text.normalize("NFD").replace(/\p{Mn}/gu, "");
  return config.lowercase ? lowercase(text) : text;
}

/**
 * SentencePiece's table of replacements.
 * @param {string} base64 The size of a double-array trie of UTF-8 bytes, that trie, and the
 *   replacements that its leaves point to, each ending in a zero.
 * @returns {Normalize}
 */
function precompiled(base64) {
  const table = Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));
  const size = new DataView(table.buffer).getUint32(0, true);
  const trie = new Int32Array(table.buffer, 4, size / 4);
  const replacements = table.subarray(4 + size);
  const encoder = new TextEncoder();
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const graphemes = new Intl.Segmenter();

  /** @type {(node: number) => number} Where a node's children are. */
  const children = (node) => node ^ ((trie[node] >>> 10) << (trie[node] & 0x200 ? 8 : 0));

  /** @type {(part: string) => string | undefined} The replacement of its shortest listed prefix. */
  function lookUp(part) {
    const bytes = encoder.encode(part);
    if (bytes.length > 5) return; // the library takes a longer grapheme a character at a time
    let node = 0;
    for (const byte of bytes) {
      node = children(node) ^ byte;
      if (!byte || (trie[node] & 0x800000ff) !== byte) return;
      if (trie[node] & 0x100) {
        const start = trie[children(node)] & 0x7fffffff;
        return decoder.decode(replacements.subarray(start, replacements.indexOf(0, start)));
      }
    }
  }

  return (text) => {
    /** @type {Map<string, string>} */
    const seen = new Map();
    return Array.from(graphemes.segment(text), ({ segment }) => {
      if (!seen.has(segment)) {
        seen.set(
          segment,
          lookUp(segment) ?? segment.replace(/./gsu, (char) => lookUp(char) ?? char),
        );
      }
      return seen.get(segment);
    }).join("");
  };
}
