import { $ } from "./dom.js";

export const ALTERNATIVES = 5; // readings of a word, the one on show included

/**
 * Set an element's text, unless it is the same: a screen reader would say it again.
 * @param {string} selector
 * @param {string} text
 */
export function setText(selector, text) {
  if ($(selector).textContent !== text) $(selector).textContent = text;
}

/**
 * Enable a button, or not. One that is really disabled would drop the keyboard's focus.
 * @param {string} selector
 * @param {boolean} isEnabled
 */
export function setEnabled(selector, isEnabled) {
  $(selector).setAttribute("aria-disabled", String(!isEnabled));
}

addEventListener(
  "click",
  (event) => {
    if (event.target instanceof Element && event.target.closest("[aria-disabled=true]"))
      event.stopPropagation();
  },
  { capture: true },
);

/**
 * Name a model, or offer a menu of several. Other names than before reset the choice to the first.
 * @param {string} selector An element that holds a <select> and a <bdi>.
 * @param {string[]} names
 */
export function showModels(selector, names) {
  const select = $(`${selector} select`, HTMLSelectElement);
  if (JSON.stringify([...select.options].map(({ value }) => value)) !== JSON.stringify(names)) {
    select.replaceChildren(...names.map((name) => new Option(name, name)));
  }
  $(selector).hidden = !names.length;
  select.hidden = names.length < 2;
  setText(`${selector} bdi`, select.hidden ? names.join() : "");
}

/**
 * @param {number} count
 * @param {string} noun
 */
export const pluralize = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;
