import { loadAlphabet } from "./alphabet.js";
import { Camera } from "./camera.js";
import { $, call, notify, setOptions } from "./common.js";
import { drawHands } from "./hand.js";
import { Link } from "./link.js";
import { Practice } from "./practice.js";
import { Spell } from "./spell.js";
import { Teach } from "./teach.js";

const NO_HAND_SECONDS = 1;
const MAX_UPLOAD_BYTES = 200e6;

const link = new Link({ onReply, onOpen, onClose, onRecovered: showStatus });
const camera = new Camera($("#stage video"), {
  onFrame: (time) => link.sendPicture(time, () => camera.picture()),
  onChange: onCamera,
});
const modes = { spell: new Spell(link), practice: new Practice(link), teach: new Teach(link) };
let mode = modes.spell;
let handSeen = -Infinity;
let hasHand = false;

function showStatus() {
  const problem = link.problem || camera.problem;
  const advice = "No hand is in view. Show your whole hand, in good light.";
  const text = problem || (hasHand ? "Reading your hand." : advice);
  if ($("#status").textContent !== text) $("#status").textContent = text;
  $("#status").classList.toggle("wrong", Boolean(problem) || !hasHand);
}

function showHands(hands) {
  const { videoWidth: width, videoHeight: height } = camera.video;
  $("#stage svg").setAttribute("viewBox", `0 0 1 ${height / width || 1}`);
  drawHands($("#stage svg"), camera.on ? hands : []);
}

function onReply(reply) {
  if (reply.hands) {
    if (reply.hands.length) handSeen = reply.time;
    hasHand = reply.time - handSeen < NO_HAND_SECONDS;
    showHands(reply.hands);
    showStatus();
  }
  mode.show(reply);
}

function onCamera() {
  $("#camera").textContent = camera.on ? "Stop the camera" : "Start the camera";
  if (!camera.on) link.finish();
  showHands([]);
  showStatus();
}

async function onOpen() {
  try {
    const [models] = await Promise.all([call("/v1/models"), loadAlphabet(), modes.teach.sync()]);
    setOptions($("#reader select"), models.spelling);
    setOptions($("#labelling select"), models.text);
    $("#reader").hidden = models.spelling.length < 2;
    $("#labelling").hidden = !models.text.length;
    $("#labelling select").hidden = models.text.length < 2;
    mode.enter?.();
    const chosen = $("#reader select").value;
    if (chosen !== (link.model || models.spelling[0])) link.connect(chosen);
  } catch (error) {
    notify(error.message);
  }
}

function onClose() {
  mode.interrupt?.();
  showHands([]);
  showStatus();
}

function setMode(name) {
  mode.interrupt?.();
  mode = modes[name];
  $(`#modes [value=${name}]`).checked = true;
  for (const each of Object.keys(modes)) $(`#${each}`).hidden = each !== name;
  mode.enter?.();
}

async function transcribeFiles(files) {
  setMode("spell");
  const outcomes = [];
  for (const file of files) {
    try {
      if (file.size > MAX_UPLOAD_BYTES) throw new Error(`${file.name} is over 200 MB.`);
      notify(`Reading ${file.name}…`);
      const form = new FormData();
      form.append("file", file);
      const model = $("#reader select").value;
      const clips = await call(`/v1/transcribe?${new URLSearchParams(model && { model })}`, form);
      clips.forEach((clip) => modes.spell.add(clip));
      const read = clips.some((clip) => clip.text);
      outcomes.push(read ? `Read ${file.name}.` : `${file.name}: ${clips[0].note}.`);
    } catch (error) {
      outcomes.push(error.message);
    }
  }
  notify(outcomes.join(" "));
}

$("#modes").onchange = ({ target }) => setMode(target.value);
$("#camera").onclick = () => (camera.on ? camera.stop() : camera.start());
$("#choose").onclick = () => $("#file").click();
$("#file").onchange = ({ target }) => {
  transcribeFiles([...target.files]);
  target.value = "";
};
$("#reader select").onchange = ({ target }) => {
  mode.interrupt?.();
  link.connect(target.value);
};
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", name === "dragover");
    if (name === "drop") transcribeFiles([...event.dataTransfer.files]);
  });
}
addEventListener("keydown", ({ key, target }) => {
  if (mode !== modes.spell || target.matches("input:not([type]), select")) return;
  if (key === "Backspace") mode.delete();
  if (key === "Escape") mode.clear();
});

setMode($("#modes :checked").value);
link.connect();
onCamera();
camera.start();
