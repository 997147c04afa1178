const MOST_UNANSWERED = 2; // one picture being tracked, and the next one ready
const FIRST_WAIT = 300;
const LONGEST_WAIT = 3000;

/** The stream to the server, which mends itself. `trouble` is empty while it is up. */
export class Link {
  trouble = "Connecting…";
  #socket;
  #unanswered = [];
  #clears = 0;
  #wait = FIRST_WAIT;
  #retry;
  #refused = false;

  constructor(callbacks) {
    Object.assign(this, callbacks);
  }

  connect(model) {
    clearTimeout(this.#retry);
    this.model = model;
    if (this.#socket) Object.assign(this.#socket, { onclose: null, onmessage: null }).close();
    const address = new URL("/v1/stream", location.href.replace(/^http/, "ws"));
    if (model) address.searchParams.set("model", model);
    const socket = (this.#socket = new WebSocket(address));
    let refusal = "";
    socket.onopen = () => {
      this.#unanswered = [];
      this.#clears = 0;
      // A refusal stays on show until the stream has lasted, as it may well come again.
      this.#retry = setTimeout(() => this.#mended(), this.#refused ? LONGEST_WAIT : 0);
      this.onOpen();
    };
    socket.onmessage = ({ data }) => {
      const reply = JSON.parse(data);
      if (reply.error) refusal = reply.error;
      else this.#take(reply);
    };
    socket.onclose = () => {
      clearTimeout(this.#retry);
      this.#refused = Boolean(refusal);
      this.trouble = refusal || "The connection to dactylo dropped. Reconnecting…";
      this.onClose();
      // A server that was started again may have other models.
      this.#retry = setTimeout(() => this.connect(refusal ? "" : model), this.#wait);
      this.#wait = Math.min(2 * this.#wait, LONGEST_WAIT);
    };
  }

  /** Send a picture, unless the server is still busy. Only then is `take` called for it. */
  offer(time, take) {
    if (!this.#open || this.#unanswered.length >= MOST_UNANSWERED) return;
    this.#unanswered.push(time);
    this.#socket.send(JSON.stringify({ time, picture: take() }));
  }

  /** Make the server forget the text. Replies that are on their way are ignored. */
  clear() {
    if (!this.#open) return;
    this.#clears++;
    this.#unanswered = [];
    this.#socket.send(JSON.stringify({ action: "clear" }));
  }

  /** End the current phrase. */
  finish() {
    if (!this.#open) return;
    this.#unanswered = [];
    this.#socket.send(JSON.stringify({ action: "finish" }));
  }

  get #open() {
    return this.#socket?.readyState === WebSocket.OPEN;
  }

  #mended() {
    this.trouble = "";
    this.#wait = FIRST_WAIT;
    this.onMended();
  }

  #take(reply) {
    this.#unanswered = this.#unanswered.filter((time) => time > reply.time);
    if (reply.action === "clear") this.#clears--;
    else if (!this.#clears) this.onReply(reply);
  }
}
