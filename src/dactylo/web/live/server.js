// The backend of `dactylo serve`: pictures, files and texts go to the server.

import { ALTERNATIVES } from "./common.js";
import { call } from "./http.js";
import { Link } from "./link.js";
import { dismiss, notifyError } from "./notices.js";
import { ServerTakes } from "./server-takes.js";

/** @import * as types from "./backend.js" */

const MAX_UPLOAD_BYTES = 200e6;
const MAX_PICTURE_SIDE = 640;
const JPEG_QUALITY = 0.8;

/** @param {types.Settings} settings */
function queryOf({ model, literal, characters }) {
  return new URLSearchParams({
    alternatives: String(literal ? 0 : ALTERNATIVES),
    ...(model && { model }),
    ...(characters && { characters }),
    ...(literal && { language: "none", server_words: "false" }),
  });
}

/** @implements {types.Backend} */
export class Backend {
  takes = new ServerTakes();
  #video;
  #canvas = document.createElement("canvas");
  /** @type {Link | undefined} */
  #link;

  /** @param {HTMLVideoElement} video */
  constructor(video) {
    this.#video = video;
  }

  get problem() {
    return this.#link?.problem ?? "";
  }

  /** @type {types.Backend["start"]} */
  start(listeners, settings) {
    const link = new Link({
      onReply(reply) {
        listeners.onText(reply);
        if (reply.hands) listeners.onHands(reply.hands, reply.time);
      },
      onConnected: () =>
        Promise.all([call("v1/models"), call("v1/characters")]).then(
          ([models, characters]) => listeners.onModels({ ...models, characters }),
          notifyError,
        ),
      onDropped: listeners.onInterrupted,
      onProblem() {
        if (!link.problem) dismiss("connection");
        listeners.onProblem();
      },
    });
    this.#link = link;
    this.clear(settings);
    const onFrame = (/** @type {number} */ now) => {
      this.#video.requestVideoFrameCallback(onFrame);
      link.sendPicture(now / 1000, () => this.#picture());
    };
    this.#video.requestVideoFrameCallback(onFrame);
  }

  /** @type {types.Backend["clear"]} */
  clear(settings) {
    this.#link?.clear(settings && queryOf(settings));
  }

  finish() {
    this.#link?.finish();
  }

  /** @type {types.Backend["transcribe"]} */
  async transcribe(file, settings) {
    if (file.size > MAX_UPLOAD_BYTES) throw new Error(`${file.name} is over 200 MB.`);
    const form = new FormData();
    form.append("file", file);
    return call(`v1/transcribe?${queryOf(settings)}`, form);
  }

  /** @type {types.Backend["classify"]} */
  async classify(text, model) {
    return (await call("v1/classify", { texts: [text], model }))[0];
  }

  /** Return the camera's picture as a JPEG, in a data: URL. */
  #picture() {
    const { videoWidth: width, videoHeight: height } = this.#video;
    const scale = Math.min(1, MAX_PICTURE_SIDE / Math.max(width, height));
    const canvas = this.#canvas;
    const size = { width: Math.round(width * scale), height: Math.round(height * scale) };
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
    const context = canvas.getContext("2d", { alpha: false, willReadFrequently: true });
    context?.drawImage(this.#video, 0, 0, canvas.width, canvas.height);
    return canvas.toDataURL("image/jpeg", JPEG_QUALITY);
  }
}
