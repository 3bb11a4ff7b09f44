// Painting a strip of the timeline. Each column of pixels is a stack of the shares of its time, so
// a picture of single calls and one of a million are the same picture, and no colours are mixed.

// In the order of `enum doing`. `marks` tells which pixels take the second colour.
const DOINGS = [
  { name: "compute", ink: "compute", text: "ink" },
  { name: "kernel", ink: "kernel", text: "card" },
  { name: "transfer", ink: "transfer" },
  { name: "other calls and overhead", ink: "overhead",
    marks: (x, y) => x % 4 === 1 && y % 4 === 1 },
  { name: "waits for a rank", ink: "await-rank", text: "ink", marks: (x, y) => (x + y) % 6 === 0 },
  { name: "waits for its device", ink: "await-device", text: "ink", marks: (x, y) => y % 4 === 2 },
];
const FIRST_WAITING = 4;
const PLANE_PATH = DOINGS.length;
const PLANE_CAUSES = PLANE_PATH + 1;
const MARKED_CAUSES = 6;
const FADED = 0.72;

// Calls `visit(from, to, label)` for the strip's exact spans that overlap the view.
function eachSpan(strip, view, visit) {
  const { exactFrom, unit, labels } = data.timeline;
  for (const lane of strip.lanes) {
    for (let i = 0, from = exactFrom; i < lane.length && from < view.to; i += 2) {
      const to = from + lane[i] * unit;
      const label = labels[lane[i + 1]];
      if (to > view.from && label[0] < DOINGS.length) visit(from, to, label);
      from = to;
    }
  }
}

// For each plane, its share of each of `width` equal parts of the view; or null if it has none.
function sharesOf(strip, view, width) {
  const { length, columns, exactFrom } = data.timeline;
  const scale = width / (view.to - view.from);
  const shares = strip.planes.map((plane) => plane ? new Float32Array(width) : null);
  const add = (into, from, to, share) => {
    const left = Math.max((from - view.from) * scale, 0);
    const right = Math.min((to - view.from) * scale, width);
    for (let x = Math.floor(left); x < right; x++) {
      into[x] += share * (Math.min(right, x + 1) - Math.max(left, x));
    }
  };
  const each = length / columns;

  strip.planes.forEach((plane, index) => {
    const end = Math.min(view.to, strip.lanes.length && index !== PLANE_PATH ? exactFrom : length);
    for (let i = Math.floor(view.from / each); plane && i < columns && i * each < end; i++) {
      const share = shareAt(plane, i);
      if (share) add(shares[index], i * each, Math.min((i + 1) * each, end), share);
    }
  });
  eachSpan(strip, view, (from, to, [doing, causes]) => {
    add(shares[doing], from, to, 1);
    for (let cause = 0; causes >> cause; cause++) {
      if (causes >> cause & 1) add(shares[PLANE_CAUSES + cause], from, to, 1);
    }
  });
  return shares;
}

// As a pixel of an ImageData, on a little-endian machine.
const pixel = ([red, green, blue]) => (255 << 24 | blue << 16 | green << 8 | red) >>> 0;

function paletteOf(isFaded) {
  const shade = (ink) => pixel(blend(channels(ink), channels("card"), isFaded ? FADED : 0));
  return {
    cause: pixel(channels("cause")),
    idle: pixel(channels("card")),
    doings: DOINGS.map(({ ink, marks }) => [shade(ink), shade(marks ? `${ink}-mark` : ink)]),
  };
}

// `chosen` are the shares of the cause to highlight, if this strip has any.
function stripImage(shares, width, height, palette, chosen) {
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer).fill(palette.idle);
  const dot = Math.max(1, Math.round(devicePixelRatio));

  for (let x = 0; x < width; x++) {
    let all = 0, stacked = 0, y = height - 1;
    DOINGS.forEach((_, doing) => { all += shares[doing]?.[x] ?? 0; });
    DOINGS.forEach(({ marks }, doing) => {
      // A device's queues may overlap, and then share the height.
      stacked += (shares[doing]?.[x] ?? 0) / (all > 0.95 ? all : 1);
      for (const top = height - Math.round(stacked * height); y >= top; y--) {
        pixels[y * width + x] = palette.doings[doing][marks?.(x / dot | 0, y / dot | 0) ? 1 : 0];
      }
    });
    const lit = Math.ceil(Math.min(chosen?.[x] ?? 0, 1) * height - 0.01);
    for (y = height - lit; y < height; y++) pixels[y * width + x] = palette.cause;
  }
  return image;
}

function swatch(doing) {
  const [width, height] = [22, 12].map((side) => Math.round(side * devicePixelRatio));
  const canvas = html("canvas", { width, height });
  const shares = DOINGS.map((_, index) => new Float32Array(width).fill(index === doing ? 1 : 0));
  canvas.getContext("2d").putImageData(stripImage(shares, width, height, paletteOf()), 0, 0);
  return html("span", {}, canvas, DOINGS[doing].name);
}
