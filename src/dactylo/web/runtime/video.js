// Tracks the hands in a video file. It seeks to each picture, because playback would drop some.

import { capture, startTracker } from "./pictures.js";
import { FPS, MAX_SECONDS } from "./spelling/hands.js";

/** @import { Tracked } from "./spelling/frames.js" */

const MAX_WAIT_MS = 20_000;
const THUMBNAIL_SIDE = 160;
const MAX_REPEATS = 3; // skipped in a row, so that a still hand is not taken for a pause

/**
 * @param {import("./site.js").Site} site
 * @param {Blob} file
 * @param {AbortSignal} signal
 * @param {(share: number) => void} [onProgress]
 */
export async function trackVideo(site, file, signal, onProgress) {
  const video = Object.assign(document.createElement("video"), { muted: true, preload: "auto" });
  const name = file instanceof File ? file.name : "the file";
  const url = URL.createObjectURL(file);
  /** @type {import("./pictures.js").Tracker | undefined} */
  let tracker;
  try {
    video.src = url;
    await check(video, name);
    tracker = await startTracker(site, false);
    /** @type {Tracked[]} */
    const tracked = [];
    let tracking = Promise.resolve();
    for await (const seconds of seekEachPicture(video, name)) {
      // The next picture is decoded while the last one is tracked.
      const [picture] = await Promise.all([capture(video), tracking]);
      signal.throwIfAborted();
      tracking = tracker.call("find", [picture, seconds], [picture]).then((hands) => {
        if (hands) tracked.push({ hands, seconds });
      });
      tracking.catch(() => {}); // it is awaited only after the next seek
      onProgress?.(seconds / video.duration);
    }
    await tracking;
    return tracked;
  } finally {
    tracker?.close();
    video.removeAttribute("src");
    video.load();
    URL.revokeObjectURL(url);
  }
}

/**
 * Refuse a file that is no video, or is too long.
 * @param {HTMLVideoElement} video
 * @param {string} name
 */
async function check(video, name) {
  // Not loadeddata, which a phone holds back until the video plays. Seeking fetches the pictures.
  await next(video, "loadedmetadata", name);
  if (!video.videoWidth)
    throw new Error(`Cannot read ${name}: it has no pictures that this browser can play.`);
  // A browser's own recordings state no length until their end has been read.
  if (video.duration === Infinity) await seek(video, 2 * MAX_SECONDS, name);
  if (video.duration > MAX_SECONDS) {
    throw new Error(
      `Cannot read ${name}: it is longer than ${MAX_SECONDS / 3600} hours. Split it.`,
    );
  }
}

/**
 * Show each picture in turn, at most 30 a second, and yield its time.
 * A slower video's repeats are told by their pixels, as Firefox gives no picture's own time.
 * @param {HTMLVideoElement} video
 * @param {string} name
 */
async function* seekEachPicture(video, name) {
  const canvas = new OffscreenCanvas(THUMBNAIL_SIDE, THUMBNAIL_SIDE);
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (
    canvas.getContext("2d", { willReadFrequently: true })
  );
  let last = { step: -Infinity, pixels: new Uint8ClampedArray() };
  // Aim between two pictures' starts, so that rounding cannot choose the earlier one.
  for (let step = 0; (step + 0.5) / FPS < video.duration; step++) {
    await seek(video, (step + 0.5) / FPS, name);
    context.drawImage(video, 0, 0, canvas.width, canvas.height);
    const pixels = context.getImageData(0, 0, canvas.width, canvas.height).data;
    if (step - last.step <= MAX_REPEATS && pixels.every((value, at) => value === last.pixels[at]))
      continue;
    last = { step, pixels };
    yield step / FPS;
  }
}

/**
 * @param {HTMLVideoElement} video
 * @param {number} seconds
 * @param {string} name
 */
function seek(video, seconds, name) {
  video.currentTime = seconds;
  return next(video, "seeked", name);
}

/**
 * Wait for an event, but not for ever: Firefox never answers a seek to a part that was cut off.
 * @param {HTMLVideoElement} video
 * @param {string} event
 * @param {string} name
 */
function next(video, event, name) {
  return new Promise((resolve, reject) => {
    const cause = "this browser cannot play it. Use a whole MP4 or WebM.";
    video.onerror = () => reject(new Error(`Cannot read ${name}: ${cause}`));
    const timer = setTimeout(video.onerror, MAX_WAIT_MS);
    video.addEventListener(event, () => resolve(clearTimeout(timer)), { once: true });
  });
}
