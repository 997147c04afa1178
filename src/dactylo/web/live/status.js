// The camera's picture with the tracked hands on it, and the line that says what is going on.

import { setText } from "./common.js";
import { $ } from "./dom.js";
import { drawHands } from "./hand.js";

const NO_HAND_SECONDS = 1;
const MAX_SILENCE_MS = 4000;

export class Status {
  #backend;
  #camera;
  #handSeen = -Infinity;
  #isReading = false; // whether pictures are being read at all
  #hasHand = false;
  #timer = 0;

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
    if (hands.length) this.#handSeen = seconds;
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
    else [text, isWrong] = ["Reading your hand.", false];
    setText("#status", text);
    $("#status").classList.toggle("wrong", isWrong);
  }
}
