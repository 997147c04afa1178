/** @import { Hands, PageText } from "./backend.js" */
/**
 * @typedef {PageText & {time: number, hands: Hands | null, action: string | null}} Reply
 * @typedef {object} Callbacks
 * @property {(reply: Reply) => void} onReply
 * @property {() => void} onConnected The socket has opened for the first time, or after a drop.
 * @property {() => void} onDropped
 * @property {() => void} onProblem
 */

const MAX_IN_FLIGHT = 2; // one picture being tracked, and the next one ready
const FIRST_RETRY_MS = 300;
const MAX_RETRY_MS = 3000;
const MAX_SILENCE_SECONDS = 3;
const SILENT = "The server is not answering. Look at the terminal that runs it.";

/** The WebSocket to the server, which reconnects by itself. `problem` is empty while it is up. */
export class Link {
  problem = "Connecting…";
  #callbacks;
  /** @type {WebSocket | undefined} */
  #socket;
  #query = new URLSearchParams();
  /** @type {number[]} The times of the pictures that have no reply yet. */
  #inFlight = [];
  /** @type {number | null} The time of the first picture since the last reply. */
  #waitingSince = null;
  #pendingClears = 0;
  #retryMs = FIRST_RETRY_MS;
  #timer = 0;
  #isDown = true;
  #wasRefused = false;

  /** @param {Callbacks} callbacks */
  constructor(callbacks) {
    this.#callbacks = callbacks;
  }

  /**
   * Make the server forget the text. Replies that are on their way are ignored.
   * @param {URLSearchParams} query The stream's options. Other ones need a new socket.
   */
  clear(query = this.#query) {
    if (String(query) !== String(this.#query)) {
      this.#query = query;
      this.#connect();
    } else if (this.#send({ action: "clear" })) {
      this.#pendingClears++;
      this.#inFlight = [];
    }
  }

  /** End the current phrase. */
  finish() {
    if (this.#send({ action: "finish" })) this.#inFlight = [];
  }

  /**
   * Send a picture, unless the server is still busy.
   * @param {number} time
   * @param {() => string} capture Called only if one is sent.
   */
  sendPicture(time, capture) {
    this.#waitingSince ??= time;
    if (!this.problem && time - this.#waitingSince > MAX_SILENCE_SECONDS) this.#setProblem(SILENT);
    if (!this.#isOpen || this.#inFlight.length >= MAX_IN_FLIGHT) return;
    this.#inFlight.push(time);
    this.#send({ time, picture: capture() });
  }

  get #isOpen() {
    return this.#socket?.readyState === WebSocket.OPEN;
  }

  /** @param {object} message */
  #send(message) {
    if (this.#isOpen) this.#socket?.send(JSON.stringify(message));
    return this.#isOpen;
  }

  #connect() {
    clearTimeout(this.#timer);
    if (this.#socket) Object.assign(this.#socket, { onclose: null, onmessage: null }).close();
    const socket = new WebSocket(
      new URL(`v1/stream?${this.#query}`, location.href.replace(/^http/, "ws")),
    );
    this.#socket = socket;
    let refusal = "";
    socket.onopen = () => this.#opened();
    socket.onmessage = ({ data }) => {
      const reply = JSON.parse(data);
      if (reply.error) refusal = reply.error;
      else this.#receive(reply);
    };
    socket.onclose = () => this.#dropped(refusal);
  }

  #opened() {
    [this.#inFlight, this.#pendingClears, this.#waitingSince] = [[], 0, null];
    const recover = () => {
      [this.#retryMs, this.#wasRefused] = [FIRST_RETRY_MS, false];
      this.#setProblem("");
    };
    // A refusal may well come again, so it stays on show until the socket has been open a while.
    this.#timer = setTimeout(recover, this.#wasRefused ? MAX_RETRY_MS : 0);
    if (this.#isDown) this.#callbacks.onConnected();
    this.#isDown = false;
  }

  /** @param {string} refusal */
  #dropped(refusal) {
    clearTimeout(this.#timer);
    [this.#isDown, this.#wasRefused] = [true, Boolean(refusal)];
    this.#setProblem(refusal || "The connection to dactylo dropped. Reconnecting…");
    this.#callbacks.onDropped();
    // A server that was started again may have other models.
    if (refusal) for (const name of ["model", "characters"]) this.#query.delete(name);
    this.#timer = setTimeout(() => this.#connect(), this.#retryMs);
    this.#retryMs = Math.min(2 * this.#retryMs, MAX_RETRY_MS);
  }

  /** @param {Reply} reply */
  #receive(reply) {
    this.#waitingSince = null;
    if (this.problem === SILENT) this.#setProblem("");
    this.#inFlight = this.#inFlight.filter((time) => time > reply.time);
    if (reply.action === "clear") this.#pendingClears--;
    else if (!this.#pendingClears) this.#callbacks.onReply(reply);
  }

  /** @param {string} problem */
  #setProblem(problem) {
    this.problem = problem;
    this.#callbacks.onProblem();
  }
}
