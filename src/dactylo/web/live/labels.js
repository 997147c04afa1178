// The text model's labels for spelled phrases and typed texts.

import { percent, showModels } from "./common.js";
import { $, element } from "./dom.js";
import { dismiss, notifyError } from "./notices.js";
import { Stored } from "./storage.js";

/** @typedef {{text: string, labels: string[], confidence: number}} Labelled */

const MAX_SHOWN = 8;

export class Labels {
  #backend;
  #onModels = () => {};
  /** A phrase from before a reload can end while the models are still loading. */
  #modelsKnown = new Promise((resolve) => {
    this.#onModels = () => resolve(true);
  });
  #results = new Stored("labels", "tab", /** @type {Labelled[]} */ ([]));

  /** @param {import("./backend.js").Backend} backend */
  constructor(backend) {
    this.#backend = backend;
    const [input, draft] = [$("#typed", HTMLInputElement), new Stored("draft", "tab", "")];
    input.value = draft.get();
    input.oninput = () => draft.set(input.value);
    const pending = new Set();
    $("#labelling form").onsubmit = async (event) => {
      event.preventDefault();
      const text = input.value;
      if (pending.has(text)) return;
      pending.add(text);
      // The text stays until it has its label, and the user may have begun another by then.
      if ((await this.label(text)) && input.value === text) input.value = "";
      draft.set(input.value);
      pending.delete(text);
    };
    this.#render();
  }

  /** @param {string[]} names */
  setModels(names) {
    showModels("#labelling", names);
    this.#onModels();
  }

  /**
   * Label a text, and return whether that worked.
   * @param {string} text
   */
  async label(text) {
    await this.#modelsKnown;
    if ($("#labelling").hidden || !text.trim()) return false;
    try {
      const model = $("#labelling select", HTMLSelectElement).value;
      const { label, labels, confidence } = await this.#backend.classify(text, model);
      const result = {
        text,
        labels: labels ?? (label ? [label] : []),
        confidence: confidence ?? 0,
      };
      this.#results.set([result, ...this.#results.get()].slice(0, MAX_SHOWN));
      $("#labels").prepend(row(result));
      $("#labels").children[MAX_SHOWN]?.remove();
      dismiss("other");
      return true;
    } catch (error) {
      notifyError(error);
      return false;
    }
  }

  #render() {
    $("#labels").replaceChildren(...this.#results.get().map(row));
  }
}

/** @param {Labelled} result */
function row({ text, labels, confidence }) {
  // A label such as lost_or_stolen_card may break only between its words.
  const words = (labels.join(", ") || "no label").split(/(?<=[_/.])/);
  const name = element("bdi", ...words.flatMap((word) => [word, element("wbr")]));
  const answer = element("span", element("strong", name), ` ${percent(confidence)}`);
  return element("li", element("bdi", text), answer);
}
