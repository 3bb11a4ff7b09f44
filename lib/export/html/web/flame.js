// The flame graph. Choosing a frame widens it, and choosing one above it goes back.

const FRAME_HEIGHT = 20;
const LEAST_FRAME_PIXELS = 2;
const MOST_FRAMES_DRAWN = 2500;

function makeFlame(figure) {
  const root = { name: "all samples", samples: 0, callees: [] };
  const frames = [];
  const holder = html("div", { class: "frames" });

  for (const [caller, samples, name] of data.flame) {
    frames.push({ name, samples, caller: frames[caller] ?? root, callees: [] });
    frames.at(-1).caller.callees.push(frames.at(-1));
  }
  root.samples = sum(root.callees.map(({ samples }) => samples));

  // Runtimes' idle threads would take most of the room, so it opens on the main threads.
  let chosen = frames.find(({ name }) => /^(main$|__libc_start_main)/.test(name)) ?? root;
  while (chosen.caller?.caller) chosen = chosen.caller;

  function frameBox(frame, depth, left, share) {
    // A function keeps its tone wherever it appears.
    const tone = 25 + sum([...frame.name].map((letter) => letter.codePointAt(0))) % 6 * 9;
    return explain(html("div", {
      style: `top: ${depth * FRAME_HEIGHT}px; left: ${100 * left}%; width: ${100 * share}%;
              --tone: ${tone}%`,
      click: () => {
        chosen = frame;
        draw();
      },
    }, share > 0.02 ? frame.name : ""), () => [
      frame.name,
      `${count(frame.samples)} samples, ${percent(frame.samples / root.samples)} of all`]);
  }

  function draw() {
    const least = LEAST_FRAME_PIXELS / widthOf(figure);
    const callers = [];
    for (let frame = chosen.caller; frame; frame = frame.caller) callers.unshift(frame);
    const placed = [[chosen, callers.length, 0, 1]];

    for (const [frame, depth, left] of placed) {
      let next = left;
      for (const callee of placed.length < MOST_FRAMES_DRAWN ? frame.callees : []) {
        const share = callee.samples / chosen.samples;
        if (share >= least) placed.push([callee, depth + 1, next, share]);
        next += share;
      }
    }
    holder.style.height = `${(placed.at(-1)[1] + 1) * FRAME_HEIGHT}px`;
    holder.replaceChildren(...callers.map((frame, depth) => frameBox(frame, depth, 0, 1)),
                           ...placed.map((place) => frameBox(...place)));
  }

  figure.append(holder);
  return draw;
}
