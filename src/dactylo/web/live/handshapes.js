// The pictures are flat layers, not a posed 3D hand, so that each can exaggerate what sets its
// letter apart. They show a right hand in a mirror. A finger is about 13 units wide, and y is down.

/** @typedef {[x: number, y: number]} Point */
/**
 * @typedef {object} Digit
 * @property {Point[]} joints From the base to the tip.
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

const PALM = points(
  "23,53 43,52 62,54 77,59 78,80 76,98 67,108 67,121 67,122 36,122 36,121 36,108 24,96 23,70",
);
const SIDE = points(
  "52,46 72,42 82,58 82,88 77,106 78,121 78,122 49,122 49,121 49,106 42,94 55,74",
);
const BACK = points("50,30 72,28 94,38 106,52 121,61 122,62 107,89 106,88 92,80 72,84 52,82 48,56");

// Each row runs from the index finger to the pinky.
const UP = ["30,56 31,13", "43.5,55 44,7", "57,56 57,12", "70.5,61 69.5,25"].map(finger);
const SPREAD = ["30,56 19,14", "43.5,55 42,7", "57,56 65,12", "70.5,61 86,28"].map(finger);
const FIST = ["29,52 31,76", "43,49 44,78", "57,51 57,78", "71,57 69,78"].map(folded);
const CLAWED = ["29,44 31,63", "43,41 44,62", "57,43 57,63", "71,49 69,65"].map(folded);
const OVER_THUMB = ["22,44 24,72", "36,41 37,73", "50,42 50,73"].map(folded);
const V = ["30,56 20,14", "44,55 54,8"].map(finger);

const THUMB_ACROSS = nail(thumb("38,96 20,82 33,69 54,70"));
const THUMB_ON_PALM = nail(thumb("38,96 23,83 38,73 58,74"));
const THUMB_ON_RING = nail(thumb("38,96 24,83 39,72 57,68"));
const THUMB_OUT = thumb("38,94 19,86 4,78 -11,76");

/** @typedef {Omit<Handshape, "hint">} Pose */
/** @type {(...digits: Digit[]) => Pose} */
const front = (...digits) => ({ palm: PALM, digits });
/** @type {(...digits: Digit[]) => Pose} */
const side = (...digits) => ({ palm: SIDE, digits });

const RING_FINGERS = [
  "62,50 52,22 26,22 13,52",
  "67,51 58,28 32,27 19,55",
  "73,55 64,35 39,33 26,57",
].map(finger);
const RING_THUMB = thumb("60,96 38,93 22,82 17,67");
const KNUCKLES = ["58,50 38,51", "58,63 40,64", "60,76 45,76"].map(finger);

const ONE = front(UP[0], ...FIST.slice(1), THUMB_ACROSS);
const F = front(
  ...SPREAD.slice(1),
  finger("31,58 20,38 3,43 -1,60"),
  thumb("38,96 19,93 5,85 0,72"),
);
const G = {
  palm: BACK,
  behind: [thumb("76,62 50,64 28,60 10,59")],
  digits: [...KNUCKLES, nail(finger("56,36.5 4,36"))],
};
const I = front(finger("70.5,61 75,22"), ...FIST.slice(0, 3), THUMB_ACROSS);
const O = side(RING_THUMB, finger("57,50 46,18 21,19 9,49"), ...RING_FINGERS);
const TWO = front(...V, ...FIST.slice(2), THUMB_ON_RING);
const W = front(
  SPREAD[0],
  finger("43.5,55 43.5,7"),
  finger("57,56 68,13"),
  nail(folded("73,57 66,73")),
  nail(thumb("38,96 24,85 39,82 56,81")),
);

