import { $, call, element } from "./common.js";
import { drawHands } from "./hand.js";

/** Short words that use every letter between them. */
export const WORDS = `cat dog fish bird milk lamp jump quiz wave box yes name home rain
  green apple water smile night zebra queen voice happy trunk`.split(/\s+/);

const TRACING_TIP = { j: 20, z: 8 }; // the fingertip's landmark that draws each moving letter
let shapes = {};

/** Draw a character's average handshape, with its path if it moves. Draw nothing if it has none. */
export function drawShape(svg, char) {
  const poses = Object.hasOwn(shapes, char) ? shapes[char] : [];
  drawHands(svg, poses.slice(0, 1));
  if (!poses.length) return svg;
  const path = poses.length > 1 ? poses.map((pose) => pose[TRACING_TIP[char]]) : [];
  const line = svg.appendChild(document.createElementNS(svg.namespaceURI, "polyline"));
  line.setAttribute("class", "path");
  line.setAttribute("points", path.join(" "));
  const spans = [0, 1].map((axis) => {
    const values = [...poses[0], ...path].map((point) => point[axis]);
    return [Math.min(...values), Math.max(...values)];
  });
  const side = 1.1 * Math.max(...spans.map(([low, high]) => high - low));
  svg.setAttribute("viewBox", [...spans.map(([low, high]) => (low + high - side) / 2), side, side]);
  return svg;
}

/** Make a list item that shows a character under its handshape. */
export function card(char) {
  const svg = drawShape($("#prompt svg").cloneNode(), char);
  return element("li", svg, element("span", char));
}

export async function loadAlphabet() {
  shapes = await call("/v1/alphabet");
  const order = (char) => (/\d/.test(char) ? "~" : "") + char; // digits last
  const characters = Object.keys(shapes).sort((a, b) => (order(a) < order(b) ? -1 : 1));
  $("#alphabet ol").replaceChildren(...characters.map(card));
}
