// Ranks against time, with the critical path and a cause. Times count from `timeline.from`.

const STEP_BAND = 18;
const AXIS_BAND = 22;
const MINIMAP_HEIGHT = 26;
const STEPS_AT_FIRST = 6;

const hasTime = (strip) => strip.planes.some(Boolean);

// Where each strip lies. A rank by itself among groups of ranks gets more room.
function placeStrips() {
  const { strips } = data.timeline;
  const rows = data.rows.map((row, index) => ({ row, host: 2 * index, device: 2 * index + 1 }))
    .filter(({ host, device }) => hasTime(strips[host]) || hasTime(strips[device]));
  const hasDevices = rows.some(({ device }) => hasTime(strips[device]));
  const hasGroups = rows.some(({ row }) => row[2] > 1);
  const usual = clamp(Math.round((hasDevices ? 300 : 440) / rows.length), 7, hasDevices ? 26 : 36);
  const places = [];
  let top = STEP_BAND;

  for (const { row, host, device } of rows) {
    const height = hasGroups && row[2] === 1 ? 22 : usual;
    places.push({ row, index: host, top, height });
    top += height + 1;
    if (hasTime(strips[device])) {
      places.push({ row, index: device, top, height: Math.round(height * 0.65), isDevice: true });
      top += places.at(-1).height + 1;
    }
    top += height >= 20 ? 6 : Number(hasDevices);
  }
  return { places, bottom: top };
}

// A few steps near the end, which show the pattern; or else all.
function firstView() {
  const { length, stepEdges, exactFrom } = data.timeline;
  const edges = stepEdges.filter((ns) => ns >= exactFrom && ns <= length);
  return edges.length > 2 * STEPS_AT_FIRST
    ? { from: edges.at(-2 - STEPS_AT_FIRST), to: edges.at(-2) } : { from: 0, to: length };
}

// Its pieces as [from, to, strip]: hop by hop if those can be told apart, else where most of it is.
function pathIn(view, width, places) {
  const { hops, hopsFrom, strips, length, columns } = data.timeline;
  const exact = [];

  for (let i = 0; i < hops.length; i += 2) {
    const from = hops[i + 3] ?? hopsFrom;
    if (from < view.to && hops[i + 1] > view.from) exact.push([from, hops[i + 1], hops[i]]);
  }
  if (view.from >= hopsFrom && exact.length < width / 6) return { pieces: exact.reverse() };

  const span = view.to - view.from;
  const parts = Math.ceil(Math.min(width / 16, span / length * columns));
  const shares = places.map(({ index }) => sharesOf(
    { lanes: [], planes: strips[index].planes.map((plane, i) => i === PLANE_PATH ? plane : "") },
    view, parts)[PLANE_PATH]);
  const pieces = Array.from({ length: parts }, (_, part) => {
    const amounts = shares.map((plane) => plane?.[part] ?? 0);
    const most = largest(amounts);
    return [view.from + span * part / parts, view.from + span * (part + 1) / parts,
            most ? places[amounts.indexOf(most)].index : -1];
  });
  return { pieces, isRough: true };
}

class Timeline {
  constructor(figure) {
    this.figure = figure;
    this.view = firstView();
    this.cause = null;
    this.showsPath = true;
    Object.assign(this, placeStrips());
    this.canvas = html("canvas", {
      tabindex: 0, role: "img",
      "aria-label": "Ranks against time. The arrow keys move it, and plus and minus zoom.",
    });
    this.minimap = html("canvas", { "aria-hidden": true });
    this.legend = html("div", { class: "legend" });
    this.note = html("p", { class: "note" });
    figure.append(this.makeTools(), this.canvas, this.minimap, this.legend, this.note);
    this.listen();
  }

