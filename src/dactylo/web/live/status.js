// The camera's picture with the tracked hands on it, and the line that says what is going on.

import { setText } from "./common.js";
import { $ } from "./dom.js";
import { drawHands } from "./hand.js";

const NO_HAND_SECONDS = 1;
const MAX_SILENCE_MS = 4000;
const RATE_SECONDS = 3; // over which the frame rate is judged
const HYSTERESIS_FPS = 1; // or a rate near the limit would make the line flicker

/** Below this, letters are added or missed, as in `spelling/input_checks.py`. */
export const MIN_FPS = 8.5;
const SLOW = "Tracking is too slow to trust. Close other programs, and add light for the camera.";

export class Status {
  /** Whether the hand was last tracked too slowly to trust. */
  isSlow = false;
  #backend;
  #camera;
  #handSeen = -Infinity;
  #isReading = false; // whether pictures are being read at all
  #hasHand = false;
  #timer = 0;
  #lastSeconds = -Infinity;
  /** @type {{seconds: number, fps: number}[]} The rate at each recent picture of a hand. */
  #rates = [];

  /**
   * @param {{problem: string}} backend
   * @param {{problem: string}} camera
   */
  constructor(backend, camera) {
    this.#backend = backend;
    this.#camera = camera;
  }

  /**
   * @param {import("./backend.js").Hands} hands
   * @param {number} seconds
   */
  onHands(hands, seconds) {
    if (hands.length) this.#onHand(seconds);
    this.#lastSeconds = seconds;
    this.#hasHand = seconds - this.#handSeen < NO_HAND_SECONDS;
    this.#isReading = true;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#isReading = false;
      this.show();
    }, MAX_SILENCE_MS);
    this.show(hands);
  }

  /** @param {import("./backend.js").Hands} hands */
  show(hands = []) {
    const { videoWidth: width, videoHeight: height } = $("#stage video", HTMLVideoElement);
    const svg = $("#stage svg", SVGSVGElement);
    svg.setAttribute("viewBox", `0 0 1 ${height / width || 1}`);
    drawHands(svg, this.#camera.problem ? [] : hands);

    let [text, isWrong] = [this.#backend.problem || this.#camera.problem, true];
    if (text) isWrong = !/^(Loading|Connecting)/.test(text);
    else if (!this.#isReading) [text, isWrong] = ["Waiting for the camera and the tracker…", false];
    else if (!this.#hasHand) text = "No hand is in view. Show all of it.";
    else if (this.isSlow) text = SLOW;
    else [text, isWrong] = ["Reading your hand.", false];
    setText("#status", text);
    $("#status").classList.toggle("wrong", isWrong);
  }

  /** @param {number} seconds */
  #onHand(seconds) {
    this.#handSeen = seconds;
    this.#rates.push({ seconds, fps: 1 / (seconds - this.#lastSeconds) });
    this.#rates = this.#rates.filter(
      (each, at, all) => seconds - each.seconds < RATE_SECONDS || at >= all.length - 3,
    );
    // The median, as one stall is not slow tracking.
    const sorted = this.#rates.map(({ fps }) => fps).sort((a, b) => a - b);
    const limit = MIN_FPS + (this.isSlow ? HYSTERESIS_FPS : 0);
    this.isSlow = sorted.length >= 3 && sorted[sorted.length >> 1] < limit;
  }
}
