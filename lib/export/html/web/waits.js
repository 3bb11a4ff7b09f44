// The wait-for graph, from the text of `waits.dot`, which has a line for each box and each arrow.

const WAITS_GAP = { x: 64, y: 16 };

function readWaits(text) {
  const boxes = new Map();
  const arrows = [];

  for (const line of text.split("\n")) {
    const [, id, label] = line.match(/^\t(\w+) \[.*?label="((?:[^"\\]|\\.)*)"/) ?? [];
    const [, from, to, attributes = ""] = line.match(/^\t(\w+) -> (\w+)(.*)/) ?? [];
    if (id) {
      const lines = label.replace(/\\(.)/g, (_, letter) => letter === "n" ? "\n" : letter)
        .replaceAll("&amp;", "&").split("\n");
      boxes.set(id, { lines, isGuilty: /class="(culprit|cycle)"/.test(line), column: null });
    } else if (boxes.has(from) && boxes.has(to)) {
      arrows.push({ from: boxes.get(from), to: boxes.get(to),
                    isGuilty: attributes.includes("cycle"), isAny: attributes.includes("dashed") });
    }
  }
  return { boxes: [...boxes.values()], arrows };
}

// Columns, from the right: what is waited for in the end, then those who wait for that, and so on.
function rankBoxes({ boxes, arrows }) {
  const waitsFor = (from) => arrows.filter((arrow) => arrow.from === from && arrow.to !== from);
  const columns = [];
  const place = (item, column) => {
    item.column = column;
    (columns[column] ??= []).push(item);
  };

  for (const item of boxes) {
    const isInCycle = waitsFor(item).some((arrow) => arrow.isGuilty);
    if (isInCycle || !waitsFor(item).length) place(item, 0);
  }
  for (let column = 0; boxes.some((item) => item.column === null); column++) {
    if (!columns[column]) place(boxes.find((item) => item.column === null), column);
    for (const target of columns[column]) {
      for (const { from, to } of arrows) {
        if (to === target && from.column === null) place(from, column + 1);
      }
    }
  }
  return columns;
}

// Within a column it swings out: on the right going down, and on the left going up.
function arrowPath({ from, to }) {
  const edge = (item, side) => item.x + side * item.width / 2;
  if (from.column === to.column) {
    const side = to.y >= from.y ? 1 : -1;
    const reach = side * Math.min(24 + Math.abs(to.y - from.y) / 5, WAITS_GAP.x);
    const [start, end] = from === to ? [from.y - 10, to.y + 10]
      : [from.y + 7 * side, to.y - 7 * side];
    const x = edge(from, side);
    return `M${x},${start}C${x + reach},${start} ${x + reach},${end} ${x + 2 * side},${end}`;
  }
  const side = Math.sign(to.x - from.x);
  const [start, end] = [edge(from, side), edge(to, -side) - 2 * side];
  const [middle, y] = [(start + end) / 2, to.y + clamp((from.y - to.y) / 8, -14, 14)];
  return `M${start},${from.y}C${middle},${from.y} ${middle},${y} ${end},${y}`;
}

function makeWaits(figure) {
  const graph = readWaits(data.waits);
  if (!graph.boxes.length) return () => {};

  const columns = rankBoxes(graph).reverse();
  const boxHeight = 16 + 15 * largest(graph.boxes.map(({ lines }) => lines.length));
  const height = (boxHeight + WAITS_GAP.y) * largest(columns.map((column) => column.length));
  let right = WAITS_GAP.x;

  for (const column of columns) {
    const width = 26 + 7 * largest(column.flatMap(({ lines }) => lines.map((line) => line.length)));
    column.forEach((item, index) => Object.assign(item, {
      width, x: right + width / 2,
      y: height / 2 + (index - (column.length - 1) / 2) * (boxHeight + WAITS_GAP.y),
    }));
    right += width + WAITS_GAP.x;
  }
  figure.append(
    svg("svg", { width: right, height, role: "img", "aria-label": "Who waits for whom" },
      svg("marker", { id: "head", markerWidth: 9, markerHeight: 8, refX: 8, refY: 4, orient: "auto",
                      markerUnits: "userSpaceOnUse" }, svg("path", { d: "M0,0L9,4L0,8z" })),
      ...graph.arrows.map((arrow) => svg("path", {
        class: `arrow ${arrow.isGuilty ? "guilty" : ""} ${arrow.isAny ? "any" : ""}`,
        d: arrowPath(arrow),
      })),
      ...graph.boxes.map(({ lines, isGuilty, x, y, width }) =>
        svg("g", { class: isGuilty ? "guilty" : "" },
          svg("rect", { x: x - width / 2, y: y - boxHeight / 2, width, height: boxHeight, rx: 7 }),
          ...lines.map((line, index) =>
            svg("text", { x, y: y + 4 + 15 * (index - (lines.length - 1) / 2) }, line))))),
    html("p", { class: "note" },
         "An arrow points to whom a rank waits for; a dashed one, to one of several who would " +
         "do. Heavy boxes hold the job up."));
  // The culprits are on the right.
  return () => { figure.scrollLeft = figure.scrollWidth; };
}
