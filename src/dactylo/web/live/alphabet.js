import { $, element } from "./dom.js";
import { drawHandshape } from "./draw-hand.js";
import { HANDSHAPES } from "./handshapes.js";
import { rememberCheckbox } from "./storage.js";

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
export function card(char) {
  return element("li", ...illustration(char).toSpliced(1, 0, element("span", char)));
}

export function showAlphabet() {
  $("#alphabet ol").replaceChildren(...[...HANDSHAPES.keys()].map(card));
  const left = $("#left", HTMLInputElement);
  const flip = () => document.body.classList.toggle("left-handed", left.checked);
  rememberCheckbox(left);
  left.addEventListener("change", flip);
  flip();
}
