// Reads the video files that the user chooses, or drops on the page.

import { percent } from "./common.js";
import { $ } from "./dom.js";
import { notify, notifyBriefly, notifyError } from "./notices.js";

/**
 * Call `onFiles` with whatever is chosen or dropped.
 * @param {(files: File[]) => void} onFiles
 */
export function acceptFiles(onFiles) {
  const input = $("#file", HTMLInputElement);
  if (document.body.dataset.backend === "server") input.accept += ",.parquet";
  $("#choose").onclick = () => input.click();
  input.onchange = () => {
    onFiles([...(input.files ?? [])]);
    input.value = "";
  };
  for (const name of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    document.addEventListener(name, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", name === "dragover");
      if (name === "drop") onFiles([...event.dataTransfer.files]);
    });
  }
}

/**
 * Read each file in turn. One that fails does not stop the others.
 * @param {File[]} files
 * @param {import("./backend.js").Backend} backend
 * @param {import("./backend.js").Settings} settings
 * @param {(transcript: import("../dactylo.js").Transcript) => void} onTranscript
 */
export async function readFiles(files, backend, settings, onTranscript) {
  /** @type {Error[]} */
  const errors = [];
  for (const file of files) {
    try {
      notify(`Reading ${file.name}…`, "file");
      const onProgress = (/** @type {number} */ share) =>
        notify(`Reading ${file.name}: ${percent(share)}`, "file");
      const clips = await backend.transcribe(file, settings, onProgress);
      for (const clip of clips) onTranscript(clip);
      if (!clips.some(({ text }) => text)) throw new Error(`${file.name}: ${clips[0].note}.`);
      const doubt = clips.find(({ text, note }) => text && note);
      if (doubt) throw new Error(`${file.name} may be misread: ${doubt.note}.`);
    } catch (error) {
      errors.push(/** @type {Error} */ (error));
    }
  }
  const messages = new Set(errors.map(({ message }) => message));
  if (messages.size > 1) notify([...messages].join(" "), "file");
  else if (errors.length) notifyError(errors[0], "file");
  else notifyBriefly(`Read ${files.map(({ name }) => name).join(", ")}.`, "file");
}
