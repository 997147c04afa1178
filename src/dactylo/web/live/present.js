// Gets the user's text across to someone else: in large letters, or aloud.

import { setText } from "./common.js";
import { $ } from "./dom.js";
import { notify } from "./notices.js";

const VMIN = { largest: 45, smallest: 7 }; // a text that needs smaller letters scrolls

/**
 * Show a text as large as fits, if its dialog is open.
 * @param {string} text
 */
export function showLarge(text) {
  if (!$("#large", HTMLDialogElement).open) return;
  const box = $("#large p");
  box.textContent = text.trim();
  const overflows = () => box.scrollHeight > box.clientHeight || box.scrollWidth > box.clientWidth;
  box.style.overflowWrap = "normal"; // a word is broken only once shrinking has not helped
  for (let size = VMIN.largest; size >= VMIN.smallest; size *= 0.9) {
    box.style.fontSize = `${size}vmin`;
    if (!overflows()) break;
  }
  box.style.overflowWrap = "anywhere";
}

addEventListener("resize", () => showLarge($("#large p").textContent ?? ""));

/**
 * Show the button that speaks, while the device has a voice of its own. Any other voice would send
 * the text to its maker.
 * @param {() => string} getText
 */
export function offerSpeech(getText) {
  if (!window.speechSynthesis) return;
  const button = $("#speak");
  speechSynthesis.onvoiceschanged = () => {
    button.hidden = !localVoice();
  };
  button.hidden = !localVoice();
  button.onclick = () => {
    const [voice, wasSpeaking] = [localVoice(), speechSynthesis.speaking];
    speechSynthesis.cancel();
    if (wasSpeaking || !voice || !getText().trim()) return;
    const speech = Object.assign(new SpeechSynthesisUtterance(getText()), { voice });
    speech.lang = voice.lang; // Android goes by this alone
    // The user may not hear it, so the button shows how it goes.
    speech.onstart = () => setText("#speak", "Stop speaking");
    speech.onend = () => setText("#speak", "Speak");
    speech.onerror = ({ error }) => {
      setText("#speak", "Speak");
      if (!/canceled|interrupted/.test(error)) notify(`It was not spoken: ${error}.`, "copy");
    };
    speechSynthesis.speak(speech);
  };
}

/** Choose a voice in the user's language if there is one, and of those the device's default. */
function localVoice() {
  const rank = (/** @type {SpeechSynthesisVoice} */ voice) =>
    2 * Number(voice.lang.startsWith(navigator.language.slice(0, 2))) + Number(voice.default);
  const voices = speechSynthesis.getVoices().filter(({ localService }) => localService);
  return voices.sort((a, b) => rank(b) - rank(a)).at(0);
}
