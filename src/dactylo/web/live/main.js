// The live page. The server and an exported site share it, and differ only in their backend.

import { showAlphabet } from "./alphabet.js";
import { Camera } from "./camera.js";
import { showModels } from "./common.js";
import { $ } from "./dom.js";
import { acceptFiles, readFiles } from "./files.js";
import { Labels } from "./labels.js";
import { dismiss } from "./notices.js";
import { Practice } from "./practice.js";
import { Spell } from "./spell.js";
import { Status } from "./status.js";
import { Stored } from "./storage.js";
import { Teach } from "./teach.js";

/** @import { Backend, Hands, PageText } from "./backend.js" */
/**
 * @typedef {object} Mode
 * @property {boolean} [literal] Whether it wants letters as they were formed, without the prior.
 * @property {() => void} enter
 * @property {() => void} leave
 * @property {() => void} [interrupt] The stream is about to start afresh.
 * @property {() => void} [onCameraOff]
 * @property {(hands: Hands, seconds: number) => void} onHands
 * @property {(live: PageText) => void} [onText]
 * @property {(event: KeyboardEvent) => void} [onKey]
 */

const { backend: kind, tasks = "" } = document.body.dataset;
const readsHands = tasks.includes("spelling");
const [video, reader] = [
  $("#stage video", HTMLVideoElement),
  $("#reader select", HTMLSelectElement),
];

/** @type {Backend} */
const backend = new (
  await (kind === "server" ? import("./server.js") : import("./browser.js"))
).Backend(video);
const camera = new Camera(video, onCamera);
const status = new Status(backend, camera);
const labels = new Labels(backend);
const spell = new Spell(backend, (phrase) => labels.label(phrase));
const teach = new Teach(backend);
/** @type {Record<string, Mode>} */
const modes = { spell, practice: new Practice(backend), teach };
const storedMode = new Stored("mode", "tab", "spell");
let mode = modes.spell;

function settings() {
  return { model: reader.selectedIndex > 0 ? reader.value : "", literal: Boolean(mode.literal) };
}

/** @param {string} name */
function setMode(name) {
  if (modes[name] === mode) return;
  mode.leave();
  mode = modes[name];
  storedMode.set(name);
  $(`#modes [value=${name}]`, HTMLInputElement).checked = true;
  for (const each of Object.keys(modes)) $(`#${each}`).hidden = each !== name;
  for (const topic of /** @type {const} */ (["copy", "file", "stream", "take"])) dismiss(topic);
  backend.clear(settings()); // so that one mode's letters never reach another
  mode.enter();
}

function onCamera() {
  $("#camera").textContent = camera.on ? "Stop the camera" : "Start the camera";
  document.body.classList.toggle("camera-off", !camera.on);
  if (!camera.on) {
    backend.finish();
    mode.onCameraOff?.();
  }
  status.show();
}

function onModelChosen() {
  mode.interrupt?.();
  backend.clear(settings());
  teach.sync();
}

backend.start(
  {
    onModels(models) {
      const before = settings().model;
      showModels("#reader", models.spelling);
      labels.setModels(models.text);
      if (before) onModelChosen();
      else if (readsHands) teach.sync();
    },
    onHands(hands, seconds) {
      status.onHands(hands, seconds);
      mode.onHands(hands, seconds);
    },
    onText: (live) => mode.onText?.(live),
    onProblem() {
      status.show();
      $("#status").hidden = !readsHands && !backend.problem;
    },
    onInterrupted: () => mode.interrupt?.(),
  },
  settings(),
);

if (readsHands) {
  $("#modes").onchange = () => setMode($("#modes :checked", HTMLInputElement).value);
  $("#camera").onclick = () => (camera.on ? camera.stop() : camera.start());
  reader.onchange = onModelChosen;
  document.addEventListener("keydown", (event) => mode.onKey?.(event));
  acceptFiles((files) => {
    setMode("spell");
    readFiles(files, backend, reader.value, (transcript) => {
      if (mode === spell) spell.interrupt();
      spell.add(transcript);
    });
  });
  showAlphabet();
  const chosen = $("#modes :checked", HTMLInputElement).value; // perhaps before this script ran
  setMode(chosen === "spell" ? storedMode.get() : chosen);
  onCamera();
  camera.start();
}
status.show();
