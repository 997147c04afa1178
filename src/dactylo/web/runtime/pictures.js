// Gets a <video> element's pictures to the hand tracker.

/** @typedef {import("./remote.js").Remote<typeof import("./tracker.js")>} Tracker */

const MAX_SIDE = 1280; // the tracker sees a hand at 224 pixels, so more is wasted

/**
 * Start a tracker in a worker of its own, as it follows hands from one picture to the next.
 * @param {import("./site.js").Site} site
 * @param {boolean} isLive
 */
export async function startTracker(site, isLive) {
  const files = await site.download(site.index.tracker_files);
  /** @type {Tracker} */
  const tracker = site.startWorker("tracker");
  try {
    await tracker.call("load", [files, isLive]);
  } catch (error) {
    tracker.close();
    throw error;
  }
  return tracker;
}

/**
 * Copy the picture that is on show, upright and in square pixels.
 * @param {HTMLVideoElement} video
 */
export function capture(video) {
  const { videoWidth: width, videoHeight: height } = video;
  const scale = MAX_SIDE / Math.max(width, height);
  if (scale >= 1) return createImageBitmap(video);
  const size = { resizeWidth: Math.ceil(width * scale), resizeHeight: Math.ceil(height * scale) };
  return createImageBitmap(video, { ...size, resizeQuality: "medium" });
}
