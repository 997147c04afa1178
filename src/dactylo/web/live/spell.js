import { $, call, element, notify } from "./common.js";

const DOUBTFUL = 0.75;
const ECHO_SECONDS = 0.4;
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
  #held = ""; // the letter that the hand may still have been holding at the last edit
  #labelled = 0; // how much of the text belongs to phrases that have ended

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

  show(reply) {
    const fresh = ({ char, start }) => char !== this.#held || (start ?? Infinity) > ECHO_SECONDS;
    const [settled, tail] = [reply.new_characters, reply.tail_characters].map((c) => c.filter(fresh));
    const space = this.#parted && this.#settled.lastChild ? [" "] : [];
    if (settled.length) {
      this.#settled.append(...space.splice(0), ...settled.map(node));
      this.#parted = false;
    }
    this.#tail.replaceChildren(...(tail.length ? space : []), ...tail.map(node));
    if (settled.length || tail.length) $("#text").scrollTop = $("#text").scrollHeight;
    if (!reply.new_phrases.length) return;
    this.#held = "";
    // The page's own text, as the stream knows nothing of what was edited.
    this.label(this.#settled.textContent.slice(this.#labelled).trim());
    this.#labelled = this.#settled.textContent.length;
  }

  /** Keep the tail as it stands, and start the stream afresh. */
  interrupt() {
    this.#held = this.#tail.lastChild?.textContent ?? this.#held;
    this.#settled.append(...this.#tail.childNodes);
    this.#parted = true;
    this.link.clear();
  }

  /** Add the transcript of a file. */
  add({ characters, text }) {
    this.interrupt();
    this.#held = "";
    this.show({ new_characters: characters, tail_characters: [], new_phrases: text ? [text] : [] });
    this.#parted = true;
  }

  delete() {
    this.interrupt();
    this.#settled.lastChild?.remove();
    this.#parted = false;
    this.#labelled = Math.min(this.#labelled, this.#settled.textContent.length);
  }

  clear() {
    this.interrupt();
    this.#settled.replaceChildren();
    this.#labelled = 0;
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
