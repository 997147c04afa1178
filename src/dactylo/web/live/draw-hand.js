import { arrow, rounded, trace } from "./hand-outline.js";
import { HANDSHAPES } from "./handshapes.js";

/** @typedef {import("./handshapes.js").Digit} Digit */
/** @typedef {import("./handshapes.js").Handshape} Handshape */

const MARGIN = 4;
const PALM_CENTRE = { x: 52, y: 70 };
const STAGE = "-100 -90 200 170"; // around that centre
const TINT_RADIUS = 26;
let gradients = 0; // counted, to give each an id of its own

/**
 * Draw a character's handshape, as a right-handed signer sees it in a mirror.
 * @param {string} char One of the keys of `HANDSHAPES`.
 * @returns {SVGSVGElement}
 */
export function drawHandshape(char) {
  const shape = shapeOf(char);
  const hand = create("g", { transform: `rotate(${shape.turn ?? 0})` }, ...layers(shape));
  if (shape.arrow) hand.append(path("arrow", arrow(shape.arrow)));
  return create("svg", { class: "shape", viewBox: viewBox(shape), "aria-hidden": "true" }, hand);
}

/**
 * Draw a handshape at the size and the place that all others have, with room to move around it.
 * @param {string} char
 * @returns {[SVGSVGElement, SVGGElement]} The drawing, and the hand in it, which turns on its palm.
 */
export function drawInPlace(char) {
  const shape = shapeOf(char);
  const transform = `rotate(${shape.turn ?? 0}) translate(${-PALM_CENTRE.x} ${-PALM_CENTRE.y})`;
  const hand = create("g", {}, create("g", { transform }, ...layers(shape)));
  return [create("svg", { class: "shape", viewBox: STAGE }, hand), hand];
}

/** @param {string} char */
function shapeOf(char) {
  const shape = HANDSHAPES.get(char);
  if (!shape) throw new RangeError(`There is no handshape for "${char}".`);
  return shape;
}

/** @param {Handshape} shape */
function layers(shape) {
  const palm = rounded(shape.palm);
  return [
    // The silhouette comes first, to close the gaps where an open outline meets the palm's.
    path("outline", shape.digits.map((digit) => trace(digit).body).join("")),
    ...(shape.behind ?? []).flatMap(drawDigit),
    path("outline", palm),
    path("skin", palm),
    ...shape.digits.flatMap(drawDigit),
  ];
}

/**
 * Draw the outline and then the skin, so that only the outline's outer half shows.
 * @param {Digit} digit
 */
function drawDigit(digit) {
  const { body, outline, nail } = trace(digit);
  return [
    path("outline", outline),
    ...(digit.thumb ? tinted(body, digit) : [path(digit.folded ? "folded" : "skin", body)]),
    ...(digit.nail ? [path("nail", nail)] : []),
  ];
}

/**
 * Fill a thumb with a tint that fades into the palm.
 * @param {string} body
 * @param {Digit} thumb
 */
function tinted(body, { joints: [[cx, cy]] }) {
  const id = `thumb-tint-${gradients++}`;
  return [
    create(
      "radialGradient",
      { id, gradientUnits: "userSpaceOnUse", cx, cy, r: TINT_RADIUS },
      create("stop", { class: "skin", offset: 0.45 }),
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
    ...[...behind, ...digits].flatMap((digit) => trace(digit).discs),
  ];
  const spans = [
    [cos, -sin],
    [sin, cos],
  ].map(([alongX, alongY]) => {
    const centres = discs.map((disc) => disc[0] * alongX + disc[1] * alongY);
    return [
      Math.min(...centres.map((centre, i) => centre - discs[i][2])),
      Math.max(...centres.map((centre, i) => centre + discs[i][2])),
    ];
  });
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
