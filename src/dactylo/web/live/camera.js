const NO_CAMERA = "No camera was found. Plug one in, or read a video file.";
/** @type {Record<string, string>} */
const ERROR_MESSAGES = {
  NotAllowedError: "The camera was refused. Allow it in the address bar, then start it again.",
  NotFoundError: NO_CAMERA,
  OverconstrainedError: NO_CAMERA, // in WebKit
  NotReadableError: "Another program is using the camera. Close it, then start the camera again.",
};

/** Shows the user's camera in a <video>. `problem` is empty while it is on. */
export class Camera {
  problem = "Allow the camera, to start spelling.";
  #video;
  #onChange;
  /** @type {MediaStream | undefined} */
  #stream;
  /** @type {Promise<void> | null} */
  #starting = null;
  #isWanted = false;

  /**
   * @param {HTMLVideoElement} video
   * @param {() => void} onChange Called when `problem` changes.
   */
  constructor(video, onChange) {
    this.#video = video;
    this.#onChange = onChange;
  }

  get on() {
    return !this.problem;
  }

  start() {
    this.#isWanted = true;
    this.#starting ??= this.#start().finally(() => {
      this.#starting = null;
    });
  }

  stop(problem = "The camera is off.") {
    this.#isWanted = false;
    for (const track of this.#stream?.getTracks() ?? []) track.stop();
    this.#video.srcObject = null;
    this.problem = problem;
    this.#onChange();
  }

  async #start() {
    if (!navigator.mediaDevices) {
      return this.stop("Browsers allow a camera only on localhost or over HTTPS.");
    }
    try {
      const constraints = { video: { width: 640, height: 480, facingMode: "user" }, audio: false };
      this.#stream = await navigator.mediaDevices.getUserMedia(constraints);
      if (!this.#isWanted) return this.stop(); // while the browser was asking
      this.#stream.getVideoTracks()[0].onended = () => this.stop("The camera was disconnected.");
      this.#video.srcObject = this.#stream;
      await this.#video.play();
    } catch (error) {
      const { name, message } = /** @type {Error} */ (error);
      return this.stop(ERROR_MESSAGES[name] ?? `The camera did not start: ${message}`);
    }
    this.problem = "";
    this.#onChange();
  }
}
