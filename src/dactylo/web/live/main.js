// The live page. The server and an exported site share it, and differ only in their backend.

import { Adapt } from "./adapt.js";
import { showAlphabet } from "./alphabet.js";
import { Camera } from "./camera.js";
import { showModels } from "./common.js";
import { Course } from "./course.js";
import { $ } from "./dom.js";
import { acceptFiles, readFiles } from "./files.js";
import { Labels } from "./labels.js";
import { dismiss } from "./notices.js";
import { Practice } from "./practice.js";
import { Read } from "./read.js";
import { Spell } from "./spell.js";
import { Status } from "./status.js";
import { Stored } from "./storage.js";

/** @import { Backend, Hands, Listeners, Models, PageText, Settings } from "./backend.js" */
/**
 * @typedef {object} Mode
 * @property {boolean} [literal] Whether it wants letters as they were formed, without the prior.
 * @property {() => void} enter
 * @property {() => void} leave
 * @property {() => void} [interrupt] The stream is about to start afresh.
 * @property {() => void} [onCameraOff]
 * @property {(hands: Hands, seconds: number) => void} [onHands]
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
const course = new Course();
const spell = new Spell(backend, (phrase) => labels.label(phrase));
const [read, adapt] = [new Read(course), new Adapt(backend)];
const modes = new Map(
  Object.entries({ spell, practice: new Practice(backend, course, status), read, adapt }),
);
const storedMode = new Stored("mode", "tab", "spell");
const storedCharacters = new Stored("characters", "tab", "");
/** @type {Mode} */
let mode = spell;
/** @type {Models["characters"]} */
let characters = {};
let [hasStarted, wantsCamera] = [false, readsHands];

/** @type {Listeners} */
const listeners = {
  onModels(models) {
    showModels("#reader", models.spelling);
    labels.setModels(models.text);
    characters = models.characters;
    if (readsHands) onSettings();
  },
  onHands(hands, seconds) {
    status.onHands(hands, seconds);
    mode.onHands?.(hands, seconds);
  },
  onText: (live) => mode.onText?.(live),
  onProblem() {
    status.show();
    $("#status").hidden = !readsHands && !backend.problem;
  },
  onInterrupted: () => mode.interrupt?.(),
};

/** Return the user's choice, if the model takes it. */
function chosenCharacters() {
  return characters[reader.value]?.find((each) => each === storedCharacters.get());
}

/** @returns {Settings} */
function settings() {
  return {
    model: reader.selectedIndex > 0 ? reader.value : "",
    literal: Boolean(mode.literal),
    characters: mode.literal ? "all" : chosenCharacters(),
  };
}

function onSettings() {
  mode.interrupt?.();
  backend.clear(settings());
  adapt.sync();
  const choices = characters[reader.value] ?? [];
  const chosen = chosenCharacters() ?? choices[0];
  for (const input of $("#characters").querySelectorAll("input")) {
    input.checked = input.value === chosen;
    input.disabled = !choices.some((each) => each === input.value);
  }
  $("#characters").hidden = choices.length < 2;
}

/** @param {string} name */
function setMode(name) {
  const chosen = modes.get(name);
  if (chosen && chosen !== mode) {
    mode.leave();
    mode = chosen;
    storedMode.set(name);
    document.body.dataset.mode = name;
    for (const part of document.querySelectorAll("[data-modes]"))
      part.toggleAttribute("hidden", !part.matches(`[data-modes~=${name}]`));
    $(`#modes [value=${name}]`, HTMLInputElement).checked = true;
    for (const topic of /** @type {const} */ (["copy", "file", "stream", "take"])) dismiss(topic);
    backend.clear(settings()); // so that one mode's letters never reach another
    mode.enter();
  }
  // Read needs no camera, and a visitor who stays there downloads no model and no tracker.
  if (mode === read) return camera.stop();
  if (!hasStarted) backend.start(listeners, settings());
  hasStarted = true;
  if (wantsCamera && !camera.on) camera.start();
}

/** Take the list that a link carries, and return the link's mode. */
function followLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  const words = link.getAll("word");
  if (words.length) course.useList(`${words.join("\n")}\n`);
  // Or the address would show the answers, and a reload would start the list again.
  history.replaceState(null, "", location.pathname + location.search);
  return link.get("mode") ?? (words.length ? "practice" : null);
}

function onCamera() {
  $("#camera").textContent = camera.on ? "Stop the camera" : "Start the camera";
  document.body.classList.toggle("camera-off", !camera.on);
  if (!camera.on) {
    if (mode !== read) wantsCamera = false; // it was stopped or refused, so it is not asked for again
    backend.finish();
    mode.onCameraOff?.();
  } else wantsCamera = true;
  status.show();
}

if (readsHands) {
  const checked = (/** @type {string} */ group) => $(`${group} :checked`, HTMLInputElement).value;
  $("#modes").onchange = () => setMode(checked("#modes"));
  $("#camera").onclick = () => (camera.on ? camera.stop() : camera.start());
  reader.onchange = onSettings;
  $("#characters").onchange = () => {
    storedCharacters.set(checked("#characters"));
    onSettings();
  };
  document.addEventListener("keydown", (event) => mode.onKey?.(event));
  addEventListener("hashchange", () => setMode(followLink() ?? ""));
  acceptFiles((files) => {
    setMode("spell");
    readFiles(files, backend, settings(), (transcript) => {
      if (mode === spell) spell.interrupt();
      spell.add(transcript);
    });
  });
  showAlphabet();
  const chosen = checked("#modes"); // perhaps before this script ran
  setMode(followLink() ?? (chosen === "spell" ? storedMode.get() : chosen));
} else setMode("spell");
status.show();
