// Step times, message sizes and counters. Each maker fills its figure and returns what draws it.

// An SVG with a scale of values on its left. `x` takes a place from 0 to 1, and `y` a value.
function plot(label, width, height, least, most, units) {
  const [left, top, bottom] = [54, 8, height - 22];
  const x = (place) => left + place * (width - left - 2);
  const y = (value) => bottom - (value - least) / (most - least || 1) * (bottom - top);
  const root = svg("svg", { width, height, role: "img", "aria-label": label });
  const [unit] = unitOf(most - least, units);

  for (const value of ticks(least, most, height / 36, unit).values) {
    root.append(svg("line", { class: "rule", x1: left, x2: width, y1: y(value), y2: y(value) }),
                svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" },
                    value ? readable(value, units) : "0"));
  }
  return {
    root, x, y,
    label: (place, text) => root.append(
      svg("line", { class: "tick", x1: x(place), x2: x(place), y1: bottom, y2: bottom + 4 }),
      svg("text", { x: Math.min(x(place), width - 3.3 * text.length), y: height - 5,
                    "text-anchor": "middle" }, text)),
    // What the pointer finds between two places.
    target: (from, to, lines) => root.appendChild(explain(svg("rect", {
      class: "target", x: x(from), width: x(to) - x(from), y: top, height: bottom - top,
    }), () => lines)),
  };
}

const hatching = () => svg("pattern", {
  id: "hatch", width: 4.2, height: 4.2, patternUnits: "userSpaceOnUse",
  patternTransform: "rotate(45)",
}, svg("rect", { width: 5, height: 5, fill: "var(--await-rank)" }),
   svg("rect", { width: 1, height: 5, fill: "var(--await-rank-mark)" }));

function describeBar([first, steps, start, mean, least, most, wait, slowest]) {
  return [
    steps > 1 ? `steps ${first}–${first + steps - 1}: ${duration(mean)} on average`
      : `step ${first}: ${duration(mean)}`,
    most > least && `from ${duration(least)} to ${duration(most)}`,
    wait >= 0 && `a rank waits for ${duration(wait)}, on average`,
    slowest >= 0 && `most of that began with rank ${slowest}`,
    `at ${duration(start)}`,
  ];
}

function makeSteps(figure, timeline) {
  const bars = data.steps;
  const [first, end] = [bars[0][0], bars.at(-1)[0] + bars.at(-1)[1]];
  const placeOf = (step) => (step - first) / Math.max(end - first, 12);
  const sorted = bars.map((bar) => bar[3]).sort((a, b) => a - b);
  // A long first step must not flatten all the others.
  const top = 1.05 * Math.min(largest(bars.map((bar) => bar[5])),
                              2.5 * sorted[Math.floor(0.95 * (sorted.length - 1))]);
  const isCut = sorted.at(-1) > top;
  const key = (ink, name) =>
    html("span", {}, html("i", { style: `background: var(--${ink})` }), name);

  function drawBar(chart, bar) {
    const [step, steps, start, mean, least, most, wait] = bar;
    const room = chart.x(placeOf(step + steps)) - chart.x(placeOf(step));
    const gap = room > 5 ? Math.min(room / 5, 8) : -0.4;
    const [x, width] = [chart.x(placeOf(step)) + gap / 2, room - gap];
    const y = (ns) => chart.y(clamp(ns, 0, top));
    const part = (kind, from, to) =>
      svg("rect", { class: kind, x, width, y: y(to), height: y(from) - y(to) });
    const worked = mean - Math.max(wait, 0);

    if (most > mean) chart.root.append(part("band", mean, most));
    chart.root.append(part(wait < 0 ? "unknown" : "solid", 0, worked));
    if (wait > 0) chart.root.append(part("hatched", worked, mean));
    if (mean > top) {
      chart.root.append(svg("text", { x: x + width / 2, y: 8, "text-anchor": "middle" }, "▲"));
    }
    chart.target(placeOf(step), placeOf(step + steps), describeBar(bar)).onclick =
      () => timeline?.reveal(start - least, start + mean * steps + least);
  }

  return () => {
    const chart = plot("The time of each step", widthOf(figure), 190, 0, top, UNITS.time);

    chart.root.append(hatching());
    bars.forEach((bar) => drawBar(chart, bar));
    const most = Math.min(end - 1 - first, widthOf(figure) / 90);
    for (const step of ticks(first, end - 1, most).values) {
      chart.label(placeOf(step + 0.5), `${Math.round(step)}`);
    }
    figure.replaceChildren(chart.root, html("div", { class: "legend" },
      ...bars.some((bar) => bar[6] >= 0)
        ? [key("compute", "work and transfers"), swatch(FIRST_WAITING)] : [],
      ...bars.some((bar) => bar[6] < 0) ? [key("unknown", "not analysed")] : [],
      html("span", {}, [
        `The median is ${duration(sorted[sorted.length >> 1])}.`,
        bars.length < end - first && "A bar is several steps: their mean, and paler, the longest.",
        isCut && "▲ goes off the scale.",
      ].filter(Boolean).join(" "))));
  };
}

