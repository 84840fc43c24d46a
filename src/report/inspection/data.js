// What the forward pass recorded, and the part of it that is being looked at.
// The page's scripts are joined into one module, in the order that CMakeLists.txt gives.

const data = JSON.parse(document.getElementById("data").textContent);
const WEIGHT_UNIT = 1e-5;

// `head` is null for the mean of all heads.
const view = { position: data.positions.at(-1), layer: data.layers[0], head: null };

const layerFacts = () => data.model.layers[view.layer];
const shownRow = () => data.positions.indexOf(view.position);
const recordedLayer = (layer = view.layer) => data.recorded[data.layers.indexOf(layer)];
const recordedCell = () => recordedLayer().cells[shownRow()];
const headCount = () => recordedCell().attention.sources[0].weights.length;

const range = (length, first = 0) => Array.from({ length }, (_, i) => first + i);
const sum = (values) => values.reduce((a, b) => a + b, 0);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const best = (items, count, by) => [...items].sort((a, b) => by(b) - by(a)).slice(0, count);
const ofHead = (values, head) => (head === null ? sum(values) / values.length : values[head]);

const grouped = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share) => (share > 0 && share < 5e-4 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);

// A token may hold part of a character. Such bytes are spelled out, as are invisible characters.
function readable(bytes) {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const hex = (number, digits) => number.toString(16).toUpperCase().padStart(digits, "0");
  let text = "";
  for (let at = 0; at < bytes.length; ) {
    const own = bytes.slice(at, at + 1 + [0xc0, 0xe0, 0xf0].filter((b) => bytes[at] >= b).length);
    const character = decoder.decode(Uint8Array.from(own));
    const isWhole = String(new TextEncoder().encode(character)) === String(own);
    text += isWhole ? character : `\\x${hex(bytes[at], 2)}`;
    at += isWhole ? own.length : 1;
  }
  const spell = (c) => ({ "\n": "↵", "\t": "⇥" })[c] ?? `‹U+${hex(c.codePointAt(0), 4)}›`;
  return text.replace(/[\p{Cc}\p{Cf}\p{DI}\p{Zl}\p{Zp}]/gu, spell);
}

// An id that stands for no bytes, as all do without a tokenizer, is shown as its number.
function textOf(ids) {
  const bytesOf = (id) =>
    data.pieces[id]?.length ? data.pieces[id] : [...new TextEncoder().encode(` #${id}`)];
  return readable(ids.flatMap(bytesOf));
}

// For a token that stands alone, where white space would look like nothing.
const wordOf = (id) => textOf([id]).replace(/^\s+$/, "␣");

// The text of positions [start, end), without the middle of a long run.
function excerpt({ start, end }) {
  const part = (from, to) => textOf(data.ids.slice(from, to));
  return end - start <= 8 ? part(start, end) : `${part(start, start + 3)} … ${part(end - 3, end)}`;
}

const placeOf = ({ start, end }) => (end - start === 1 ? `${start}` : `${start}–${end - 1}`);

// The entries of each column, and the positions [start, end) that they stand for.
function columnsOf(edges, stride, rowAt) {
  return edges.slice(1).map((next, i) => ({
    entries: next - edges[i],
    start: rowAt(edges[i]) * stride,
    end: (rowAt(next - 1) + 1) * stride,
  }));
}

const attendedColumns = (source) =>
  columnsOf(source.edges, source.stride, (i) => source.chosen?.[i] ?? source.first + i);

// What a token attends to: tokens, and in V4 also blocks. Columns have a weight per head.
function attentionSources(cell = recordedCell()) {
  return cell.attention.sources.map((source, index) => {
    const isBlocks = index === 1;
    const noun = isBlocks ? "block" : "token";
    const columns = attendedColumns(source);
    columns.forEach((column, i) => {
      column.weights = source.weights.map((row) => row[i] * WEIGHT_UNIT);
    });
    const isWindow = !isBlocks && layerFacts().window > 0;
    const name = isWindow ? "window" : `${source.chosen ? "chosen " : ""}${noun}s`;
    return { ...source, isBlocks, noun, name, columns, colour: isBlocks ? "c1" : "c0" };
  });
}

// `work`, which is done again only when its arguments change.
function remembered(work) {
  let [key, result] = [];
  return (...values) => {
    if (key !== `${values}`) [key, result] = [`${values}`, work(...values)];
    return result;
  };
}

