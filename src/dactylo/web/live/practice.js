import { WORDS, card } from "./alphabet.js";
import { $ } from "./common.js";

/** Return the indices in `word` of its longest common subsequence with `read`. */
function matchedIndices(word, read) {
  let row = Array.from({ length: read.length + 1 }, () => []);
  [...word].forEach((letter, index) => {
    const next = [[]];
    [...read].forEach((seen, at) => {
      const candidates = [row[at + 1], next[at], seen === letter ? [...row[at], index] : []];
      next.push(candidates.reduce((best, each) => (each.length > best.length ? each : best)));
    });
    row = next;
  });
  return row.at(-1);
}

/** Asks for a word, and shows which of its letters were read. */
export class Practice {
  #word = "";
  #read = "";

  constructor(link) {
    this.link = link;
    $("#again").onclick = () => this.#ask(this.#word);
    $("#next").onclick = () => this.#ask();
    $("#practice form").onsubmit = (event) => {
      event.preventDefault();
      this.#ask($("#own").value.toLowerCase());
    };
  }

  enter() {
    this.#ask(this.#word);
  }

  show({ tail, new_phrases: phrases }) {
    // Each phrase is a new try, and the last one stays until the next begins.
    const read = (tail || phrases.at(-1) || "").replaceAll(" ", "");
    if (!read || (read === this.#read && tail)) return;
    this.#read = read;
    const indices = matchedIndices(this.#word, read);
    const reached = tail ? Math.max(...indices) : Infinity;
    [...$("#word").children].forEach((letter, index) => {
      letter.className = indices.includes(index) ? "read" : index < reached ? "missed" : "";
    });
    const count = `${indices.length} of ${this.#word.length} letters`;
    $("#verdict").textContent = read === this.#word ? "That's it!" : `Read “${read}”: ${count}.`;
  }

  #ask(word) {
    const others = WORDS.filter((each) => each !== this.#word);
    this.#word = word || others[Math.floor(Math.random() * others.length)];
    this.#read = "";
    $("#word").replaceChildren(...[...this.#word].map(card));
    $("#verdict").textContent = "";
    this.link.clear();
  }
}
