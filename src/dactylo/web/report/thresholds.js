import { $ } from "./dom.js";

const section = $("#thresholds");
/**
 * For each option of the list: the cells of the table's first row, those at each threshold,
 * and what comes before and after the threshold in its flag.
 * @type {{reached: string[][], flags: string[][], rows: string[][][]}}
 */
const views = JSON.parse($("script", Element, section).textContent);
const list = $("select", HTMLSelectElement, section);
const slider = $("input", HTMLInputElement, section);
const [reached, ...rows] = $("tbody", HTMLTableSectionElement, section).rows;
const [flag, status] = [$("#flag"), $(".flag [role=status]")];

/**
 * Write figures into elements, in order.
 * @param {Iterable<Element>} elements
 * @param {string[]} figures
 */
function fill(elements, figures) {
  [...elements].forEach((each, at) => {
    each.textContent = figures[at];
  });
}

/** Return where a step of the slider lies across the plot, from 0 to 1. */
const across = (/** @type {number} */ step) => step / (rows.length - 1);

function showLabel() {
  const figures = views.rows[list.selectedIndex];
  fill(reached.cells, views.reached[list.selectedIndex]);
  for (const [step, row] of rows.entries()) fill(row.querySelectorAll("td"), figures[step]);
  section.querySelectorAll("polyline").forEach((line, column) => {
    const points = figures.map((cells, step) => [across(step), 1 - Number(cells[column])]);
    line.setAttribute("points", points.filter(([, y]) => !Number.isNaN(y)).join(" "));
  });
  showThreshold();
}

function showThreshold() {
  const step = slider.valueAsNumber;
  const threshold = rows[step].cells[0].textContent;
  for (const row of rows) row.ariaCurrent = `${row === rows[step]}`;
  fill(section.querySelectorAll("#figures strong"), views.rows[list.selectedIndex][step]);
  $("line", Element, section).setAttribute("transform", `translate(${across(step)})`);
  slider.ariaValueText = threshold;
  flag.textContent = `--threshold ${views.flags[list.selectedIndex].join(threshold)}`;
  status.textContent = "";
}

async function copyFlag() {
  try {
    await navigator.clipboard.writeText(flag.textContent);
    status.textContent = "Copied.";
  } catch {
    // A page that is served over plain HTTP, or is in a frame, may not write to the clipboard.
    getSelection()?.selectAllChildren(flag);
    status.textContent = "It is selected. Copy it with your keyboard.";
  }
}

list.addEventListener("change", showLabel);
slider.addEventListener("input", showThreshold);
$("button", Element, section).addEventListener("click", copyFlag);
rows.forEach((row, step) => {
  row.addEventListener("click", () => {
    slider.valueAsNumber = step;
    showThreshold();
  });
});
showLabel();