  makeTools() {
    const causes = [...document.querySelectorAll("#causes-table tbody tr")].slice(0, MARKED_CAUSES);
    const chips = causes.map((row, cause) => {
      const [, share, ranks, kind, , name] = [...row.cells].map((cell) => cell.textContent);
      const text = `${share} · ${ranks === "all" ? "" : `ranks ${ranks} · `}${kind} · ${name}`;
      row.dataset.cause = cause;
      return html("button", { "data-cause": cause, title: text }, text);
    });
    const path = html("button", {
      class: "push", "aria-pressed": true,
      click: () => {
        path.setAttribute("aria-pressed", this.showsPath = !this.showsPath);
        this.draw();
      },
    }, "critical path");

    return html("div", { class: "tools" },
      ...chips.length ? [html("span", {}, "Highlight"), ...chips] : [], path,
      html("button", { "aria-label": "zoom out", click: () => this.zoom(2) }, "−"),
      html("button", { "aria-label": "zoom in", click: () => this.zoom(0.5) }, "+"),
      html("button", { click: () => this.show(0, data.timeline.length) }, "all"));
  }

  listen() {
    const { canvas, minimap } = this;
    const placeOf = (event) => clamp((event.offsetX - GUTTER) / this.width, 0, 1);
    const centre = (event) => this.move(
      placeOf(event) * data.timeline.length - (this.view.from + this.view.to) / 2);
    const keys = {
      ArrowLeft: () => this.move(-this.span / 5), ArrowRight: () => this.move(this.span / 5),
      "+": () => this.zoom(0.5), "=": () => this.zoom(0.5), "-": () => this.zoom(2),
    };
    let grabbedAt;

    explain(canvas, (x, y) => this.describe(x, y));
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      grabbedAt = event.clientX;
    };
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      this.move((grabbedAt - event.clientX) / this.width * this.span);
      grabbedAt = event.clientX;
    };
    canvas.ondblclick = (event) => this.zoom(0.33, placeOf(event));
    canvas.onwheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoom(Math.exp(clamp(event.deltaY, -50, 50) / 120), placeOf(event));
    };
    canvas.onkeydown = (event) => {
      if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      keys[event.key]();
    };
    minimap.onpointerdown = minimap.onpointermove = (event) => {
      if (event.buttons) centre(event);
    };
    document.querySelectorAll("[data-cause]").forEach((node) => this.offerCause(node));
  }

  offerCause(node) {
    node.onclick = () => this.choose(Number(node.dataset.cause));
    if (node.tagName === "BUTTON") return;
    node.tabIndex = 0;
    node.onkeydown = (event) => {
      if (event.key === "Enter") node.click();
    };
    if (node.tagName === "P") node.setAttribute("role", "button");
  }

  get span() { return this.view.to - this.view.from; }

  x(ns) { return GUTTER + (ns - this.view.from) / this.span * this.width; }

  show(from, to) {
    const { length, unit } = data.timeline;
    const span = Math.min(Math.max(to - from, 200 * unit), length);
    const start = clamp((from + to - span) / 2, 0, length - span);
    this.view = { from: start, to: start + span };
    this.draw();
  }

  move(ns) { this.show(this.view.from + ns, this.view.to + ns); }

  zoom(factor, place = 0.5) {
    const from = this.view.from + this.span * place * (1 - factor);
    this.show(from, from + this.span * factor);
  }

  // For other charts: `from` and `to` are `ts`. It does nothing if they are outside.
  reveal(from, to) {
    const { from: origin, length } = data.timeline;
    if (to <= origin || from >= origin + length) return;
    this.show(from - origin, to - origin);
    this.figure.scrollIntoView({ block: "nearest" });
  }

  // A second choice of the same cause clears it. One that is not in view brings all into view.
  choose(cause) {
    this.cause = this.cause === cause ? null : cause;
    for (const node of document.querySelectorAll("[data-cause]")) {
      const isChosen = Number(node.dataset.cause) === this.cause;
      if (node.tagName === "TR") node.classList.toggle("chosen", isChosen);
      else node.setAttribute("aria-pressed", isChosen);
    }
    const isInView = this.places.some(({ index }) =>
      sharesOf(data.timeline.strips[index], this.view, 1)[PLANE_CAUSES + cause]?.[0]);
    if (this.cause === null || isInView) this.draw();
    else this.show(0, data.timeline.length);
    this.figure.scrollIntoView({ block: "nearest" });
  }

  describe(x, y) {
    const place = this.places.find(({ top, height }) => y >= top && y <= top + height);
    if (!place || x < GUTTER) return null;

    const strip = data.timeline.strips[place.index];
    const each = this.span / this.width;
    const ns = this.view.from + (x - GUTTER) * each;
    const who = ranksName(...place.row) + (place.isDevice ? ", device" : "");
    let found;

    eachSpan(strip, { from: ns, to: ns + 1 }, (...span) => { found = span; });
    if (found && found[1] - found[0] >= each) {
      const [from, to, [doing, , kind, name, site]] = found;
      const what = doing < FIRST_WAITING && kind || DOINGS[doing].name;
      return [`${who}: ${what}, ${duration(to - from)}`, name, site];
    }
    const shares = sharesOf(strip, { from: Math.max(ns - each, 0), to: ns + each }, 1);
    return [who + (place.row[2] > 1 ? ", on average" : ""), ...DOINGS.map(({ name }, doing) =>
      shares[doing]?.[0] >= 0.005 && `${percent(Math.min(shares[doing][0], 1))} ${name}`)];
  }

  drawStrips(context) {
    const palette = paletteOf(this.cause !== null);
    const dots = (css) => Math.round(css * devicePixelRatio);

    for (const { index, top, height } of this.places) {
      const shares = sharesOf(data.timeline.strips[index], this.view, dots(this.width));
      const chosen = this.cause === null ? null : shares[PLANE_CAUSES + this.cause];
      context.putImageData(stripImage(shares, dots(this.width), dots(height), palette, chosen),
                           dots(GUTTER), dots(top));
    }
  }

  drawNames(context, { index, top, height }) {
    eachSpan(data.timeline.strips[index], this.view, (from, to, [doing, causes, , name]) => {
      const left = Math.max(this.x(from), GUTTER);
      const room = Math.min(this.x(to), GUTTER + this.width) - left;
      const isLit = this.cause !== null && causes >> this.cause & 1;
      if (room > 5 && left > GUTTER) box(context, "card", Math.round(left), top, 0.6, height);
      if (room < 56 || height < 13 || !name) return;

      // On the host, a name such as "between A and B" would only repeat its neighbours'.
      const whole = name.replace(/(^|, )between .*/, "");
      const fits = Math.floor((room - 8) / 6.3);
      context.fillStyle = isLit ? colour("on-cause") : this.cause !== null ? colour("muted")
        : DOINGS[doing].text ? colour(DOINGS[doing].text) : "#171c26";
      context.textAlign = "left";
      context.fillText(whole.length > fits ? `${whole.slice(0, fits - 1)}…` : whole,
                       left + 4, top + (height >= 20 ? 9 : height / 2), room - 6);
    });
  }

  drawSteps(context) {
    const { stepEdges, firstStep } = data.timeline;
    let free = GUTTER;

    stepEdges.slice(0, -1).forEach((ns, index) => {
      const x = Math.round(this.x(ns));
      const label = `step ${firstStep + index}`;
      const end = x + 4 + context.measureText(label).width;
      if (x < free || end > GUTTER + this.width) return;
      box(context, "muted", x, 2, 1, STEP_BAND - 4);
      write(context, label, x + 4, STEP_BAND / 2 - 1);
      free = end + 30;
    });
  }

  // Returns whether it is only a rough line.
  drawPath(context) {
    const { pieces, isRough } = pathIn(this.view, this.width, this.places);
    let isBroken = true;

    context.save();
    context.beginPath();
    context.rect(GUTTER, 0, this.width, this.bottom);
    context.clip();
    context.beginPath();
    for (const [from, to, strip] of pieces) {
      const place = this.places.find(({ index }) => index === strip);
      // In a tall strip it runs beneath the names.
      const y = place && place.top + (place.height >= 20 ? place.height - 5
        : place.height >= 13 ? place.height - 1 : Math.round(place.height / 2));
      if (place) {
        context[isBroken ? "moveTo" : "lineTo"](Math.max(this.x(from), 0), y);
        context.lineTo(Math.min(this.x(to), 2 * this.width), y);
      }
      isBroken = !place;
    }
    context.lineJoin = "round";
    for (const [ink, width] of [["card", 4], ["ink", 2]]) {
      Object.assign(context, { strokeStyle: colour(ink), lineWidth: width });
      context.setLineDash(isRough && ink === "ink" ? [6, 3] : []);
      context.stroke();
    }
    context.restore();
    return isRough;
  }

  // All hosts' mean over all of the time. It changes only with the width and the colours.
  minimapImage() {
    const { strips, length } = data.timeline;
    const width = Math.round(this.width * devicePixelRatio);
    const parts = Math.ceil(this.width / 4);
    const hosts = this.places.filter(({ isDevice }) => !isDevice);
    const ranks = sum(hosts.map(({ row }) => row[2]));
    const mean = DOINGS.map(() => new Float32Array(width));

    for (const { index, row } of hosts) {
      const shares = sharesOf({ ...strips[index], lanes: [] }, { from: 0, to: length }, parts);
      mean.forEach((into, doing) => {
        for (let x = 0; shares[doing] && x < width; x++) {
          into[x] += shares[doing][x * parts / width | 0] * row[2] / ranks;
        }
      });
    }
    const height = Math.round((MINIMAP_HEIGHT - 6) * devicePixelRatio);
    return stripImage(mean, width, height, paletteOf());
  }

  drawMinimap() {
    const context = contextOf(this.minimap, GUTTER + this.width, MINIMAP_HEIGHT);
    const scale = this.width / data.timeline.length;
    const width = clamp(this.span * scale, 4, this.width - 2);

    context.putImageData(this.overall, Math.round(GUTTER * devicePixelRatio),
                         Math.round(3 * devicePixelRatio));
    write(context, duration(data.timeline.length), GUTTER - 8, MINIMAP_HEIGHT / 2, "right");
    Object.assign(context, { strokeStyle: colour("ink"), lineWidth: 2 });
    context.strokeRect(GUTTER + clamp(this.view.from * scale, 1, this.width - width - 1), 1, width,
                       MINIMAP_HEIGHT - 2);
  }

  draw() {
    const { from, exactFrom } = data.timeline;
    const context = contextOf(this.canvas, GUTTER + this.width, this.bottom + AXIS_BAND);

    this.drawStrips(context);
    for (const place of this.places) {
      this.drawNames(context, place);
      if (place.isDevice && place.height >= 12) {
        write(context, "device", GUTTER - 8, place.top + place.height / 2, "right");
      }
    }
    drawRowNames(context, this.places.filter(({ isDevice }) => !isDevice)
      .map(({ row, top, height }) => [row, top, height]));
    this.drawSteps(context);
    drawTimeAxis(context, from + this.view.from, from + this.view.to, GUTTER, this.width,
                 this.bottom);
    this.note.textContent = [
      this.showsPath && this.drawPath(context) &&
        "The dashed line shows where most of the path lies.",
      this.places.some(({ row }) => row[2] > 1) && "A row of several ranks shows their mean.",
      this.view.from < exactFrom &&
        `Single calls are kept from ${((from + exactFrom) / 1e9).toFixed(3)} s on.`,
      "Drag to move; double-click or Ctrl+scroll to zoom.",
    ].filter(Boolean).join(" ");
    this.drawMinimap();
  }

  // After a change of width or of colours.
  redraw() {
    const isUsed = (doing) => data.timeline.strips.some(({ planes }) => planes[doing]);

    this.width = Math.floor(widthOf(this.figure) - GUTTER);
    this.overall = this.minimapImage();
    this.legend.replaceChildren(...[...DOINGS.keys()].filter(isUsed).map(swatch),
                                html("span", {}, html("i", { class: "path" }), "critical path"));
    this.draw();
  }
}
