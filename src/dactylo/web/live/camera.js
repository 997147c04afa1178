const MAX_PICTURE_SIDE = 640;
const JPEG_QUALITY = 0.8;
const ERROR_MESSAGES = {
  NotAllowedError: "The camera was refused. Allow it in the address bar, then start it again.",
  NotFoundError: "No camera was found. Plug one in, or read a video file.",
  NotReadableError: "Another program is using the camera. Close it, then start the camera again.",
};

/** Calls `onFrame` for each new picture, and `onChange` when `on` or `problem` changes. */
export class Camera {
  on = false;
  problem = "Allow the camera, to start spelling.";
  #canvas = document.createElement("canvas");
  #frameCallback = 0;
  #starting = null;

  constructor(video, { onFrame, onChange }) {
    Object.assign(this, { video, onFrame, onChange });
  }

  start() {
    this.#starting ??= this.#start().finally(() => (this.#starting = null));
  }

  async #start() {
    if (!navigator.mediaDevices) {
      return this.stop("Browsers allow a camera only on localhost or over HTTPS.");
    }
    try {
      const constraints = { video: { width: 640, height: 480, facingMode: "user" }, audio: false };
      const stream = await navigator.mediaDevices.getUserMedia(constraints);
      this.#release();
      this.video.srcObject = stream;
      stream.getVideoTracks()[0].onended = () => this.stop("The camera was disconnected.");
      await this.video.play();
    } catch (error) {
      return this.stop(ERROR_MESSAGES[error.name] ?? `The camera did not start: ${error.message}`);
    }
    Object.assign(this, { on: true, problem: "" });
    this.onChange();
    this.#watch();
  }

  stop(problem = "The camera is off.") {
    this.#release();
    Object.assign(this, { on: false, problem });
    this.onChange();
  }

  /** Return the current picture as a JPEG in base64. */
  picture() {
    const { videoWidth: width, videoHeight: height } = this.video;
    const scale = Math.min(1, MAX_PICTURE_SIDE / Math.max(width, height));
    const canvas = this.#canvas;
    const size = { width: Math.round(width * scale), height: Math.round(height * scale) };
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
    const context = canvas.getContext("2d", { alpha: false, willReadFrequently: true });
    context.drawImage(this.video, 0, 0, canvas.width, canvas.height);
    return canvas.toDataURL("image/jpeg", JPEG_QUALITY).split(",")[1];
  }

  #watch() {
    this.#frameCallback = this.video.requestVideoFrameCallback((now) => {
      this.#watch();
      this.onFrame(now / 1000);
    });
  }

  #release() {
    this.video.cancelVideoFrameCallback(this.#frameCallback);
    for (const track of this.video.srcObject?.getTracks() ?? []) track.stop();
    this.video.srcObject = null;
  }
}
