// Where each head of the current token looks.

const ATTENTION_NOTES = {
  MHA: "Every head has keys and values of its own.",
  GQA: "Neighbouring heads share keys and values, and still look at different things.",
  MQA: "All heads share one key and one value for each token, and differ only in their queries.",
  MLA: "All heads read the same small latent for each token, each through its own projection.",
  DSA: "All heads read the same latents, and only those of the tokens that the indexer chose.",
  sliding: "This layer sees only a window of the latest tokens.",
  CSA: "Beside a window of the latest tokens, it sees the compressed blocks that the indexer " +
    "chose. A block also pools the tokens of the one before.",
  HCA: "Beside a window of the latest tokens, it sees the whole past as heavily compressed blocks.",
  CSA2: "Beside a window of the latest tokens, it sees the blocks that an indexer chose. Most " +
    "layers share the blocks of an earlier layer, and many its choice too.",
};

const kindOf = (layer) => data.model.layers[layer].attention.split(",")[0];
const headName = (head) => (head === null ? "all heads" : `head ${head}`);

function describeColumn(source, column) {
  const what = column.entries > 1 ? `${counted(column.entries, source.noun)} within` : "at";
  return [piece(excerpt(column)), aside(`${what} ${placeOf(column)}`)];
}

// From left to right: the sink, the blocks and the tokens, each with its x and column width.
function layOutStrips(sources, sinks, left, right) {
  const gap = 10;
  const filled = sources.filter((source) => source.columns.length > 0).reverse();
  const sink = { name: "sink", colour: "c3", columns: [{ entries: 1, weights: sinks }] };
  const strips = sinks.length > 0 ? [{ ...sink, x: left, step: 24 }] : [];
  let x = left + strips.length * (24 + gap);
  const room = right - x - gap * (filled.length - 1);
  const all = sum(filled.map((source) => source.columns.length));
  for (const source of filled) {
    const share = 0.4 / filled.length + (0.6 * source.columns.length) / all;
    const step = Math.min((room * share) / source.columns.length, source.isBlocks ? 44 : 36);
    strips.push({ ...source, x, step });
    x += Math.max(step * source.columns.length, room * 0.2) + gap;
  }
  return strips;
}

// Under narrow columns, only the first and last positions.
function labelColumns({ slant, write }, strip, y) {
  const { x, step, columns } = strip;
  if (strip.name === "sink") return;
  if (step < 13) {
    write(columns[0].start, x, y + 10);
    write(columns.at(-1).end - 1, x + step * columns.length, y + 10, "right");
    return;
  }
  columns.forEach((column, i) =>
    slant(strip.isBlocks ? placeOf(column) : excerpt(column), x + (i + 0.5) * step, y));
}

function drawAttentionMap(sources, sinks) {
  const canvas = byId("attention-map");
  const heads = range(headCount());
  const [left, top] = [54, 20];
  const rowHeight = Math.max(3, Math.min(24, Math.floor(260 / heads.length)));
  const bottom = top + rowHeight * heads.length;
  const strips = layOutStrips(sources, sinks, left, canvas.clientWidth - 2);
  const hasWords = strips.some((strip) => strip.name !== "sink" && strip.step >= 13);
  const paint = painter(canvas, bottom + (hasWords ? 66 : 20));
  const columns = strips.flatMap((strip) => strip.columns);
  for (const strip of strips) {
    paint.write(strip.name.replace("chosen ", ""), strip.x, 9, "left", strip.colour);
    paint.use("panel").fillRect(strip.x, top, strip.step * strip.columns.length, bottom - top);
    labelColumns(paint, strip, bottom);
  }
  for (const head of heads) {
    const y = top + head * rowHeight;
    const each = (column) => column.weights[head] / column.entries;
    const peak = largest(columns.map(each));
    for (const { x, step, colour, columns } of strips) {
      const width = Math.max(step - (step > 6), 1);
      columns.forEach((column, i) => paint.use(colour, Math.sqrt(each(column) / peak))
        .fillRect(x + i * step, y, width, rowHeight - (rowHeight > 6)));
    }
    if (head % Math.ceil(14 / rowHeight) === 0) paint.write(headName(head), 0, y + rowHeight / 2);
  }
  if (view.head !== null) {
    const { x, step, columns } = strips.at(-1);
    paint.use("ink").strokeRect(
      left - 1.5, top + view.head * rowHeight - 0.5, x + step * columns.length - left + 2, rowHeight);
  }

  const headAt = (y) => heads[Math.floor((y - top) / rowHeight)];
  const pools = columns.some((column) => column.entries > 1);
  const hint = pools ? "Weak entries that are neighbours share a column. Click a row to follow it."
    : "Each row is scaled to its own peak. Click one to follow that head.";
  explainPointer(canvas, byId("attention-readout"), hint, (x, y) => {
    const strip = strips.findLast((strip) => x >= strip.x);
    const column = strip?.columns[Math.floor((x - strip.x) / strip.step)];
    if (!column || headAt(y) === undefined) return null;
    const target = strip.name === "sink" ? ["the sink"] : describeColumn(strip, column);
    return [`Head ${headAt(y)} gives ${percent(column.weights[headAt(y)])} to `, ...target];
  }, (x, y) => headAt(y) !== undefined && { head: headAt(y) === view.head ? null : headAt(y) });
}

function drawAttention(sources) {
  const { sinks } = recordedCell().attention;
  byId("attention-kind").textContent = layerFacts().attention;
  byId("attention-note").textContent =
    `Each head spreads 100% over what it can see. ${ATTENTION_NOTES[kindOf(view.layer)]}` +
    (sinks.length > 0 ? " What a head gives to its sink goes nowhere, so it can stay quiet." : "");
  drawAttentionMap(sources, sinks);

  const weight = (column) => ofHead(column.weights, view.head);
  const shares = sources.map((source) => ({
    label: [source.name, aside(`(${grouped(source.edges.at(-1))})`)],
    share: sum(source.columns.map(weight)),
    colour: source.colour,
  }));
  if (sinks.length > 0) shares.push({ label: ["sink"], share: ofHead(sinks, view.head), colour: "c3" });
  byId("shares").replaceChildren(
    ...shares.map(({ label, share, colour }) => bar(label, percent(share), share, colour)),
    bar(["together"], percent(sum(shares.map(({ share }) => share))), 0, "sum"));

  const entries = sources.flatMap((source) =>
    source.columns.filter((column) => column.entries === 1).map((column) => ({ source, column })));
  const strongest = best(entries, 4, ({ column }) => weight(column));
  byId("strongest").replaceChildren(...strongest.map(({ source, column }) =>
    bar(describeColumn(source, column), percent(weight(column)),
      weight(column) / weight(strongest[0].column), source.colour)));
}

