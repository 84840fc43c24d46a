// All shown layers and heads at once: the share of each one's attention that goes to some target.

const isToken = ({ start, end }, position) => start === position && end === position + 1;
const hasAny = (test) => data.recorded.some(({ cells }) => test(cells[0].attention));

// `takes` says whether a column counts for the token at a position.
const TARGETS = [
  { name: "the token before", takes: (column, position) => isToken(column, position - 1) },
  { name: "the token itself", takes: isToken },
  { name: "the first token", takes: (column) => isToken(column, 0) },
  {
    name: "what followed the same token earlier",
    takes: (column, position) =>
      isToken(column, column.start) && data.ids[column.start - 1] === data.ids[position],
  },
  { name: "tokens 32 or more back", takes: ({ end }, position) => end <= position - 31 },
  hasAny(({ sources }) => sources.length > 1) &&
    { name: "compressed blocks", takes: (column, position, isBlock) => isBlock },
  hasAny(({ sinks }) => sinks.length > 0) && { name: "its sink", isSink: true },
].filter(Boolean);

// [layer][head], as the mean over the shown tokens.
const targetShares = remembered((target) => data.recorded.map(({ cells }) => {
  const { takes, isSink } = TARGETS[target];
  const totals = new Array(headCount()).fill(0);
  cells.forEach(({ attention }, row) => {
    if (isSink) return attention.sinks.forEach((weight, head) => (totals[head] += weight));
    attention.sources.forEach((source, index) => attendedColumns(source).forEach((column, i) => {
      if (!takes(column, data.positions[row], index === 1)) return;
      source.weights.forEach((weights, head) => (totals[head] += weights[i] * WEIGHT_UNIT));
    }));
  });
  return totals.map((total) => total / cells.length);
}));

function drawHeads() {
  const canvas = byId("heads-map");
  const target = byId("target").selectedIndex;
  const shares = targetShares(target);
  const peak = largest(shares.flat());
  const [left, top] = [84, 20];
  const across = Math.min((canvas.clientWidth - left - 2) / headCount(), 72);
  const down = clamp(Math.floor(420 / shares.length), 8, 26);
  const { use, write } = painter(canvas, top + down * shares.length + 2);
  use("panel").fillRect(left, top, across * headCount(), down * shares.length);
  write("head", left - 8, 9, "right");
  for (let head = 0; head < headCount(); head += roundCount(across, 22)) {
    write(head, left + (head + 0.5) * across, 9, "center");
  }
  shares.forEach((byHead, row) => {
    const [layer, y] = [data.layers[row], top + row * down];
    if (row % roundCount(down, 13) === 0) write(`${layer} ${kindOf(layer)}`, left - 8, y + down / 2, "right");
    byHead.forEach((share, head) => {
      const x = left + head * across;
      use("c2", (0.8 * share) / (peak || 1)).fillRect(x, y, across - (across > 6), down - 1);
      if (across >= 40 && down >= 14) {
        write(`${Math.round(100 * share)}%`, x + across / 2, y + down / 2, "center", "ink");
      }
    });
  });
  use("ink").strokeRect(left + (view.head ?? 0) * across - 0.5,
    top + data.layers.indexOf(view.layer) * down - 0.5, across * (view.head === null ? headCount() : 1), down);

  const cellAt = (x, y) => {
    const [row, head] = [Math.floor((y - top) / down), Math.floor((x - left) / across)];
    return shares[row]?.[head] === undefined ? null : { layer: data.layers[row], head };
  };
  const hint = `The strongest colour is ${percent(peak)}. Click a head to follow it.`;
  explainPointer(canvas, byId("heads-readout"), hint, (x, y) => {
    const cell = cellAt(x, y);
    if (!cell) return null;
    const share = percent(shares[data.layers.indexOf(cell.layer)][cell.head]);
    return [`Layer ${cell.layer}, head ${cell.head} gives ${share} to ${TARGETS[target].name}`];
  }, cellAt);
}

