// The pictures are flat layers, not a posed 3D hand, so that each can exaggerate what sets its
// letter apart. They show a right hand in a mirror. A finger is about 13 units wide, and y is down.

/** @typedef {[x: number, y: number]} Point */
/**
 * @typedef {object} Digit
 * @property {Point[]} joints From the base to the tip. A thumb has four.
 * @property {boolean} [thumb]
 * @property {boolean} [folded] Its base is hidden, so it lies on the palm and does not join it.
 * @property {boolean} [nail] The nail faces the viewer.
 */
/**
 * @typedef {object} Handshape
 * @property {string} hint
 * @property {Point[]} palm The corners of the palm and the wrist.
 * @property {Digit[]} digits In front of the palm, from back to front.
 * @property {Digit[]} [behind] Behind the palm, from back to front.
 * @property {Point[]} [arrow] The corners of the movement.
 * @property {number} [turn] Degrees clockwise.
 */
/** @typedef {Omit<Handshape, "hint">} Pose */

/** @type {(text: string) => Point[]} */
const points = (text) =>
  text.split(" ").map((pair) => /** @type {Point} */ (pair.split(",").map(Number)));
/** @type {(joints: string) => Digit} */
const finger = (joints) => ({ joints: points(joints) });
/** @type {(joints: string) => Digit} */
const folded = (joints) => ({ ...finger(joints), folded: true });
/** @type {(joints: string) => Digit} */
const thumb = (joints) => ({ ...finger(joints), thumb: true });
/** @type {(digit: Digit) => Digit} */
const nail = (digit) => ({ ...digit, nail: true });

/** @type {(...digits: Digit[]) => Pose} */
const front = (...digits) => ({ palm: PALM, digits });
/** @type {(thumb: Digit, fingers: Digit[]) => Pose} */
const side = (thumb, fingers) => ({
  palm: SIDE,
  behind: fingers.slice(0, 3),
  digits: [thumb, fingers[3]],
});
/** @type {(thumb: Digit, ...digits: Digit[]) => Pose} */
const back = (thumb, ...digits) => ({ palm: BACK, behind: [thumb], digits });

// A corner is rounded as far as the middle of its sides, so the wrist's corners come in pairs.
const PALM = points(
  "23.6,53 43,52 62,54 77,59 77,66 78,84 75,100 67,108 67,117 66,120 37,120 36,117 36,107 24,94 23.6,64",
);
const SIDE = points(
  "64,46 70,42 79,48 83,66 82,90 76,106 77,117 76,120 47,120 46,117 46,106 40,94 68,80",
);
const BACK = points("50,30 62,30 80,31 96,46 101,66 111,84 110,88 86,101 83,100 75,86 54,83 48,56");

// Each row runs from the index finger to the pinky.
const UP = ["30,56 31,13", "43.5,55 44,7", "57,56 57,12", "70.5,61 69.5,25"].map(finger);
const SPREAD = ["30,55 19,14", "43.5,54 42,7", "57,55 65,12", "70.5,60 86,28"].map(finger);
const FIST = ["29,52 31,76", "43,49 44,78", "57,51 57,78", "71,57 69,78"].map(folded);
const CLAWED = ["28,46 31,62", "42.5,43 44,62", "57,45 57,63", "71.5,50 69,65"].map(folded);
const DRAPED = ["24,47 25,70", "38,44 38,71", "52,45 51,71"].map(folded).map(nail);
const CUPPED = [
  "74,56 65,17 30,9 8,24",
  "74,56 66,22 32,15 9,31",
  "74,56 67,28 36,22 15,37",
  "73,56 67,35 43,29 25,41",
].map(finger);
const ROUNDED = [
  "74,56 62,15 14,19 9,57",
  "74,56 63,21 19,24 13,57",
  "74,56 65,28 25,29 18,58",
  "73,56 66,35 32,35 24,58",
].map(finger);
const V = ["30,55 20,14", "44,54 54,8"].map(finger);
const KNUCKLES = ["56,50 42,50", "57,63 44,63", "60,76 49,76"].map(finger); // middle to pinky
const POINTING = nail(finger("56,36.5 8,36.5"));

const THUMB_ACROSS = nail(thumb("40,97 22,85 30,70 52,69"));
const THUMB_ON_PALM = nail(thumb("40,97 23,85 32,70 56,73"));
const THUMB_ON_RING = nail(thumb("40,97 23,85 33,71 56,68"));
const THUMB_OUT = thumb("40,95 20,88 5,79 -10,77");
const THUMB_IN_RING = thumb("56,97 35,94 19,85 15,69");

const F = front(
  ...SPREAD.slice(1),
  finger("31,58 22,37 2,41 -2,60"),
  thumb("40,97 20,94 4,87 -1,73"),
);
const G = back(thumb("80,64 52,66 30,62 12,60"), ...KNUCKLES, POINTING);
const I = front(finger("71,60 76,27"), ...FIST.slice(0, 3), THUMB_ACROSS);
const O = side(THUMB_IN_RING, ROUNDED);
const ONE = front(UP[0], ...FIST.slice(1), THUMB_ACROSS);
const TWO = front(...V, ...FIST.slice(2), THUMB_ON_RING);
const W = front(
  ...SPREAD.slice(0, 3),
  nail(folded("72,56 66,70")),
  nail(thumb("40,98 22,88 33,77 54,77")),
);