function makeSizes(figure) {
  const kinds = ["sends", "collectives"].filter((kind) => data.sizes[kind].length);
  const holder = html("div");
  const leastOf = (bits) => bits ? 2 ** (bits - 1) : 0;
  let kind = kinds[0];

  function draw() {
    const classes = data.sizes[kind];
    const first = Math.max(classes[0][0] - 1, 0);
    const places = Math.max(classes.at(-1)[0] + 2 - first, 8);
    const all = sum(classes.map(([, number]) => number));
    const bytes = sum(classes.map((sizeClass) => sizeClass[2]));
    const height = clamp(document.querySelector("#matrix canvas")?.clientHeight ?? 0, 220, 420);
    const chart = plot(`How many ${kind} have each size`, widthOf(figure), height, 0,
                       1.05 * largest(classes.map(([, number]) => number)), UNITS.count);
    const stride = Math.ceil(places * 60 / widthOf(figure));

    for (const [bits, number, theirBytes] of classes) {
      const [from, to] = [(bits - first) / places, (bits - first + 1) / places];
      const y = Math.min(chart.y(number), chart.y(0) - 1.5);
      chart.root.append(svg("rect", {
        class: "solid", x: chart.x(from) + 1, width: chart.x(to) - chart.x(from) - 2,
        y, height: chart.y(0) - y,
      }));
      chart.target(from, to, [
        bits ? `from ${size(leastOf(bits))} to under ${size(leastOf(bits + 1))}` : "empty",
        `${count(number)} ${kind}, ${percent(number / all)} of all`,
        bytes && `${size(theirBytes)}, ${percent(theirBytes / bytes)} of the bytes`]);
    }
    for (let index = 0; index < places; index += stride) {
      chart.label(index / places, size(leastOf(first + index)));
    }
    holder.replaceChildren(chart.root, html("div", { class: "legend" },
      `${count(all)} ${kind} carry ${size(bytes)}, or ${size(Math.round(bytes / all))} each.`));
  }

  figure.append(html("div", { class: "tools" }, html("b", {}, "Message sizes"),
                     ...choice(kinds, (chosen) => { kind = chosen; draw(); })), holder);
  return draw;
}

function drawCounter(cell, { name, points }) {
  const { from, length } = data.overview;
  const least = Math.min(0, -largest(points.map((point) => -point[2][0])));
  const most = Math.max(0, largest(points.map((point) => point[3][0]))) * 1.05 || 1;
  const chart = plot(name, cell.clientWidth, 130, least, most, UNITS.count);
  const line = (column, order = points) => order.map((point) =>
    `${chart.x(point[0])},${chart.y(point[column][0] ?? point[column])}`).join(" ");
  const whose = ([value, rank, device]) =>
    count(value) + (rank < 0 ? "" : `, rank ${rank}`) + (device < 0 ? "" : `, device ${device}`);

  // The last point is there twice, so that a single one is a dot.
  chart.root.append(
    svg("polygon", { class: "band", points: `${line(3)} ${line(2, [...points].reverse())}` }),
    svg("polyline", { class: "curve", points: `${line(1)} ${line(1, points.slice(-1))}` }));
  points.forEach(([place, mean, low, high], index) => chart.target(
    index ? (points[index - 1][0] + place) / 2 : 0,
    index + 1 < points.length ? (points[index + 1][0] + place) / 2 : 1,
    [`${count(mean)} at ${duration(from + place * length)}`,
     ...low[0] < high[0] ? [`least: ${whose(low)}`, `most: ${whose(high)}`] : []]));
  for (const [ns, label] of timeTicks(from, from + length, cell.clientWidth / 80)) {
    chart.label((ns - from) / length, label);
  }
  cell.append(html("b", {}, name), chart.root);
}

function makeCounters(figure) {
  return () => {
    const cells = data.counters.map(() => html("div"));
    figure.replaceChildren(...cells, html("p", { class: "note" },
      "A line is the mean of all readings, and its band runs from the least to the most."));
    data.counters.forEach((counter, index) => drawCounter(cells[index], counter));
  };
}
