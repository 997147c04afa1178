/** Make a row that plots a letter's probability, in percent, at each step. */
function strip(letter, percents) {
  const row = document.createElement("div");
  row.innerHTML = `<code></code>
    <svg viewBox="0 0 ${percents.length} 100" preserveAspectRatio="none" aria-hidden="true">
      <polygon/><line y2="100"/>
    </svg><span></span>`;
  row.querySelector("code").textContent = letter === " " ? "␣" : letter;
  const tops = percents.map((percent, step) => `${step + 0.5},${100 - percent}`);
  const points = ["0,100", ...tops, `${percents.length},100`];
  row.querySelector("polygon").setAttribute("points", points.join(" "));
  return row;
}

for (const player of document.querySelectorAll(".player")) {
  const { rate, hands, letters } = JSON.parse(player.querySelector("script").textContent);
  const [button, slider, clock] = player.querySelector(".controls").children;
  const rows = letters.map(([letter, percents]) => strip(letter, percents));
  player.querySelector(".strips").append(...rows);
  const last = Math.max(hands.length - 1, 0);
  let timer = null;

  const show = (step) => {
    slider.value = step;
    clock.value = `${(step / rate).toFixed(1)} s`;
    drawHands(player.querySelector(".hand"), hands[step] ?? []);
    rows.forEach((row, at) => {
      row.querySelector("line").setAttribute("transform", `translate(${step + 0.5})`);
      row.lastChild.textContent = `${letters[at][1][step] ?? 0}%`;
    });
  };
  const pause = () => {
    clearInterval(timer);
    timer = null;
    button.textContent = "Play";
  };
  const play = () => {
    if (slider.valueAsNumber === last) show(0);
    const advance = () => (slider.valueAsNumber < last ? show(slider.valueAsNumber + 1) : pause());
    timer = setInterval(advance, 1000 / rate);
    button.textContent = "Pause";
  };

  slider.max = last;
  slider.addEventListener("input", () => show(slider.valueAsNumber));
  button.addEventListener("click", () => (timer ? pause() : play()));
  // Many clips begin with no hand, so it opens where the first letter is clearest.
  const clearness = hands.map((hand, step) => hand.length * (1 + (letters[0]?.[1][step] ?? 0)));
  show(Math.max(0, clearness.indexOf(Math.max(...clearness))));
}
