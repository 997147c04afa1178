// The lines to draw, as indices of MediaPipe's 21 landmarks.
const FINGERS = [
  [0, 1, 2, 3, 4],
  [5, 6, 7, 8],
  [9, 10, 11, 12],
  [13, 14, 15, 16],
  [17, 18, 19, 20],
];
const PALM = [0, 5, 9, 13, 17];

/**
 * Replace an SVG's content with hands.
 * @param {SVGSVGElement} svg
 * @param {number[][][]} hands Each is 21 points of [x, y], in the SVG's units.
 */
export function drawHands(svg, hands) {
  /** @type {(tag: string, kind: string, hand: number[][], points: number[]) => Element} */
  const shape = (tag, kind, hand, points) => {
    const element = document.createElementNS(svg.namespaceURI, tag);
    element.setAttribute("class", kind);
    element.setAttribute("points", points.map((at) => hand[at].slice(0, 2)).join(" "));
    return element;
  };
  svg.replaceChildren(
    ...hands.flatMap((hand) => [
      shape("polygon", "palm", hand, PALM),
      ...FINGERS.map((points, at) => shape("polyline", at ? "finger" : "thumb", hand, points)),
      // Without a dot at its tip, a folded finger looks like a short straight one.
      ...FINGERS.map((points) =>
        shape("polyline", "tip", hand, [...points.slice(-1), ...points.slice(-1)]),
      ),
    ]),
  );
}
