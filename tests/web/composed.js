// Stands in for the camera's clock and the hand tracker, in either backend. `show(frames)` plays
// each frame of hands once the last has been answered, and so many milliseconds of the page's time
// after it.

(() => {
  const queue = [];
  let [onFrame, now, current] = [null, 0, null];

  window.show = (frames) =>
    new Promise((resolve) => {
      queue.push(
        ...frames.map((frame, at) => ({ ...frame, done: at + 1 === frames.length && resolve })),
      );
    });
  const take = () => {
    current = queue.shift();
    return current.hands;
  };
  const answered = () => {
    if (current?.done) current.done();
    current = null;
  };

  HTMLVideoElement.prototype.requestVideoFrameCallback = (callback) => {
    onFrame = callback;
  };
  setInterval(() => {
    if (current || !queue.length || !onFrame || !document.querySelector("video").videoWidth) return;
    now += queue[0].milliseconds;
    onFrame(now, {});
  }, 4);

  // The server is sent the landmarks in place of the picture, and its reply gets them too.
  window.WebSocket = class extends WebSocket {
    constructor(url) {
      super(url);
      answered();
    }
    send(data) {
      const { picture, time } = JSON.parse(data);
      super.send(picture ? JSON.stringify({ time, hands: take() }) : data);
    }
    set onmessage(listener) {
      super.onmessage = (event) => {
        const reply = { ...JSON.parse(event.data), hands: current?.hands };
        if (reply.action) reply.hands = null;
        listener?.({ data: JSON.stringify(reply) });
        if (reply.hands || reply.action) answered();
      };
    }
  };

  // A site's tracker is a worker.
  window.createImageBitmap = async () => ({ hands: take() });
  const RealWorker = Worker;
  window.Worker = function FakeWorker(url, options) {
    if (options.name !== "tracker") return new RealWorker(url, options);
    this.postMessage = ({ args: [{ hands }] }) =>
      setTimeout(() => {
        this.onmessage({ data: { value: hands } });
        if (hands) setTimeout(answered);
      });
  };
})();
