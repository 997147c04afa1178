import { $, element } from "./dom.js";
import { drawHands } from "./hand.js";

/** @typedef {{rate: number, hands: number[][][][], letters: [string, number[]][]}} Replay */

/**
 * Make a row that plots a letter's probability, in percent, at each step.
 * @param {string} letter
 * @param {number[]} percents
 */
function strip(letter, percents) {
  const row = element("div");
  row.innerHTML = `<code></code>
    <svg viewBox="0 0 ${percents.length} 100" preserveAspectRatio="none" aria-hidden="true">
      <polygon/><line y2="100"/>
    </svg><span></span>`;
  $("code", Element, row).textContent = letter === " " ? "␣" : letter;
  const tops = percents.map((percent, step) => `${step + 0.5},${100 - percent}`);
  const points = ["0,100", ...tops, `${percents.length},100`];
  $("polygon", Element, row).setAttribute("points", points.join(" "));
  return row;
}

for (const player of document.querySelectorAll(".player")) {
  /** @type {Replay} */
  const { rate, hands, letters } = JSON.parse($("script", Element, player).textContent);
  const button = $(".controls button", HTMLButtonElement, player);
  const slider = $(".controls input", HTMLInputElement, player);
  const rows = letters.map(([letter, percents]) => strip(letter, percents));
  $(".strips", Element, player).append(...rows);
  const last = Math.max(hands.length - 1, 0);
  let timer = 0;

  const show = (/** @type {number} */ step) => {
    slider.valueAsNumber = step;
    $(".controls output", HTMLOutputElement, player).value = `${(step / rate).toFixed(1)} s`;
    drawHands($(".hand", SVGSVGElement, player), hands[step] ?? []);
    rows.forEach((row, at) => {
      $("line", Element, row).setAttribute("transform", `translate(${step + 0.5})`);
      $("span", Element, row).textContent = `${letters[at][1][step] ?? 0}%`;
    });
  };
  const pause = () => {
    clearInterval(timer);
    timer = 0;
    button.textContent = "Play";
  };
  const play = () => {
    if (slider.valueAsNumber === last) show(0);
    const advance = () => (slider.valueAsNumber < last ? show(slider.valueAsNumber + 1) : pause());
    timer = setInterval(advance, 1000 / rate);
    button.textContent = "Pause";
  };

  slider.max = String(last);
  slider.addEventListener("input", () => show(slider.valueAsNumber));
  button.addEventListener("click", () => (timer ? pause() : play()));
  // Many clips begin with no hand, so it opens where the first letter is clearest.
  const clearness = hands.map((hand, step) => hand.length * (1 + (letters[0]?.[1][step] ?? 0)));
  show(Math.max(0, clearness.indexOf(Math.max(...clearness))));
}
