// The two heat maps: ranks against the whole run, and senders against receivers.
// Each function fills its figure, and returns what draws it.

function heatScale() {
  const [low, high] = [channels("heat-low"), channels("heat-high")];
  return (share) => `rgb(${blend(low, high, clamp(share, 0, 1))})`;
}

const rampLegend = (least, most, words) => [
  html("span", {}, least, html("i", { class: "ramp" }), most), html("span", {}, words)];

function makeOverview(figure, timeline) {
  const { from, length } = data.overview;
  const uses = ["communication", "kernels"].filter((use) => data.overview[use].some(Boolean));
  const columns = largest(uses.flatMap((use) => data.overview[use].map((plane) => plane.length)));
  const each = clamp(Math.round(420 / data.rows.length), 4, 22);
  const bottom = 18 + each * data.rows.length;
  const canvas = html("canvas", { role: "img", "aria-label": "Ranks against the whole run" });
  let use = uses[0], width;
  const x = (ns) => GUTTER + (ns - from) / length * width;

  function drawMarks(context) {
    for (const alert of document.querySelectorAll("#alerts li")) {
      const at = x(Number(alert.dataset.ts));
      if (at >= GUTTER && at <= GUTTER + width) write(context, "▼", at, 10, "center", "alarm");
    }
    if (!timeline) return;
    const wide = clamp(data.timeline.length / length * width, 4, width - 2);
    const left = clamp(x(data.timeline.from), GUTTER, GUTTER + width - wide - 1);
    Object.assign(context, { strokeStyle: colour("cause"), lineWidth: 2 });
    context.strokeRect(left, 16, wide, bottom - 15);
    write(context, "timeline", Math.max(left + wide, GUTTER + 44), 7, "right", "cause");
  }

  function draw() {
    width = widthOf(figure) - GUTTER;
    const context = contextOf(canvas, GUTTER + width, bottom + 24);
    const heat = heatScale();

    (data.overview[use] ?? []).forEach((plane, row) => {
      for (let column = 0; column < columns; column++) {
        const left = Math.floor(GUTTER + column / columns * width);
        context.fillStyle = heat(plane ? shareAt(plane, column) : 0);
        context.fillRect(left, 18 + row * each, Math.ceil(width / columns), each - (each > 6));
      }
    });
    drawRowNames(context, data.rows.map((row, index) => [row, 18 + index * each, each]));
    drawTimeAxis(context, from, from + length, GUTTER, width, bottom + 2);
    drawMarks(context);
  }

  explain(canvas, (left, top) => {
    const row = Math.floor((top - 18) / each), place = (left - GUTTER) / width;
    const plane = data.overview[use]?.[row];
    if (!plane || place < 0 || place >= 1) return null;
    return [`${ranksName(...data.rows[row])} at ${duration(from + place * length)}`,
            `${percent(shareAt(plane, Math.floor(place * columns)))} in ${use}`];
  });
  figure.append(
    html("div", { class: "tools" }, html("span", {}, "Time in"),
         ...choice(uses, (chosen) => { use = chosen; draw(); })),
    canvas,
    html("div", { class: "legend" }, ...rampLegend("0%", "100%",
      document.querySelector("#alerts li") ? "▼ is an alert." : "")));
  return draw;
}

function makeMatrix(figure) {
  const { first, last, group, cells } = data.matrix;
  const side = Math.ceil((last - first + 1) / group);
  const canvas = html("canvas", { role: "img", "aria-label": "Senders against receivers" });
  const legend = html("div", { class: "legend" });
  const [left, top] = [54, 34];
  const ranksAt = (index) =>
    ranksName(first + index * group, Math.min(first + (index + 1) * group - 1, last));
  let showsBytes = true, each;

  function drawAxes(context) {
    const stride = 2 ** Math.max(0, Math.ceil(Math.log2((12 + 7 * `${last}`.length) / each)));
    for (let index = 0; index < side; index += stride) {
      write(context, first + index * group, left + (index + 0.5) * each, top - 8, "center");
      write(context, first + index * group, left - 6, top + (index + 0.5) * each, "right");
    }
    write(context, "receiver", left + side * each / 2, 7, "center");
    context.rotate(-Math.PI / 2);
    write(context, "sender", -top - side * each / 2, 7, "center");
  }

  function draw() {
    const room = Math.min(widthOf(figure) - left, 384);
    each = room < side ? room / side : Math.min(Math.floor(room / side), 72);
    const context = contextOf(canvas, left + side * each + 12, top + side * each);
    const valueOf = (cell) => cell[showsBytes ? 3 : 2], inUnits = showsBytes ? size : count;
    const most = largest(cells.map(valueOf)), gap = each >= 8 ? 1 : 0;
    const heat = heatScale();

    context.strokeStyle = colour("line");
    context.strokeRect(left - 0.5, top - 0.5, side * each, side * each);
    for (const cell of cells) {
      const [x, y] = [left + cell[1] * each, top + cell[0] * each];
      // By the root, and from well above the background, so that a light pair still shows.
      const share = 0.15 + 0.85 * Math.sqrt(valueOf(cell) / (most || 1));
      context.fillStyle = heat(share);
      context.fillRect(x, y, each - gap, each - gap);
      if (each >= 52) {
        write(context, inUnits(valueOf(cell)), x + each / 2, y + each / 2, "center",
              share > 0.55 ? "card" : "ink");
      }
    }
    drawAxes(context);
    legend.replaceChildren(...rampLegend("0", inUnits(most),
      group > 1 ? `A cell adds up ${group} × ${group} ranks.` : ""));
  }

  explain(canvas, (x, y) => {
    const [from, to] = [Math.floor((y - top) / each), Math.floor((x - left) / each)];
    const cell = cells.find((other) => other[0] === from && other[1] === to);
    return cell && [`${ranksAt(from)} to ${ranksAt(to)}`,
                    `${size(cell[3])} in ${count(cell[2])} messages`];
  });
  figure.append(
    html("div", { class: "tools" }, html("b", {}, "Who talks to whom"),
         ...choice(["bytes", "messages"], (name) => { showsBytes = name === "bytes"; draw(); })),
    canvas, legend);
  return draw;
}
