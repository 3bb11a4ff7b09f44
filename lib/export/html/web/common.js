// What the charts share. A program's text only ever becomes a text node or is drawn on a canvas.

const data = JSON.parse(document.getElementById("data").textContent);

const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
const sum = (values) => values.reduce((a, b) => a + b, 0);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Buttons of which one is pressed.
function choice(names, choose) {
  const buttons = names.map((name, index) => html("button", {
    "aria-pressed": index === 0,
    click: () => {
      buttons.forEach((button, other) => button.setAttribute("aria-pressed", other === index));
      choose(name);
    },
  }, name));
  return buttons;
}

const UNITS = {
  time: [[3600e9, " h"], [60e9, " min"], [1e9, " s"], [1e6, " ms"], [1e3, " µs"], [1, " ns"]],
  size: [[2 ** 40, " TiB"], [2 ** 30, " GiB"], [2 ** 20, " MiB"], [2 ** 10, " KiB"], [1, " B"]],
  count: [[1e12, "T"], [1e9, "G"], [1e6, "M"], [1e3, "k"], [1, ""]],
};

const unitOf = (value, units) =>
  units.find(([scale]) => Math.abs(value) >= 0.9995 * scale) ?? units.at(-1);

function readable(value, units) {
  const [scale, name] = unitOf(value, units);
  const scaled = value / scale;
  return (Math.abs(scaled) >= 1000 && Math.abs(scaled) < 1e4 ? Math.round(scaled)
    : Number(scaled.toPrecision(3))) + name;
}

const duration = (ns) => readable(ns, UNITS.time);
const size = (bytes) => readable(bytes, UNITS.size);
const count = (number) => readable(number, UNITS.count);
const percent = (share) => `${(100 * share).toFixed(share > 0 && share < 0.01 ? 1 : 0)}%`;
const ranksName = (first, last) => first === last ? `rank ${first}` : `ranks ${first}–${last}`;

// Round values from `from` to `to`, at most about `most` of them, in multiples of `unit`.
function ticks(from, to, most, unit = 1) {
  const rough = (to - from) / Math.max(most, 1) / unit;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = unit * power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(from / step);
  const length = clamp(Math.floor(to / step) - first + 1, 0, 100) || 0;
  return { step, values: Array.from({ length }, (_, index) => (first + index) * step) };
}

// Pairs of a `ts` and its label. Short spans are in seconds, as a window's name has them.
function timeTicks(from, to, most) {
  const [scale, name] = unitOf(Math.max((to - from) / 4, 1e9), UNITS.time);
  const { step, values } = ticks(from, to, most, scale);
  const decimals = clamp(Math.ceil(-Math.log10(step / scale) - 1e-6), 0, 9);
  return values.map((ns) => [ns, (ns / scale).toFixed(decimals) + name]);
}

// A share of time, from its character in a plane.
const shareAt = (plane, column) => (plane.charCodeAt(column) - 93) / 33;

const tip = document.body.appendChild(html("div", { id: "tip", role: "tooltip", hidden: "" }));

// `describe` gives the lines for where the pointer is within the node, or nothing.
function explain(node, describe) {
  node.addEventListener("pointerleave", () => { tip.hidden = true; });
  node.addEventListener("pointermove", (event) => {
    const lines = event.buttons ? null : describe(event.offsetX, event.offsetY);
    tip.hidden = !lines;
    if (!lines) return;
    tip.replaceChildren(...lines.filter(Boolean).map((line) => html("div", {}, line)));
    tip.style.left = "0";
    tip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - tip.offsetWidth - 24)}px`;
    const fitsBelow = event.clientY + 18 + tip.offsetHeight < innerHeight;
    tip.style.top = `${event.clientY + (fitsBelow ? 18 : -10 - tip.offsetHeight)}px`;
  });
  return node;
}

const style = getComputedStyle(document.body);
const colour = (name) => style.getPropertyValue(`--${name}`).trim();
const channels = (name) => [1, 3, 5].map((at) => parseInt(colour(name).slice(at, at + 2), 16));
const blend = (from, to, share) => from.map((value, i) => value + (to[i] - value) * share);

// The room inside a figure.
function widthOf(node) {
  const { paddingLeft, paddingRight } = getComputedStyle(node);
  return Math.max(240, node.clientWidth - parseFloat(paddingLeft) - parseFloat(paddingRight));
}

// Clears a canvas, and gives a context whose unit is a CSS pixel.
function contextOf(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `11px ${style.fontFamily}`;
  context.textBaseline = "middle";
  return context;
}

function write(context, text, x, y, align = "left", ink = "muted") {
  context.fillStyle = colour(ink);
  context.textAlign = align;
  context.fillText(text, x, y);
}

function box(context, ink, x, y, width, height) {
  context.fillStyle = colour(ink);
  context.fillRect(x, y, width, height);
}

function drawTimeAxis(context, from, to, left, width, y) {
  for (const [ns, label] of timeTicks(from, to, width / 110)) {
    const x = left + (ns - from) / (to - from) * width;
    const half = context.measureText(label).width / 2;
    box(context, "muted", Math.round(x), y, 1, 4);
    write(context, label, Math.min(x, left + width - half), y + 12, "center");
  }
}

const rowName = ([first, last]) => first === last ? `rank ${first}` : `${first}–${last}`;
const GUTTER = Math.max(56, 14 + 6.8 * largest(data.rows.map((row) => rowName(row).length)));

// Each of `places` is [row, top, height]. Where rows are thin, only some get a name.
function drawRowNames(context, places) {
  let free = -Infinity;
  for (const [row, top, height] of places) {
    if (top + height / 2 < free) continue;
    write(context, rowName(row), GUTTER - 8, top + height / 2, "right",
          row[2] === 1 ? "ink" : "muted");
    free = top + height / 2 + 11;
  }
}
