// Elements and charts. Text only ever enters the page as text nodes.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const piece = (text) => element("bdi", { className: "piece", dir: "ltr" }, text);
const aside = (...content) => element("small", {}, " ", ...content);
const note = (...content) => element("p", { className: "note" }, ...content);
const colourOf = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const shade = (colour, strength) => `color-mix(in srgb, var(--${colour}) ${60 * strength}%, transparent)`;

// A label, its value, and under them a bar of `length`, from 0 to 1.
function bar(label, value, length, colour) {
  const line = element("i", {});
  line.style.width = `${100 * clamp(length, 0, 1)}%`;
  return element("div", { className: `bar ${colour}` },
    element("span", {}, ...label), element("span", {}, value), line);
}

// A cleared canvas, to be drawn on in CSS pixels.
function painter(canvas, height) {
  const width = canvas.clientWidth;
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.textBaseline = "middle";
  context.font = "12px system-ui, sans-serif";
  const colours = {};
  const use = (colour, alpha = 1) => {
    context.fillStyle = context.strokeStyle = colours[colour] ??= colourOf(colour);
    context.globalAlpha = alpha;
    return context;
  };
  const write = (text, x, y, align = "left", colour = "faint") => {
    context.textAlign = align;
    use(colour).fillText(text, x, y);
  };
  // A column's label, which hangs from (x, y).
  const slant = (text, x, y) => {
    context.save();
    context.translate(x + 2, y + 6);
    context.rotate(-Math.PI / 3);
    write(shortened(text), 0, 0, "right");
    context.restore();
  };
  return { width, context, use, write, slant };
}

function shortened(text) {
  const characters = [...text.trim()];
  return characters.slice(0, 8).join("") + (characters.length > 8 ? "…" : "");
}

// The least of 1, 2, 5, 10, 20, ... steps that take `room` pixels.
const roundCount = (step, room) =>
  range(27).map((i) => [1, 2, 5][i % 3] * 10 ** Math.floor(i / 3)).find((n) => n * step >= room);

// Tells in `readout` what describe(x, y) says of the place under the pointer, or else `hint`. A click
// shows the change of view that choose(x, y) gives, if any.
function explainPointer(canvas, readout, hint, describe, choose = () => null) {
  canvas.onpointermove = canvas.onpointerdown = (event) =>
    readout.replaceChildren(...(describe(event.offsetX, event.offsetY) ?? [hint]));
  canvas.onclick = (event) => {
    const [x, y] = [event.offsetX, event.offsetY];
    const change = choose(x, y);
    if (change) show(change, canvas);
    // Drawing has reset the readout, and a finger does not hover.
    canvas.onpointermove({ offsetX: x, offsetY: y });
  };
  readout.replaceChildren(hint);
}

// Bars of {score, chosen, describe()}, which go up or down from zero. Bar i covers slots
// [edges[i], edges[i + 1]), and the axis counts `unit` for each slot.
function scoreChart(name, items, { edges, unit, colour, hint }) {
  const canvas = byId(`${name}-chart`);
  const [left, top, height] = [44, 8, 84];
  const { width, use, write } = painter(canvas, top + height + 22);
  const high = largest(items.map((item) => item.score));
  const low = -largest(items.map((item) => -item.score));
  const y = (score) => top + (height * (high - score)) / (high - low || 1);
  const slots = edges.at(-1);
  const step = Math.min((width - left) / slots, 56);
  const gap = step > 4 ? step / 6 : 0;
  const levels = [high, low].filter((level) => Math.abs(y(level) - y(0)) >= 12);
  for (const level of [0, ...levels]) write(level.toFixed(2), left - 6, y(level), "right");
  use("rule").fillRect(left, y(0), slots * step - gap, 1);
  // Where bars are too thin to tell apart, the chosen show only where they rise above the others.
  for (const chosen of step < 1 ? [true, false] : [false, true]) {
    const context = use(chosen ? colour : "idle");
    items.forEach((item, i) => {
      if (item.chosen !== chosen || item.score === null) return;
      const thickness = Math.max((edges[i + 1] - edges[i]) * step - gap, 1);
      const length = Math.abs(y(item.score) - y(0)) + 1;
      context.fillRect(left + edges[i] * step, y(Math.max(item.score, 0)), thickness, length);
    });
  }
  const labelWidth = 16 + 7 * `${slots * unit}`.length;
  const every = roundCount(step, labelWidth);
  for (let slot = 0; slot < slots; slot += every) {
    const x = left + slot * step + (step - gap) / 2;
    if (x + labelWidth / 2 - 8 < width) write(slot * unit, x, top + height + 14, "center");
  }
  explainPointer(canvas, byId(`${name}-readout`), hint,
    (x) => items[edges.findLastIndex((edge) => x >= left + edge * step)]?.describe());
}