/** @type {Map<string, Handshape>} */
// biome-ignore format: a table
export const HANDSHAPES = new Map([
  ["a", { hint: "Fist, thumb up along the side", ...front(thumb("40,97 16,85 14,64 15,47"), ...FIST.map(nail)) }],
  ["b", { hint: "Fingers up together, thumb across the palm", ...front(...UP, THUMB_ON_PALM) }],
  ["c", { hint: "Curve the hand as if holding a cup", ...side(thumb("56,97 37,95 21,92 10,82"), CUPPED) }],
  ["d", { hint: "Index up, the rest in a ring with the thumb", ...side(THUMB_IN_RING, ROUNDED.with(0, finger("70,54 64,-6"))) }],
  ["e", { hint: "Fingertips curl down to rest on the thumb", ...front(...CLAWED.map(nail), nail(thumb("40,100 18,89 30,75 63,78"))) }],
  ["f", { hint: "Index and thumb in a ring, three fingers up", ...F }],
  ["g", { hint: "Index and thumb point sideways, a gap apart", ...G }],
  ["h", { hint: "Two fingers together point sideways", ...back(thumb("80,64 60,68 46,68 33,66"), ...KNUCKLES.slice(1), POINTING, nail(finger("56,50 4,50"))) }],
  ["i", { hint: "Pinky up, thumb across the fist", ...I }],
  ["j", { hint: "Make an i, then draw a J with the pinky", ...I, arrow: points("119,20 119,55 118,60 115,64 111,67 106,68 101,67 97,64 94,59 91,48") }],
  ["k", { hint: "Two up, middle forward, thumb between", ...front(finger("30,55 24,12"), finger("44,54 58,16"), ...FIST.slice(2), nail(thumb("40,97 25,80 35,61 38,44"))) }],
  ["l", { hint: "Index up and thumb out make an L", ...front(UP[0], ...FIST.slice(1).map(nail), THUMB_OUT) }],
  ["m", { hint: "Thumb under three fingers", ...front(folded("73.5,63 70,84"), nail(thumb("40,98 18,80 50,67 65,51")), ...DRAPED) }],
  ["n", { hint: "Thumb under two fingers", ...front(folded("73,62 70,83"), folded("61,58 57,83"), nail(thumb("40,98 18,80 40,66 52,48")), ...DRAPED.slice(0, 2)) }],
  ["o", { hint: "All fingertips meet the thumb in an O", ...O }],
  ["p", { hint: "A k tipped over, middle finger pointing down", ...back(thumb("80,62 56,62 39,59 24,56"), nail(finger("56,36.5 7,38")), finger("70,70 65,87"), finger("61,64 53,86"), nail(finger("55,51 26,94"))), turn: -12 }],
  ["q", { hint: "A g tipped over: index and thumb point down", ...G, turn: -68 }],
  ["r", { hint: "Cross the middle finger behind the index", ...front(finger("44,55 42,34 26,8"), finger("30,56 32,36 47,12"), ...FIST.slice(2), THUMB_ON_RING) }],
  ["s", { hint: "Fist, thumb across the front of the fingers", ...front(...FIST, nail(thumb("40,98 17,84 28,66 55,66"))) }],
  ["t", { hint: "Thumb between index and middle fingers", ...front(...["46,53 46,79", "59,54 58,79", "72,59 70,79"].map(folded), nail(thumb("40,98 20,82 33,66 38,44")), DRAPED[0]) }],
  ["u", { hint: "Two fingers up, together", ...front(...UP.slice(0, 2), ...FIST.slice(2), THUMB_ON_RING) }],
  ["v", { hint: "Two fingers up, apart", ...TWO }],
  ["w", { hint: "Three fingers up, thumb holds the pinky", ...W }],
  ["x", { hint: "Bend the index finger into a hook", ...front(finger("30,57 33,20 13,17 7,33"), ...FIST.slice(1), THUMB_ACROSS) }],
  ["y", { hint: "Thumb and pinky out, the rest down", ...front(finger("70.5,62 92,32"), thumb("38,96 19,85 8,68 -4,56"), ...FIST.slice(0, 3).map(nail)) }],
  ["z", { hint: "Draw a Z in the air with the index finger", ...ONE, arrow: points("48,4 80,4 50,32 86,32") }],
  ["0", { hint: "Like o: fingertips meet the thumb", ...O }],
  ["1", { hint: "Index up, thumb across a closed fist", ...ONE }],
  ["2", { hint: "Like v: two fingers up, apart", ...TWO }],
  ["3", { hint: "Two fingers up and the thumb out", ...front(...V, ...FIST.slice(2).map(nail), THUMB_OUT) }],
  ["4", { hint: "Four fingers apart, thumb across the palm", ...front(...SPREAD, THUMB_ON_PALM) }],
  ["5", { hint: "All five spread wide", ...front(...SPREAD, thumb("38,95 19,85 7,72 -5,62")) }],
  ["6", { hint: "Like w: thumb touches the pinky", ...W }],
  ["7", { hint: "Thumb touches the ring finger", ...front(...SPREAD.toSpliced(2, 1), nail(folded("59,48 55,66")), nail(thumb("39,99 21,90 29,77 46,76"))) }],
  ["8", { hint: "Thumb touches the middle finger", ...front(...SPREAD.toSpliced(1, 1), nail(folded("44,45 43,62")), nail(thumb("40,99 19,92 22,78 36,73"))) }],
  ["9", { hint: "Like f: thumb touches the index finger", ...F }],
]);
