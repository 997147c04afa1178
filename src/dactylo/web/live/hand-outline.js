/** @typedef {import("./handshapes.js").Point} Point */
/** @typedef {import("./handshapes.js").Digit} Digit */
/** @typedef {[x: number, y: number, radius: number]} Disc */

const FINGER_RADII = { base: 6.4, tip: 5.6 };
const THUMB_RADII = [12, 8.6, 7.2, 6.6];

/**
 * @template {number[]} T
 * @param {T} from
 * @param {T} to
 * @param {number} share
 */
export function between(from, to, share) {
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

/**
 * Return a digit as a chain of discs, from its base to its tip.
 * @param {Digit} digit
 */
export function spine({ joints, thumb }) {
  const { base, tip } = FINGER_RADII;
  /** @type {Disc[]} */
  const discs = joints.map(([x, y], i) => {
    return [x, y, thumb ? THUMB_RADII[i] : base + ((tip - base) * i) / (joints.length - 1)];
  });
  return cutCorners(cutCorners(cutCorners(discs)));
}

/**
 * Return the path around a chain of discs. It is one capsule for each link, because a single
 * offset curve would fold over itself inside a tight bend.
 * @param {Disc[]} discs
 */
export function tube(discs) {
  return discs
    .slice(1)
    .map((to, i) => capsule(discs[i], to))
    .join("");
}

/**
 * Return the path along one side of a chain of discs, around the tip and back, open at the base.
 * @param {Disc[]} discs
 */
export function openTube(discs) {
  return capsule(discs[0], discs[1], true) + tube(discs.slice(1));
}

/**
 * @param {Disc} from
 * @param {Disc} to
 */
function capsule([x0, y0, r0], [x1, y1, r1], open = false) {
  const heading = Math.atan2(y1 - y0, x1 - x0);
  const spread = Math.acos((r0 - r1) / Math.hypot(x1 - x0, y1 - y0));
  /** @type {(x: number, y: number, radius: number, side: number) => string} */
  const edge = (x, y, radius, side) => {
    const angle = heading + side * spread;
    return `${(x + radius * Math.cos(angle)).toFixed(2)},${(y + radius * Math.sin(angle)).toFixed(2)}`;
  };
  const start = edge(x0, y0, r0, -1);
  const tip = `${edge(x1, y1, r1, -1)}A${r1},${r1} 0 0 1 ${edge(x1, y1, r1, 1)}`;
  return `M${start}L${tip}L${edge(x0, y0, r0, 1)}${open ? "" : `A${r0},${r0} 0 1 1 ${start}Z`}`;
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
export function nail(discs) {
  const [before, tip] = discs.slice(-2);
  const length = Math.hypot(tip[0] - before[0], tip[1] - before[1]);
  const [x0, y0] = between(tip, before, 2.6 / length);
  const [x1, y1] = between(tip, before, -0.4 / length);
  return capsule([x0, y0, 0.56 * tip[2]], [x1, y1, 0.6 * tip[2]]);
}

/**
 * Return the path of an arrow along a line.
 * @param {Point[]} line
 */
export function arrow(line) {
  const [[x0, y0], [x, y]] = line.slice(-2);
  const heading = Math.atan2(y - y0, x - x0);
  const [left, right] = [heading - 0.6, heading + 0.6].map((angle) => [
    x - 10 * Math.cos(angle),
    y - 10 * Math.sin(angle),
  ]);
  return `M${line.join(" ")}M${left} ${x},${y} ${right}`;
}
