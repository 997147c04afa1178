import { $, element } from "./dom.js";

/** @typedef {{shape: number[], rows: string[], columns: string[], roots: string}} Attention */

const INK = [37, 120, 235];
const MAX_TIME_LABELS = 6;

/**
 * Paint one pixel for each weight. The largest is opaque.
 * @param {HTMLCanvasElement} canvas
 * @param {Float32Array} weights
 * @param {number} width
 */
function paint(canvas, weights, width) {
  Object.assign(canvas, { width, height: weights.length / width });
  const image = new ImageData(canvas.width, canvas.height);
  const largest = weights.reduce((a, b) => Math.max(a, b), 1e-6);
  weights.forEach((weight, at) => {
    image.data.set([...INK, 255 * (weight / largest) ** 0.7], 4 * at);
  });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
}

for (const section of document.querySelectorAll(".attention")) {
  /** @type {Attention} */
  const { shape, rows, columns, roots } = JSON.parse($("script", Element, section).textContent);
  const [layers, heads, height, width] = shape;
  const all = Float32Array.from(atob(roots), (root) => (root.charCodeAt(0) / 255) ** 2);
  const [grid, map] = [$(".heads", HTMLElement, section), $(".map", HTMLElement, section)];
  const large = $("canvas", HTMLCanvasElement, map);
  /** @type {Float32Array} */
  let chosen;

  /** @type {(layer: number, head: number) => Float32Array} */
  const weightsOf = (layer, head) => {
    const start = (layer * heads + head) * height * width;
    return all.subarray(start, start + height * width);
  };
  const meanOf = (/** @type {number} */ layer) => {
    const each = Array.from({ length: heads }, (_, head) => weightsOf(layer, head));
    return each[0].map((_, at) => each.reduce((sum, weights) => sum + weights[at], 0) / heads);
  };
  /** @type {(name: string, weights: Float32Array) => HTMLButtonElement} */
  const thumbnail = (name, weights) => {
    const button = Object.assign(element("button"), { title: name, ariaLabel: name });
    paint(button.appendChild(element("canvas")), weights, width);
    button.addEventListener("click", () => {
      for (const other of grid.querySelectorAll("button"))
        other.ariaPressed = `${other === button}`;
      $(".chosen h3", Element, section).textContent = name;
      chosen = weights;
      paint(large, chosen, width);
    });
    return button;
  };

  const numbers = Array.from({ length: heads }, (_, head) => head + 1);
  grid.append(...["", "all", ...numbers].map((name) => element("span", `${name}`)));
  for (let layer = 0; layer < layers; layer++) {
    grid.append(
      element("span", `${layer + 1}`),
      thumbnail(`Layer ${layer + 1}, the mean of its heads`, meanOf(layer)),
      ...numbers.map((n) => thumbnail(`Layer ${layer + 1}, head ${n}`, weightsOf(layer, n - 1))),
    );
  }

  const every = map.matches(".frames") ? Math.ceil(width / MAX_TIME_LABELS) : 1;
  map.style.cssText = `--rows: ${height}; --columns: ${width}; --every: ${every}`;
  $(".rows", Element, map).append(...rows.map((row) => element("bdi", row)));
  const named = columns.filter((_, at) => at % every === 0);
  $(".columns", Element, map).append(...named.map((column) => element("bdi", column)));
  const point = (/** @type {PointerEvent} */ { offsetX, offsetY }) => {
    const row = Math.min(Math.floor((offsetY / large.clientHeight) * height), height - 1);
    const column = Math.min(Math.floor((offsetX / large.clientWidth) * width), width - 1);
    const share = `: ${(100 * chosen[row * width + column]).toFixed(1)}%`;
    const ends = [element("bdi", rows[row]), " to ", element("bdi", columns[column])];
    $("output", Element, section).replaceChildren(...ends, share);
  };
  large.addEventListener("pointermove", point);
  large.addEventListener("pointerdown", point);
  grid.querySelectorAll("button")[(layers - 1) * (heads + 1)].click();
}
