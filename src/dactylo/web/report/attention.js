import { $, element } from "./dom.js";

/** @typedef {{shape: number[], rows: string[], columns: string[], roots: string}} Attention */
/** @typedef {[row: number, column: number]} Cell */

const INK = [37, 120, 235];
/** The pixels that a name needs along its axis. Times are written across, and tokens upwards. */
const [TOKEN_ROOM, TIME_ROOM] = [9, 48];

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

/** Make the element of a name, which may be cut short. */
const named = (/** @type {string} */ title) => Object.assign(element("bdi", title), { title });

/** @type {(index: number, count: number) => number} */
const within = (index, count) => Math.max(0, Math.min(Math.floor(index), count - 1));

/**
 * Let the arrow keys, Home, End, Page Up and Page Down move through a grid.
 * @param {HTMLElement} grid
 * @param {Cell} size
 * @param {() => Cell} current
 * @param {(cell: Cell) => void} moveTo
 */
function onGridKeys(grid, [height, width], current, moveTo) {
  /** @type {Record<string, Cell>} */
  const moves = {
    ArrowUp: [-1, 0],
    ArrowDown: [1, 0],
    ArrowLeft: [0, -1],
    ArrowRight: [0, 1],
    Home: [0, -width],
    End: [0, width],
    PageUp: [-height, 0],
    PageDown: [height, 0],
  };
  grid.addEventListener("keydown", (event) => {
    const move = moves[event.key];
    if (!move || event.altKey || event.metaKey) return;
    event.preventDefault();
    const [row, column] = current();
    moveTo([within(row + move[0], height), within(column + move[1], width)]);
  });
}

/**
 * Hide all but evenly spaced names.
 * @param {Element[]} names
 * @param {number} most How many there is room for.
 * @param {number} anchor Where in its room a name lies, from 0 to 1.
 */
function thinOut(names, most, anchor = 0.5) {
  const every = Math.ceil(names.length / most);
  names.forEach((name, at) => {
    name.classList.toggle("skipped", at % every !== Math.floor(anchor * every));
  });
}

/**
 * Set up the large map, with its names and its read-out.
 * @param {Element} section
 * @param {string[]} rows
 * @param {string[]} columns
 * @returns {(weights: Float32Array) => void} Shows another head's weights.
 */
function largeMap(section, rows, columns) {
  const [map, cursor] = [$(".map", HTMLElement, section), $(".cursor", HTMLElement, section)];
  const canvas = $("canvas", HTMLCanvasElement, map);
  const zoom = $(".zoom", HTMLElement, section);
  const names = [rows, columns].map((axis) => axis.map(named));
  $(".rows", Element, map).append(...names[0]);
  $(".columns", Element, map).append(...names[1]);
  /** @type {Float32Array} */
  let weights;
  /** @type {Cell | undefined} */
  let cell;

  const read = (/** @type {Cell} */ [row, column]) => {
    cell = [row, column];
    const share = `: ${(100 * weights[row * columns.length + column]).toFixed(1)}%`;
    const ends = [named(rows[row]), " to ", named(columns[column])];
    $("output", Element, section).replaceChildren(...ends, share);
    cursor.style.cssText = `display: block; --row: ${row}; --column: ${column}`;
    for (const name of map.querySelectorAll(".current")) name.classList.remove("current");
    for (const name of [names[0][row], names[1][column]]) name.classList.add("current");
  };
  const point = (/** @type {PointerEvent} */ { offsetX, offsetY }) => {
    const { width, height } = canvas.getBoundingClientRect();
    const row = within((offsetY / height) * rows.length, rows.length);
    read([row, within((offsetX / width) * columns.length, columns.length)]);
  };
  canvas.addEventListener("pointermove", point);
  canvas.addEventListener("pointerdown", point);
  const current = () => cell ?? /** @type {Cell} */ ([0, 0]);
  canvas.addEventListener("focus", () => read(current()));
  onGridKeys(canvas, [rows.length, columns.length], current, (next) => {
    read(next);
    cursor.scrollIntoView({ block: "nearest", inline: "nearest" });
  });

  // Where the cells are too small for every name, only some are shown until the user zooms in.
  const overFrames = map.matches(".frames");
  new ResizeObserver(() => {
    const { width, height } = canvas.getBoundingClientRect();
    thinOut(names[0], height / TOKEN_ROOM);
    if (overFrames) thinOut(names[1], width / TIME_ROOM, 0);
    else thinOut(names[1], width / TOKEN_ROOM);
    zoom.hidden = width / columns.length >= TOKEN_ROOM && !zoom.matches(":has(:checked)");
  }).observe(canvas);

  return (chosen) => {
    weights = chosen;
    paint(canvas, weights, columns.length);
    if (cell) read(cell);
  };
}

for (const section of document.querySelectorAll(".attention")) {
  /** @type {Attention} */
  const { shape, rows, columns, roots } = JSON.parse($("script", Element, section).textContent);
  const [layers, heads, height, width] = shape;
  const all = Float32Array.from(atob(roots), (root) => (root.charCodeAt(0) / 255) ** 2);
  const grid = $(".heads", HTMLElement, section);
  const show = largeMap(section, rows, columns);
  /** @type {Cell} */
  let chosen = [layers - 1, 0];

  /** @type {(layer: number, head: number) => Float32Array} */
  const weightsOf = (layer, head) => {
    const start = (layer * heads + head) * height * width;
    return all.subarray(start, start + height * width);
  };
  const meanOf = (/** @type {number} */ layer) => {
    const each = Array.from({ length: heads }, (_, head) => weightsOf(layer, head));
    return each[0].map((_, at) => each.reduce((sum, weights) => sum + weights[at], 0) / heads);
  };
  /** Make the button of a head, counted from 1, or with 0 that of the layer's mean. */
  const thumbnail = (/** @type {Cell} */ [layer, head]) => {
    const name = `Layer ${layer + 1}, ${head ? `head ${head}` : "the mean of its heads"}`;
    const weights = head ? weightsOf(layer, head - 1) : meanOf(layer);
    const button = Object.assign(element("button"), { title: name, ariaLabel: name });
    paint(button.appendChild(element("canvas")), weights, width);
    button.addEventListener("click", () => {
      // The whole grid is one stop for the Tab key.
      for (const other of buttons.flat()) {
        other.ariaPressed = `${other === button}`;
        other.tabIndex = other === button ? 0 : -1;
      }
      $(".chosen h3", Element, section).textContent = name;
      chosen = [layer, head];
      show(weights);
    });
    return button;
  };

  const numbers = Array.from({ length: heads + 1 }, (_, head) => head);
  /** @type {HTMLButtonElement[][]} */
  const buttons = Array.from({ length: layers }, (_, layer) =>
    numbers.map((head) => thumbnail([layer, head])),
  );
  grid.append(
    element("span"),
    ...numbers.map((head) => element("span", `${head || "all"}`)),
    ...buttons.flatMap((row, layer) => [element("span", `${layer + 1}`), ...row]),
  );
  const choose = (/** @type {Cell} */ [layer, head]) => {
    buttons[layer][head].click();
    buttons[layer][head].focus();
  };
  onGridKeys(grid, [layers, heads + 1], () => chosen, choose);
  buttons[layers - 1][0].click();
}
