import { arrow, nail, openTube, rounded, spine, tube } from "./hand-outline.js";
import { HANDSHAPES } from "./handshapes.js";

/** @typedef {import("./handshapes.js").Digit} Digit */
/** @typedef {import("./handshapes.js").Handshape} Handshape */

const MARGIN = 4;
let gradients = 0; // counted, to give each an id of its own

/**
 * Draw a character's handshape, as a right-handed signer sees it in a mirror.
 * @param {string} char One of the keys of `HANDSHAPES`.
 * @returns {SVGSVGElement}
 */
export function drawHandshape(char) {
  const shape = HANDSHAPES.get(char);
  if (!shape) throw new RangeError(`There is no handshape for "${char}".`);
  const palm = rounded(shape.palm);
  const hand = create(
    "g",
    { transform: `rotate(${shape.turn ?? 0})` },
    ...(shape.behind ?? []).flatMap(drawDigit),
    path("outline", palm),
    path("skin", palm),
    ...shape.digits.flatMap(drawDigit),
    ...(shape.arrow ? [path("arrow", arrow(shape.arrow))] : []),
  );
  return create("svg", { class: "shape", viewBox: viewBox(shape), "aria-hidden": "true" }, hand);
}

/**
 * Draw the outline and then the skin, which hides the outline's seams at the joints.
 * @param {Digit} digit
 */
function drawDigit(digit) {
  const discs = spine(digit);
  const body = tube(discs);
  return [
    path("outline", digit.folded ? body : openTube(discs)),
    ...(digit.thumb ? tinted(body, digit) : [path(digit.folded ? "folded" : "skin", body)]),
    ...(digit.nail ? [path("nail", nail(discs))] : []),
  ];
}

/**
 * Fill a thumb with a tint that fades into the palm.
 * @param {string} body
 * @param {Digit} thumb
 */
function tinted(body, { joints: [[x1, y1], [x2, y2]] }) {
  const id = `thumb-tint-${gradients++}`;
  return [
    create(
      "linearGradient",
      { id, gradientUnits: "userSpaceOnUse", x1, y1, x2, y2 },
      create("stop", { class: "skin", offset: 0 }),
      create("stop", { class: "thumb", offset: 1 }),
    ),
    create("path", { d: body, fill: `url(#${id})` }),
  ];
}

/**
 * Return the square that just holds a handshape, so that a fist is drawn larger than an open hand.
 * @param {Handshape} shape
 */
function viewBox({ palm, digits, behind = [], arrow = [], turn = 0 }) {
  const [cos, sin] = [Math.cos((turn * Math.PI) / 180), Math.sin((turn * Math.PI) / 180)];
  const discs = [
    ...palm.map(([x, y]) => [x, y, 0]),
    ...arrow.map(([x, y]) => [x, y, MARGIN]),
    ...[...behind, ...digits].flatMap(spine),
  ].map(([x, y, radius]) => [x * cos - y * sin, x * sin + y * cos, radius]);
  const spans = [0, 1].map((axis) => [
    Math.min(...discs.map((disc) => disc[axis] - disc[2])),
    Math.max(...discs.map((disc) => disc[axis] + disc[2])),
  ]);
  const side = Math.max(...spans.map(([low, high]) => high - low)) + 2 * MARGIN;
  return [...spans.map(([low, high]) => (low + high - side) / 2), side, side].join(" ");
}

/** @type {(name: string, d: string) => SVGPathElement} */
const path = (name, d) => create("path", { class: name, d });

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number>} attributes
 * @param {SVGElement[]} children
 */
function create(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}
