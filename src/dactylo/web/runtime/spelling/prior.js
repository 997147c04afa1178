// The language prior, after spelling/decoding/language.py, which explains its mixture.

const ORDER = 5;
const BOUNDARY = ".";
const SYMBOLS = `${BOUNDARY}abcdefghijklmnopqrstuvwxyz`;
const MIXTURE = { word: 0.55, loneLetter: 0.15, number: 0.1, letters: 0.1, any: 0.1 };
const END_PROBABILITY = 0.2;
const UNIFORM_SHARE = 0.03;
const BACKOFF = 4;
const MAX_CACHED = 2 ** 15;

/** Scores a word by how much likelier it is than a random string of its length. */
export class LanguagePrior {
  #keys;
  #counts;
  /** @type {Map<string, number[]>} */
  #cache = new Map();

  /** @param {ArrayBuffer} file A safetensors file of sorted n-gram `keys` and their `counts`. */
  constructor(file) {
    const start = 8 + new DataView(file).getUint32(0, true);
    const header = JSON.parse(new TextDecoder().decode(file.slice(8, start)));
    const bytes = (/** @type {string} */ name) => {
      const [from, to] = header[name].data_offsets;
      return file.slice(start + from, start + to);
    };
    this.#keys = new Uint32Array(bytes("keys"));
    this.#counts = new Float32Array(bytes("counts"));
  }

  /**
   * Return the log-odds bonus of a word or, unless `finished`, of words that start so.
   * @param {string} word
   * @param {boolean} finished
   */
  bonus(word, finished) {
    if (!word) return 0;
    const { length } = word;
    const logLength =
      (length - 1) * Math.log(1 - END_PROBABILITY) + (finished ? Math.log(END_PROBABILITY) : 0);
    const logAny = logLength - length * Math.log(36);
    const parts = [Math.log(MIXTURE.any) + logAny];
    if (/^[0-9]+$/.test(word)) {
      parts.push(Math.log(MIXTURE.number) + logLength - length * Math.log(10));
    } else if (/^[a-z]+$/.test(word)) {
      parts.push(Math.log(MIXTURE.letters) + logLength - length * Math.log(26));
      parts.push(Math.log(MIXTURE.word) + this.#logProbability(finished ? word + BOUNDARY : word));
      if (length === 1) parts.push(Math.log(MIXTURE.loneLetter / 26));
    }
    const most = Math.max(...parts);
    return most + Math.log(parts.reduce((sum, part) => sum + Math.exp(part - most), 0)) - logAny;
  }

  /** @param {string} symbols */
  #logProbability(symbols) {
    const text = BOUNDARY + symbols;
    let total = 0;
    for (let end = 1; end < text.length; end++) {
      const next = this.#nextSymbol(text.slice(Math.max(0, end - ORDER + 1), end));
      const probability = next[SYMBOLS.indexOf(text[end])];
      total += Math.log((1 - UNIFORM_SHARE) * probability + UNIFORM_SHARE / SYMBOLS.length);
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
    const [start, end] = [this.#search(first), this.#search(first + SYMBOLS.length)];
    const counts = shorter.map((probability) => probability * BACKOFF * (end - start));
    for (let at = start; at < end; at++) counts[this.#keys[at] - first] += this.#counts[at];
    const total = counts.reduce((sum, count) => sum + count);
    const probabilities = total ? counts.map((count) => count / total) : shorter;
    if (this.#cache.size >= MAX_CACHED) this.#cache.clear();
    this.#cache.set(context, probabilities);
    return probabilities;
  }

  /**
   * Return the index of the first key that is at least `key`.
   * @param {number} key
   */
  #search(key) {
    let [low, high] = [0, this.#keys.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#keys[middle] < key) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
