import { card } from "./alphabet.js";
import { $ } from "./common.js";
import { WORDS } from "./words.js";

/** The places in `word` of a longest run of its letters that `read` has in order. */
function matched(word, read) {
  let row = Array.from({ length: read.length + 1 }, () => []);
  [...word].forEach((letter, place) => {
    const next = [[]];
    [...read].forEach((seen, at) => {
      const ways = [row[at + 1], next[at], seen === letter ? [...row[at], place] : []];
      next.push(ways.reduce((best, way) => (way.length > best.length ? way : best)));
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
    const places = matched(this.#word, read);
    const reached = tail ? Math.max(...places) : Infinity;
    [...$("#word").children].forEach((letter, place) => {
      letter.className = places.includes(place) ? "read" : place < reached ? "missed" : "";
    });
    const count = `${places.length} of ${this.#word.length} letters`;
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
