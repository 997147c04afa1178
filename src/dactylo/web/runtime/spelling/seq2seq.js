// Looks up an encoder-decoder's tokens, after spelling/models/seq2seq/decoder.py.
// Its greedy decoding is inside the graph.

import { concatenate, NOTHING, round, textOf } from "./decoded.js";
import { MAX_WINDOW_FRAMES } from "./decoder.js";
import { orderLeftRight } from "./hands.js";

/** @type {import("./decoder.js").Family} */
export const seq2seq = {
  stableSlots: false,

  async read({ network, alphabet }, frames) {
    let whole = NOTHING;
    for (let start = 0; start < frames.length; start += MAX_WINDOW_FRAMES) {
      const outputs = await network(frames.slice(start, start + MAX_WINDOW_FRAMES));
      const [tokens, confidences] = outputs.map((output) => Array.from(output, Number));
      const characters = tokens
        .filter((token) => token < alphabet.length)
        .map((token, at) => {
          return {
            char: alphabet[token],
            start: null,
            end: null,
            confidence: round(confidences[at], 4),
          };
        });
      // The end token's probability counts too. Positions that were not decoded have 0.
      const logProbability = confidences
        .slice(0, characters.length + 1)
        .reduce((sum, confidence) => sum + Math.log(confidence || 1), 0);
      const hypotheses = [{ text: textOf(characters), logProbability }];
      whole = concatenate(whole, { characters, hypotheses });
    }
    return whole;
  },

  startPhrase(settings) {
    /** @type {import("./hands.js").Slots[]} */
    const frames = [];
    return {
      async push(frame) {
        if (frames.push(frame) < MAX_WINDOW_FRAMES) return NOTHING;
        return seq2seq.read(settings, orderLeftRight(frames.splice(0)));
      },
      tail: () => seq2seq.read(settings, orderLeftRight(frames)),
    };
  },
};
