import { $, element } from "./dom.js";
import { drawHandshape } from "./draw-hand.js";
import { HANDSHAPES } from "./handshapes.js";
import { rememberControl } from "./storage.js";

/**
 * Return a character's handshape and its hint, or nothing if it has none.
 * @param {string} char
 * @returns {Element[]}
 */
export function illustration(char) {
  const shape = HANDSHAPES.get(char);
  return shape ? [drawHandshape(char), element("small", shape.hint)] : [];
}

/**
 * Make a list item that shows a character between its handshape and its hint.
 * @param {string} char
 */
function card(char) {
  return element("li", ...illustration(char).toSpliced(1, 0, element("span", char)));
}

/**
 * Show a word's letters as cards, with their marks.
 * @param {string} selector
 * @param {import("./judge.js").Mark[]} marks
 */
export function showCards(selector, marks) {
  const cards = marks.map(({ char, mark }) => Object.assign(card(char), { className: mark }));
  $(selector).replaceChildren(...cards);
}

export function showAlphabet() {
  $("#alphabet ol").replaceChildren(...[...HANDSHAPES.keys()].map(card));
  const left = $("#left", HTMLInputElement);
  const flip = () => document.body.classList.toggle("left-handed", left.checked);
  rememberControl(left);
  left.addEventListener("change", flip);
  flip();
}