/** @type {Map<string, Handshape>} */
// biome-ignore format: a table
export const HANDSHAPES = new Map([
  ["a", { hint: "Fist, thumb up along the side", ...front(...FIST.map(nail), thumb("38,96 17,83 14,62 15,44")) }],
  ["b", { hint: "Fingers together, thumb across the palm", ...front(...UP, THUMB_ON_PALM) }],
  ["c", { hint: "Curve the hand as if holding a cup", ...side(thumb("60,96 40,94 22,91 10,82"), ...["57,50 48,17 24,12 6,25", "62,50 54,21 28,16 8,31", "67,51 59,27 35,22 15,36", "73,55 65,34 44,29 27,40"].map(finger)) }],
  ["d", { hint: "Index up, the rest make a ring with the thumb", ...side(RING_THUMB, finger("58,50 54,-8"), ...RING_FINGERS) }],
  ["e", { hint: "Fingertips curl down to rest on the thumb", ...front(...CLAWED.map(nail), nail(thumb("38,98 19,84 38,77 64,79"))) }],
  ["f", { hint: "Index and thumb make a ring, three up", ...F }],
  ["g", { hint: "Index and thumb point sideways, level", ...G }],
  ["h", { hint: "Two fingers together point sideways", palm: BACK, behind: [thumb("76,62 56,66 42,66 31,66")], digits: [...KNUCKLES.slice(1), nail(finger("56,36.5 5,37")), nail(finger("56,50 0,50"))] }],
  ["i", { hint: "Pinky up, thumb across the fist", ...I }],
  ["j", { hint: "Make an i, then draw a J with the pinky", ...I, arrow: points("116,16 116,52 114,60 109,65 103,66 97,64 93,58 91,48") }],
  ["k", { hint: "Two up, middle forward, thumb between", ...front(finger("30,56 24,12"), finger("44,55 59,18"), ...FIST.slice(2), nail(thumb("38,96 27,79 34,61 38,44"))) }],
  ["l", { hint: "Index up and thumb out make an L", ...front(UP[0], ...FIST.slice(1).map(nail), THUMB_OUT) }],
  ["m", { hint: "Thumb under three fingers", ...front(folded("75,63 71,82"), nail(thumb("38,97 20,82 58,72 65,49")), ...OVER_THUMB) }],
  ["n", { hint: "Thumb under two fingers", ...front(folded("73,63 70,82"), folded("60,59 58,82"), nail(thumb("38,97 20,82 45,70 51,46")), ...OVER_THUMB.slice(0, 2)) }],
  ["o", { hint: "All fingertips meet the thumb in an O", ...O }],
  ["p", { hint: "A k tipped over: middle finger points down", palm: BACK, turn: -15, behind: [thumb("76,62 54,60 36,55 21,53")], digits: [...KNUCKLES.slice(1), nail(finger("56,36.5 4,40")), nail(finger("58,48 40,53 26,70 17,91"))] }],
  ["q", { hint: "A g tipped over: index and thumb point down", ...G, turn: -68 }],
  ["r", { hint: "Cross the middle finger over the index", ...front(finger("44,55 42,34 26,8"), finger("30,56 32,36 47,12"), ...FIST.slice(2), THUMB_ON_RING) }],
  ["s", { hint: "Fist, thumb across the front of the fingers", ...front(...FIST, nail(thumb("38,96 16,80 30,65 55,66"))) }],
  ["t", { hint: "Thumb between index and middle fingers", ...front(...["46,53 46,79", "59,54 58,79", "72,59 70,79"].map(folded), nail(thumb("38,96 24,82 33,62 36,39")), folded("21,44 22,70")) }],
  ["u", { hint: "Two fingers up, together", ...front(...UP.slice(0, 2), ...FIST.slice(2), THUMB_ON_RING) }],
  ["v", { hint: "Two fingers up, apart", ...TWO }],
  ["w", { hint: "Three fingers up, thumb holds the pinky", ...W }],
  ["x", { hint: "Bend the index finger into a hook", ...front(finger("30,57 33,20 13,17 7,33"), ...FIST.slice(1), THUMB_ACROSS) }],
  ["y", { hint: "Thumb and pinky out, the rest down", ...front(finger("70.5,62 92,32"), ...FIST.slice(0, 3).map(nail), thumb("38,95 19,83 8,67 -4,55")) }],
  ["z", { hint: "Draw a Z in the air with the index finger", ...ONE, arrow: points("48,4 80,4 50,32 86,32") }],
  ["0", { hint: "Like o: fingertips meet the thumb", ...O }],
  ["1", { hint: "Index up, thumb across a closed fist", ...ONE }],
  ["2", { hint: "Like v: two fingers up, apart", ...TWO }],
  ["3", { hint: "Two fingers up and the thumb out", ...front(...V, ...FIST.slice(2).map(nail), THUMB_OUT) }],
  ["4", { hint: "Four fingers apart, thumb across the palm", ...front(...SPREAD, THUMB_ON_PALM) }],
  ["5", { hint: "All five spread wide", ...front(...SPREAD, thumb("38,95 19,85 7,72 -5,62")) }],
  ["6", { hint: "Like w: thumb touches the pinky", ...W }],
  ["7", { hint: "Thumb touches the ring finger", ...front(SPREAD[0], SPREAD[1], SPREAD[3], nail(folded("59,46 55,66")), nail(thumb("38,96 23,85 35,81 49,78"))) }],
  ["8", { hint: "Thumb touches the middle finger", ...front(SPREAD[0], SPREAD[2], SPREAD[3], nail(folded("44,43 42,63")), nail(thumb("38,97 20,89 26,80 37,75"))) }],
  ["9", { hint: "Like f: thumb touches the index finger", ...F }],
]);
