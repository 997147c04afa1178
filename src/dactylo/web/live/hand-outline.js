// Turns a handshape's joints and corners into SVG paths.

/** @typedef {import("./handshapes.js").Point} Point */
/** @typedef {import("./handshapes.js").Digit} Digit */
/** @typedef {[x: number, y: number, radius: number]} Disc */
/** @typedef {{discs: Disc[], body: string, outline: string, nail: string}} Tracing */

const FINGER_RADII = { base: 6.4, tip: 5.6 };
const THUMB_RADII = [11, 8.4, 7, 6.4];
const BARB = { length: 10, angle: 0.6 };

/** @type {(line: Point[]) => string} */
const coordinates = (line) => line.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join(" ");

/** @type {(from: number[], to: number[]) => number} */
const heading = ([x0, y0], [x1, y1]) => Math.atan2(y1 - y0, x1 - x0);

/** @type {(from: Point, angle: number, length: number) => Point} */
const step = ([x, y], angle, length) => [
  x + length * Math.cos(angle),
  y + length * Math.sin(angle),
];

/**
 * @template {number[]} T
 * @param {T} from
 * @param {T} to
 * @param {number} share
 */
function between(from, to, share) {
  return /** @type {T} */ (from.map((value, axis) => value + share * (to[axis] - value)));
}

/**
 * Round a line's corners by cutting them off (Chaikin's method). Its ends stay in place.
 * @template {number[]} T
 * @param {T[]} line
 */
function cutCorners(line) {
  return line.flatMap((point, i) =>
    i === 0 || i === line.length - 1
      ? [point]
      : [between(point, line[i - 1], 0.25), between(point, line[i + 1], 0.25)],
  );
}

/** @type {Map<Digit, Tracing>} */
const tracings = new Map(); // most digits recur in many handshapes

/**
 * Return a digit's discs and paths. Its outline is open where it joins the palm.
 * @param {Digit} digit
 */
export function trace(digit) {
  const known = tracings.get(digit);
  if (known) return known;
  const discs = spine(digit);
  const { open, closed } = tube(discs);
  // A thumb's first link lies within the palm, where it needs no line.
  const joined = digit.thumb ? tube(discs.slice(1)).open : open;
  const tracing = {
    discs,
    body: closed,
    outline: digit.folded ? closed : joined,
    nail: nail(discs),
  };
  tracings.set(digit, tracing);
  return tracing;
}

/**
 * Return a digit as a chain of discs, from its base to its tip.
 * @param {Digit} digit
 */
function spine({ joints, thumb }) {
  const { base, tip } = FINGER_RADII;
  /** @type {Disc[]} */
  const discs = joints.map(([x, y], i) => {
    return [x, y, thumb ? THUMB_RADII[i] : base + ((tip - base) * i) / (joints.length - 1)];
  });
  return cutCorners(cutCorners(cutCorners(discs)));
}

/**
 * Return one side of a chain of discs, less the loop that it would make inside a tight bend.
 * @param {Disc[]} discs
 * @param {number} side The angle from the chain's heading.
 */
function edge(discs, side) {
  /** @type {(point: Point) => boolean} */
  const exposed = ([x, y]) =>
    discs.every((disc) => (x - disc[0]) ** 2 + (y - disc[1]) ** 2 > 0.9 * disc[2] ** 2);
  return discs
    .map(([x, y, radius], i) =>
      step([x, y], heading(discs[i - 1] ?? discs[i], discs[i + 1] ?? discs[i]) + side, radius),
    )
    .filter((point, i) => i === 0 || i === discs.length - 1 || exposed(point));
}

/**
 * Return the paths around a chain of discs: one left open at the base, and one closed.
 * @param {Disc[]} discs
 */
function tube(discs) {
  const [left, right] = [edge(discs, -Math.PI / 2), edge(discs, Math.PI / 2)];
  const cap = "A1,1 0 0 1"; // a radius that is too small grows to make a half circle
  const open = `M${coordinates(left)}${cap} ${coordinates(right.slice(-1))}L${coordinates(right.toReversed())}`;
  return { open, closed: `${open}${cap} ${coordinates([left[0]])}Z` };
}

/**
 * Return the path around a polygon with its corners rounded.
 * @param {Point[]} corners
 */
export function rounded(corners) {
  const ends = corners.map((corner, i) => between(corner, corners[(i + 1) % corners.length], 0.5));
  return `M${ends.at(-1)}${corners.map((corner, i) => `Q${corner} ${ends[i]}`).join("")}Z`;
}

/**
 * Return the path of the nail on a digit's tip.
 * @param {Disc[]} discs
 */
function nail(discs) {
  const [before, tip] = discs.slice(-2);
  const length = Math.hypot(tip[0] - before[0], tip[1] - before[1]);
  const [x0, y0] = between(tip, before, 2.6 / length);
  const [x1, y1] = between(tip, before, -0.4 / length);
  return tube([
    [x0, y0, 0.56 * tip[2]],
    [x1, y1, 0.6 * tip[2]],
  ]).closed;
}

/**
 * Return the path of an arrow along a line.
 * @param {Point[]} line
 */
export function arrow(line) {
  const [before, [x, y]] = line.slice(-2);
  const back = heading([x, y], before);
  const [left, right] = [back - BARB.angle, back + BARB.angle].map((angle) =>
    step([x, y], angle, BARB.length),
  );
  return `M${coordinates(line)}M${coordinates([left, [x, y], right])}`;
}
