// Draws each figure that the page has, and again when the width or the colours change.

const lanes = document.getElementById("lanes");
const timeline = lanes && new Timeline(lanes);
const drawers = Object.entries({
  lanes: () => () => timeline.redraw(),
  overview: makeOverview,
  "step-times": makeSteps,
  matrix: makeMatrix,
  sizes: makeSizes,
  flame: makeFlame,
  counters: makeCounters,
  waits: makeWaits,
}).flatMap(([id, make]) => {
  const figure = document.querySelector(`figure#${id}`);
  return figure ? [make(figure, timeline)] : [];
});
const main = document.querySelector("main");
let drawnWidth;

function drawAll() {
  drawnWidth = main.clientWidth;
  drawers.forEach((draw) => draw());
}

document.querySelectorAll("table").forEach(setUpTable);
drawAll();
new ResizeObserver(() => {
  if (main.clientWidth !== drawnWidth) requestAnimationFrame(drawAll);
}).observe(main);
matchMedia("screen and (prefers-color-scheme: dark)").addEventListener("change", drawAll);
performance.mark("drawn");
