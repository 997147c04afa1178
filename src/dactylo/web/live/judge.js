// Compares what was read with the word that was asked for.

/** @typedef {{char: string, mark: "read" | "missed" | "extra" | "", readAs?: string}} Mark */

export const PRAISE_MS = 2000; // after a right word, before the next

/** @type {Record<string, string>} Digits that share a letter's handshape. */
const LOOKALIKES = { 0: "o", 2: "v", 6: "w", 9: "f" };

/**
 * @param {string} a
 * @param {string} b
 */
export const looksSame = (a, b) => (LOOKALIKES[a] ?? a) === (LOOKALIKES[b] ?? b);

/** @param {Mark[]} marks */
export const isRight = (marks) => marks.every(({ mark }) => mark === "read");

/**
 * Name each fault, as in "t for s".
 * @param {Mark[]} marks
 */
export function faultsOf(marks) {
  return marks.flatMap(({ char, mark, readAs }) => {
    if (mark === "extra") return [`an extra ${char}`];
    return mark === "missed" ? [readAs ? `${readAs} for ${char}` : `no ${char}`] : [];
  });
}

/**
 * Drop a reading's spaces. Unless the word has a digit, take 0 for o and so on.
 * @param {string} reading
 * @param {string} word
 */
export function asMeant(reading, word) {
  const chars = reading.replaceAll(" ", "");
  return /\d/.test(word) ? chars : chars.replace(/\d/g, (digit) => LOOKALIKES[digit] ?? digit);
}

/**
 * Align a reading with a word by edit distance. There is a mark for each of the word's letters, and
 * for each extra one in its place.
 * @param {string} word
 * @param {string} reading
 * @param {boolean} finished If not, the letters that have not been reached get no mark.
 * @returns {Mark[]}
 */
export function judge(word, reading, finished) {
  const read = [...reading];
  /** @typedef {{cost: number, marks: Mark[]}} Cell */
  const extend = (/** @type {Cell} */ { cost, marks }, /** @type {Mark} */ mark) => ({
    cost: cost + (mark.mark === "read" ? 0 : 1),
    marks: [...marks, mark],
  });
  const cheaper = (/** @type {Cell} */ a, /** @type {Cell} */ b) => (b.cost < a.cost ? b : a);

  /** @type {Cell[]} `row[n]` aligns the word so far with the first `n` letters that were read. */
  let row = [{ cost: 0, marks: [] }];
  for (const [at, char] of read.entries()) row.push(extend(row[at], { char, mark: "extra" }));
  let best = { ...row[read.length], reached: 0 };
  for (const [index, char] of [...word].entries()) {
    const next = [extend(row[0], { char, mark: "missed" })];
    for (const [at, seen] of read.entries()) {
      const options = [
        extend(row[at], { char, mark: looksSame(char, seen) ? "read" : "missed", readAs: seen }),
        extend(row[at + 1], { char, mark: "missed" }),
        extend(next[at], { char: seen, mark: "extra" }),
      ];
      next.push(options.reduce(cheaper));
    }
    row = next;
    if (finished || row[read.length].cost <= best.cost)
      best = { ...row[read.length], reached: index + 1 };
  }
  return [
    ...best.marks,
    ...[...word.slice(best.reached)].map((char) => ({ char, mark: /** @type {const} */ ("") })),
  ];
}
