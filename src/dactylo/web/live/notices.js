// The line that tells the outcome of the user's last action. A notice has a topic, so that it can
// be taken down when it stops being true.

import { setText } from "./common.js";
import { $ } from "./dom.js";

/** @typedef {"connection" | "copy" | "file" | "stream" | "take" | "other"} Topic */

const BRIEF_MS = 5000;

/** @type {Topic} */
let shownTopic = "other";
let timer = 0;

/** An error that means the server is out of reach. */
export class ConnectionError extends Error {}

/**
 * @param {string} text
 * @param {Topic} topic
 */
export function notify(text, topic) {
  clearTimeout(timer);
  shownTopic = topic;
  setText("#notice", text);
  $("#notice").classList.remove("brief");
}

/**
 * Show good news, which goes away by itself.
 * @param {string} text
 * @param {Topic} topic
 */
export function notifyBriefly(text, topic) {
  notify(text, topic);
  $("#notice").classList.add("brief");
  timer = setTimeout(() => dismiss(topic), BRIEF_MS);
}

/**
 * @param {unknown} error
 * @param {Topic} topic
 */
export function notifyError(error, topic = "other") {
  const text = error instanceof Error ? error.message : String(error);
  notify(text, error instanceof ConnectionError ? "connection" : topic);
}

/**
 * Take down the notice if it is on this topic.
 * @param {Topic} topic
 */
export function dismiss(topic) {
  if (topic === shownTopic) notify("", "other");
}

/**
 * Copy a field's text, and say how that went.
 * @param {HTMLInputElement | HTMLTextAreaElement} field
 */
export async function copy(field) {
  try {
    await navigator.clipboard.writeText(field.value.trim());
    notifyBriefly("Copied.", "copy");
  } catch {
    field.focus();
    field.select();
    notifyBriefly("The browser would not copy, so the text is selected.", "other");
  }
}
