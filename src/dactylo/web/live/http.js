import { ConnectionError, dismiss } from "./notices.js";

const TIMEOUT_MS = 20_000; // for anything but an upload, which may take as long as its video
const RETRY_MS = 3000;

let retryTimer = 0;

/** A reply in which the server refuses a request. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * Call the server, and return its JSON.
 * @param {string} route
 * @param {object | null} [body] A form, or what to send as JSON.
 * @returns {Promise<any>}
 */
export async function call(route, body, method = body ? "POST" : "GET") {
  /** @type {RequestInit} */
  const request =
    body instanceof FormData
      ? { body }
      : {
          body: body && JSON.stringify(body),
          headers: { "Content-Type": "application/json" },
          signal: AbortSignal.timeout(TIMEOUT_MS),
        };
  const response = await fetch(route, { method, ...request }).catch(() => {
    // Keep asking, so that the notice goes once it is no longer true.
    clearTimeout(retryTimer);
    retryTimer = setTimeout(() => call("/health").catch(() => {}), RETRY_MS);
    throw new ConnectionError("The server cannot be reached. Is dactylo serve still running?");
  });
  dismiss("connection");
  const answer = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw new Refusal(answer.detail, response.status);
  return answer;
}
