// The hand tracker's worker, after spelling/video/tracker.py. `Remote` calls its exports.
//
// A landmarker searches the whole picture whenever it has room for another hand, which costs twice
// as much as following one. So a single hand is followed by a one-hand landmarker, and the two-hand
// landmarker searches for a second only now and then.

import { HandLandmarker } from "../vendor/mediapipe.js";
import { FPS, palmSize } from "./spelling/hands.js";

/** @import { Hand } from "./spelling/hands.js" */

const SEARCH_INTERVAL_SECONDS = 0.5;
const MIN_LIVE_PICTURES_PER_SEARCH = 8; // or a slow device would spend its time on searches
const STILL_SPEED = 0.6; // in palm lengths a second
const SKIP_SECONDS = 1.5 / FPS; // after still hands, which tracks them 15 times a second

/** @type {HandLandmarker} */
let oneHand;
/** @type {HandLandmarker} */
let twoHands;
/** @type {Hand[]} */
let hands = [];
let [lastSearch, lastTracked, skipSeconds, milliseconds] = [-Infinity, -Infinity, 0, 0];
let [picturesSinceSearch, minPicturesPerSearch] = [0, 0];

/**
 * @param {import("./site.js").Files} files
 * @param {boolean} isLive Whether pictures are dropped while the tracker is busy.
 */
export async function load(files, isLive) {
  minPicturesPerSearch = isLive ? MIN_LIVE_PICTURES_PER_SEARCH : 0;
  const wasm = new Blob([files["vendor/mediapipe.wasm"]], { type: "application/wasm" });
  const fileset = {
    wasmLoaderPath: new URL("../vendor/mediapipe-wasm.js", import.meta.url).href,
    wasmBinaryPath: URL.createObjectURL(wasm),
  };
  const weights = new Uint8Array(await files["vendor/hand_landmarker.task"].arrayBuffer());
  const open = (/** @type {number} */ numHands) =>
    HandLandmarker.createFromOptions(fileset, {
      baseOptions: { modelAssetBuffer: weights },
      runningMode: "VIDEO",
      numHands,
      // Without one, it looks for a document if the user agent is Chrome's or Firefox's on iOS.
      canvas: new OffscreenCanvas(1, 1),
    });
  if (!new OffscreenCanvas(1, 1).getContext("webgl2")) {
    throw new Error("The hand tracker needs WebGL 2. Turn on the browser's graphics acceleration.");
  }
  console.log = console.warn = console.error = console.debug; // MediaPipe is chatty at start-up
  twoHands = await open(2);
  oneHand = await open(1);
}

/**
 * Return the hands in the next picture, or null if it was skipped because they are still.
 * @param {ImageBitmap} picture
 * @param {number} seconds
 */
export function find(picture, seconds) {
  try {
    const isSkipped = lastTracked < seconds && seconds < lastTracked + skipSeconds;
    return isSkipped ? null : track(picture, seconds);
  } finally {
    picture.close();
  }
}

/**
 * @param {ImageBitmap} picture
 * @param {number} seconds
 */
function track(picture, seconds) {
  picturesSinceSearch++;
  const isSearchDue =
    seconds - lastSearch >= SEARCH_INTERVAL_SECONDS && picturesSinceSearch >= minPicturesPerSearch;
  let found = hands.length === 1 && !isSearchDue ? detect(oneHand, picture) : [];
  if (!found.length)
    [found, lastSearch, picturesSinceSearch] = [detect(twoHands, picture), seconds, 0];
  const isStill = (/** @type {Hand} */ hand) =>
    hands.some(
      (last) => movement(hand, last) < STILL_SPEED * palmSize(hand) * (seconds - lastTracked),
    );
  skipSeconds = found.length === hands.length && found.every(isStill) ? SKIP_SECONDS : 0;
  [hands, lastTracked] = [found, seconds];
  return hands;
}

/**
 * @param {HandLandmarker} landmarker
 * @param {ImageBitmap} picture
 * @returns {Hand[]}
 */
function detect(landmarker, picture) {
  milliseconds += Math.round(1000 / FPS); // MediaPipe only needs rising times
  const height = picture.height / picture.width;
  const { landmarks } = landmarker.detectForVideo(picture, milliseconds);
  return landmarks.map((hand) => hand.map(({ x, y, z }) => [x, y * height, z]));
}

/**
 * Return how far the points moved on average, along x and y.
 * @param {Hand} a
 * @param {Hand} b
 */
function movement(a, b) {
  const steps = a.map(([x, y], at) => Math.abs(x - b[at][0]) + Math.abs(y - b[at][1]));
  return steps.reduce((sum, step) => sum + step) / (2 * a.length);
}
