// The language prior, after spelling/decoding/language.py, which explains its mixture.

const ORDER = 5;
const BOUNDARY = ".";
const SYMBOLS = `${BOUNDARY}abcdefghijklmnopqrstuvwxyz`;
const COST_UNIT = 0.1;
const MIXTURE = {
  word: 0.45,
  name: 0.15,
  loneLetter: 0.12,
  number: 0.08,
  letters: 0.04,
  any: 0.16,
};
const LONE_AFTER_WORD = 0.2;
const PAIR_SHARE = 0.7;
const END_PROBABILITY = 0.2;
const CHARACTERS = 36;
const UNIFORM_SHARE = 0.03;
const BACKOFF = 4;
const MAX_SCORED = 40;
const MAX_CACHED = 2 ** 15;

/** Scores a word by how much likelier it is than a random string of its length. */
export class LanguagePrior {
  #keys;
  #counts;
  #words;
  #wordsBefore; // the summed probability of the words before each
  #pairStarts;
  #pairWords;
  #pairsBefore;
  /** @type {Map<string, number[]>} */
  #cache = new Map();

  /** @param {ArrayBuffer} file The safetensors file that scripts/build_language_prior.py makes. */
  constructor(file) {
    const start = 8 + new DataView(file).getUint32(0, true);
    const header = JSON.parse(new TextDecoder().decode(file.slice(8, start)));
    const bytes = (/** @type {string} */ name) => {
      const [from, to] = header[name].data_offsets;
      return file.slice(start + from, start + to);
    };
    this.#keys = new Uint32Array(bytes("ngram_keys"));
    this.#counts = new Float32Array(bytes("ngram_counts"));
    this.#words = new TextDecoder().decode(bytes("words")).split("\n");
    this.#wordsBefore = cumulative(new Uint8Array(bytes("word_costs")));
    this.#pairStarts = new Uint32Array(bytes("pair_starts"));
    this.#pairWords = new Uint16Array(bytes("pair_words"));
    this.#pairsBefore = cumulative(new Uint8Array(bytes("pair_costs")));
  }

  /**
   * Return the log-odds bonus of a word or, unless `finished`, of words that start so.
   * @param {string} whole
   * @param {boolean} finished
   * @returns {number}
   */
  bonus(whole, finished, previous = "") {
    if (!whole) return 0;
    if (/[^\p{L}\p{N}]/u.test(whole)) {
      // Punctuation parts the words of an address, but not "don't".
      const pieces = whole.replaceAll("'", "").split(/[^\p{L}\p{N}]/u);
      const last = this.bonus(pieces.pop() ?? "", finished);
      return pieces.reduce((total, piece) => total + this.bonus(piece, true), last);
    }
    const word = whole.slice(0, MAX_SCORED);
    const { length } = word;
    let odds = MIXTURE.any;
    if (/^[0-9]+$/.test(word)) {
      odds += MIXTURE.number * (CHARACTERS / 10) ** length;
    } else if (/^[a-z]+$/.test(word)) {
      odds += MIXTURE.letters * (CHARACTERS / 26) ** length;
      let probability = MIXTURE.word * this.#frequency(word, finished, previous);
      probability += MIXTURE.name * this.#spelling(finished ? word + BOUNDARY : word);
      if (length === 1) probability += (MIXTURE.loneLetter / 26) * (previous ? LONE_AFTER_WORD : 1);
      const ofLength = (1 - END_PROBABILITY) ** (length - 1) * (finished ? END_PROBABILITY : 1);
      odds += (probability * CHARACTERS ** length) / ofLength;
    }
    return Math.log(odds);
  }

  /**
   * Return the probability after `previous` of a word, or of all that start so.
   * @param {string} word
   * @param {boolean} finished
   * @param {string} previous
   */
  #frequency(word, finished, previous) {
    const first = bisect(this.#words, word);
    const end = bisect(this.#words, word + (finished ? " " : "~"), first);
    if (first === end) return 0;
    const index = bisect(this.#words, previous);
    const [low, high] =
      this.#words[index] === previous ? this.#pairStarts.subarray(index, index + 2) : [0, 0];
    const before = (/** @type {number} */ follower) =>
      this.#pairsBefore[bisect(this.#pairWords, follower, low, high)];
    const allPaired = this.#pairsBefore[high] - this.#pairsBefore[low];
    const alone = this.#wordsBefore[end] - this.#wordsBefore[first];
    return PAIR_SHARE * (before(end) - before(first)) + (1 - PAIR_SHARE * allPaired) * alone;
  }

  /**
   * Return the character n-gram's probability that a word starts with these symbols.
   * @param {string} symbols
   */
  #spelling(symbols) {
    const text = BOUNDARY + symbols;
    let total = 1;
    for (let end = 1; end < text.length; end++) {
      const next = this.#nextSymbol(text.slice(Math.max(0, end - ORDER + 1), end));
      const probability = next[SYMBOLS.indexOf(text[end])];
      total *= (1 - UNIFORM_SHARE) * probability + UNIFORM_SHARE / SYMBOLS.length;
    }
    return total;
  }

  /**
   * Return the probability of each symbol after `context`.
   * @param {string} context
   * @returns {number[]}
   */
  #nextSymbol(context) {
    const cached = this.#cache.get(context);
    if (cached) return cached;
    const shorter = context
      ? this.#nextSymbol(context.slice(1))
      : Array(SYMBOLS.length).fill(1 / SYMBOLS.length);
    const first = [...(context + SYMBOLS[0])].reduce(
      (key, symbol) => key * (SYMBOLS.length + 1) + SYMBOLS.indexOf(symbol) + 1,
      0,
    );
    const [start, end] = [first, first + SYMBOLS.length].map((key) => bisect(this.#keys, key));
    const counts = shorter.map((probability) => probability * BACKOFF * (end - start));
    for (let at = start; at < end; at++) counts[this.#keys[at] - first] += this.#counts[at];
    const total = counts.reduce((sum, count) => sum + count);
    const probabilities = total ? counts.map((count) => count / total) : shorter;
    if (this.#cache.size >= MAX_CACHED) this.#cache.clear();
    this.#cache.set(context, probabilities);
    return probabilities;
  }
}

/**
 * Return the summed probability of the entries before each, and then of all.
 * @param {Uint8Array} costs
 */
function cumulative(costs) {
  const totals = new Float64Array(costs.length + 1);
  for (let at = 0; at < costs.length; at++)
    totals[at + 1] = totals[at] + Math.exp(-COST_UNIT * costs[at]);
  return totals;
}

/**
 * Return the index of the first value that is at least `value`.
 * @template {string | number} T
 * @param {ArrayLike<T>} sorted
 * @param {T} value
 */
function bisect(sorted, value, low = 0, high = sorted.length) {
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}
