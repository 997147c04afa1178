const MAX_IN_FLIGHT = 2; // one picture being tracked, and the next one ready
const ALTERNATIVES = 4; // readings of the last word, the one on show included
const FIRST_RETRY_MS = 300;
const MAX_RETRY_MS = 3000;

/** The WebSocket to the server, which reconnects by itself. `problem` is empty while it is up. */
export class Link {
  problem = "Connecting…";
  #socket;
  #inFlight = [];
  #pendingClears = 0;
  #retryMs = FIRST_RETRY_MS;
  #timer;
  #refused = false;

  constructor(callbacks) {
    Object.assign(this, callbacks);
  }

  connect(model) {
    clearTimeout(this.#timer);
    this.model = model;
    if (this.#socket) Object.assign(this.#socket, { onclose: null, onmessage: null }).close();
    const address = new URL("/v1/stream", location.href.replace(/^http/, "ws"));
    address.searchParams.set("alternatives", ALTERNATIVES);
    if (model) address.searchParams.set("model", model);
    const socket = (this.#socket = new WebSocket(address));
    let refusal = "";
    socket.onopen = () => {
      this.#inFlight = [];
      this.#pendingClears = 0;
      // A refusal may well come again, so it stays on show until the socket has been open a while.
      this.#timer = setTimeout(() => this.#recovered(), this.#refused ? MAX_RETRY_MS : 0);
      this.onOpen();
    };
    socket.onmessage = ({ data }) => {
      const reply = JSON.parse(data);
      if (reply.error) refusal = reply.error;
      else this.#receive(reply);
    };
    socket.onclose = () => {
      clearTimeout(this.#timer);
      this.#refused = Boolean(refusal);
      this.problem = refusal || "The connection to dactylo dropped. Reconnecting…";
      this.onClose();
      // A server that was started again may have other models.
      this.#timer = setTimeout(() => this.connect(refusal ? "" : model), this.#retryMs);
      this.#retryMs = Math.min(2 * this.#retryMs, MAX_RETRY_MS);
    };
  }

  /** Send a picture, unless the server is still busy. `capture` is called only if one is sent. */
  sendPicture(time, capture) {
    if (!this.#open || this.#inFlight.length >= MAX_IN_FLIGHT) return;
    this.#inFlight.push(time);
    this.#socket.send(JSON.stringify({ time, picture: capture() }));
  }

  /** Make the server forget the text. Replies that are on their way are ignored. */
  clear() {
    if (!this.#open) return;
    this.#pendingClears++;
    this.#inFlight = [];
    this.#socket.send(JSON.stringify({ action: "clear" }));
  }

  /** End the current phrase. */
  finish() {
    if (!this.#open) return;
    this.#inFlight = [];
    this.#socket.send(JSON.stringify({ action: "finish" }));
  }

  get #open() {
    return this.#socket?.readyState === WebSocket.OPEN;
  }

  #recovered() {
    this.problem = "";
    this.#retryMs = FIRST_RETRY_MS;
    this.onRecovered();
  }

  #receive(reply) {
    this.#inFlight = this.#inFlight.filter((time) => time > reply.time);
    if (reply.action === "clear") this.#pendingClears--;
    else if (!this.#pendingClears) this.onReply(reply);
  }
}
