import { $, call, element, notify } from "./common.js";

const DOUBTFUL = 0.75;
const MOST_LABELS = 8;

function node({ char, confidence }) {
  if (char === " " || confidence >= DOUBTFUL) return char;
  return Object.assign(element("mark", char), { title: `${Math.round(100 * confidence)}% sure` });
}

/** The user's text. It lives in the page, so it outlasts the connection. */
export class Spell {
  #settled = $("#settled");
  #tail = $("#tail");
  #parted = false; // whether the stream's first letter starts a new word

  constructor(link) {
    this.link = link;
    $("#copy").onclick = () => this.#copy();
    $("#delete").onclick = () => this.delete();
    $("#clear").onclick = () => this.clear();
    $("#labelling form").onsubmit = (event) => {
      event.preventDefault();
      this.label($("#typed").value);
      $("#typed").value = "";
    };
  }

  show({ new_characters: settled, tail_characters: tail, new_phrases: phrases }) {
    const space = this.#parted && this.#settled.lastChild ? [" "] : [];
    if (settled.length) {
      this.#settled.append(...space.splice(0), ...settled.map(node));
      this.#parted = false;
    }
    this.#tail.replaceChildren(...(tail.length ? space : []), ...tail.map(node));
    if (settled.length || tail.length) $("#text").scrollTop = $("#text").scrollHeight;
    phrases.forEach((phrase) => this.label(phrase));
  }

  /** Keep the tail as it stands, and start the stream afresh. */
  interrupt() {
    this.#settled.append(...this.#tail.childNodes);
    this.#parted = true;
    this.link.clear();
  }

  /** Add the transcript of a file. */
  add({ characters, text }) {
    this.interrupt();
    this.show({ new_characters: characters, tail_characters: [], new_phrases: text ? [text] : [] });
    this.#parted = true;
  }

  delete() {
    this.interrupt();
    this.#settled.lastChild?.remove();
    this.#parted = false;
  }

  clear() {
    this.interrupt();
    this.#settled.replaceChildren();
  }

  async label(text) {
    if ($("#labelling").hidden || !text.trim()) return;
    try {
      const model = $("#labelling select").value;
      const [{ label, labels, confidence }] = await call("/v1/classify", { texts: [text], model });
      const name = element("bdi", (labels?.join(", ") ?? label) || "no label");
      const answer = element("span", element("strong", name), ` ${Math.round(100 * confidence)}%`);
      $("#labels").prepend(element("li", element("bdi", text), answer));
      $("#labels").children[MOST_LABELS]?.remove();
    } catch (error) {
      notify(error.message);
    }
  }

  async #copy() {
    try {
      await navigator.clipboard.writeText($("#text").textContent);
      notify("Copied.");
    } catch {
      getSelection().selectAllChildren($("#text"));
      notify("The browser would not copy, so the text is selected.");
    }
  }
}
