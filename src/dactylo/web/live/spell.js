import { $, call, element, notify } from "./common.js";

const MIN_CONFIDENCE = 0.75; // a less confident character is highlighted
const ECHO_SECONDS = 0.4; // a letter still held this soon after an edit is not added again
const MAX_LABELS_SHOWN = 8;

function characterNode({ char, confidence }) {
  if (char === " " || confidence >= MIN_CONFIDENCE) return char;
  return Object.assign(element("mark", char), { title: `${Math.round(100 * confidence)}% sure` });
}

/** The user's text. It lives in the page, so it outlasts the connection. */
export class Spell {
  #settled = $("#settled");
  #tail = $("#tail");
  #newWord = false; // whether the stream's next letter starts a new word
  #note = null;
  #heldLetter = ""; // the letter that the hand may still have been holding at the last edit
  #labelledLength = 0; // how much of the text belongs to phrases that have ended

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
    const isNew = ({ char, start }) => char !== this.#heldLetter || (start ?? Infinity) > ECHO_SECONDS;
    const [settled, tail] = [reply.new_characters, reply.tail_characters].map((c) => c.filter(isNew));
    const space = this.#newWord && this.#settled.lastChild ? [" "] : [];
    if (settled.length) {
      this.#settled.append(...space.splice(0), ...settled.map(characterNode));
      this.#newWord = false;
    }
    this.#tail.replaceChildren(...(tail.length ? space : []), ...tail.map(characterNode));
    if (settled.length || tail.length) $("#text").scrollTop = $("#text").scrollHeight;
    if (reply.alternatives?.length) this.#offer(reply.alternatives.map(({ text }) => text));
    if (reply.note !== this.#note) notify(reply.note ? `Not added: ${reply.note}.` : "");
    this.#note = reply.note;
    if (!reply.new_phrases.length) return;
    this.#heldLetter = "";
    // Classify the page's text and not the stream's, which lacks the user's edits.
    this.label(this.#settled.textContent.slice(this.#labelledLength).trim());
    this.#labelledLength = this.#settled.textContent.length;
  }

  /** Keep the tail as it stands, and start the stream afresh. */
  interrupt() {
    this.#heldLetter = this.#tail.lastChild?.textContent ?? this.#heldLetter;
    this.#settled.append(...this.#tail.childNodes);
    this.#newWord = true;
    this.link.clear();
    this.#offer([]);
  }

  /** Add the transcript of a file. */
  add({ characters, text }) {
    this.interrupt();
    this.#heldLetter = "";
    const phrases = text ? [text] : [];
    this.show({ new_characters: characters, tail_characters: [], new_phrases: phrases, note: null });
    this.#newWord = true;
  }

  delete() {
    this.interrupt();
    this.#settled.lastChild?.remove();
    this.#newWord = false;
    this.#labelledLength = Math.min(this.#labelledLength, this.#settled.textContent.length);
  }

  clear() {
    this.interrupt();
    this.#settled.replaceChildren();
    this.#labelledLength = 0;
  }

  /** Show a button for each reading of the last word, except the first, which the text has. */
  #offer([shown, ...others]) {
    const box = $("#alternatives");
    // After an edit, the page's last word may not be the stream's.
    if (!$("#text").textContent.endsWith(shown)) others = [];
    const key = JSON.stringify([shown, others]);
    if (box.dataset.key === key) return; // a button that is replaced loses its focus and its click
    box.dataset.key = key;
    const button = (text) =>
      Object.assign(element("button", text), {
        type: "button",
        onclick: () => this.#replaceLastWord(shown, text, others),
      });
    box.replaceChildren(...(others.length ? [element("span", "Or:"), ...others.map(button)] : []));
  }

  #replaceLastWord(shown, chosen, others) {
    this.interrupt();
    const wasLabelled = this.#labelledLength === this.#settled.textContent.length;
    for (const _ of shown) this.#settled.lastChild.remove();
    this.#settled.append(...chosen);
    if (wasLabelled) this.#labelledLength = this.#settled.textContent.length;
    this.#offer([chosen, shown, ...others.filter((text) => text !== chosen)]);
  }

  async label(text) {
    if ($("#labelling").hidden || !text.trim()) return;
    try {
      const model = $("#labelling select").value;
      const [{ label, labels, confidence }] = await call("/v1/classify", { texts: [text], model });
      const name = element("bdi", (labels?.join(", ") ?? label) || "no label");
      const answer = element("span", element("strong", name), ` ${Math.round(100 * confidence)}%`);
      $("#labels").prepend(element("li", element("bdi", text), answer));
      $("#labels").children[MAX_LABELS_SHOWN]?.remove();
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
