// Token × token: where all the shown tokens look in this layer. A row is one token's attention.

// The positions [start, end) that any shown token attends to.
const attendedSpan = remembered((layer) => {
  let start = data.positions[0];
  for (const { attention } of recordedLayer(layer).cells) {
    for (const { edges, chosen, first, stride } of attention.sources) {
      if (edges.length > 1) start = Math.min(start, (chosen?.[0] ?? first) * stride);
    }
  }
  return { start, end: data.positions.at(-1) + 1 };
});

const entryWeight = (column, head) => ofHead(column.weights, head) / column.entries;

// A mask for each source. A pixel is set only in that of the strongest entry that falls into it.
const matrixMasks = remembered((layer, head, width, height) => {
  const span = attendedSpan(layer);
  const pixelOf = (position) => Math.floor(((position - span.start) * width) / (span.end - span.start));
  const { cells } = recordedLayer(layer);
  const masks = cells[0].attention.sources.map(() => new ImageData(width, height));
  cells.forEach((cell, row) => {
    const line = width * Math.floor((row * height) / cells.length);
    const sources = attentionSources(cell);
    const each = (column) => entryWeight(column, head);
    const peak = largest(sources.flatMap(({ columns }) => columns.map(each))) || 1;
    sources.forEach(({ columns }, index) => {
      for (const column of columns) {
        const opacity = 255 * Math.sqrt(each(column) / peak);
        for (let x = pixelOf(column.start), last = pixelOf(column.end - 1); x <= last; ++x) {
          const alpha = 4 * (line + x) + 3;
          if (masks.some((mask) => mask.data[alpha] >= opacity)) continue;
          masks.forEach((mask, i) => (mask.data[alpha] = i === index ? opacity : 0));
        }
      }
    });
  });
  return masks;
});

function tinted(mask, colour) {
  const canvas = element("canvas", { width: mask.width, height: mask.height });
  const context = canvas.getContext("2d");
  context.putImageData(mask, 0, 0);
  context.globalCompositeOperation = "source-in";
  context.fillStyle = colourOf(colour);
  context.fillRect(0, 0, mask.width, mask.height);
  return canvas;
}

function describeLook(row, target) {
  const position = data.positions[row];
  const from = [piece(textOf([data.ids[position]])), aside(`at ${position}`)];
  const found = attentionSources(recordedLayer().cells[row]).flatMap((source) => source.columns
    .filter(({ start, end }) => start <= target && target < end).map((column) => ({ source, column })));
  if (found.length === 0) return [...from, ` does not see position ${target}`];
  const [{ source, column }] = best(found, 1, (entry) => entryWeight(entry.column, view.head));
  const share = percent(ofHead(column.weights, view.head));
  return [...from, ` gives ${share} to `, ...describeColumn(source, column)];
}

function drawMatrix(sources) {
  const canvas = byId("matrix");
  const { start, end } = attendedSpan(view.layer);
  const [rows, columns] = [data.positions.length, end - start];
  const [left, top] = [72, 8];
  const across = Math.min((canvas.clientWidth - left - 2) / columns, 26);
  const down = Math.min(Math.max(across, 160 / rows), 26, 440 / rows);
  const [width, height] = [across * columns, down * rows];
  const paint = painter(canvas, Math.ceil(top + height + (across >= 13 ? 66 : 22)));
  paint.use("panel").fillRect(left, top, width, height);
  paint.context.imageSmoothingEnabled = false;
  const masks = matrixMasks(
    view.layer, view.head, Math.min(columns, Math.floor(width)), Math.min(rows, Math.floor(height)));
  masks.forEach((mask, index) =>
    paint.context.drawImage(tinted(mask, sources[index].colour), left, top, width, height));
  paint.use("ink").strokeRect(left - 0.5, top + shownRow() * down - 0.5, width + 1, down + 1);

  const word = (position) => wordOf(data.ids[position]);
  for (let row = 0; row < rows; row += down >= 13 ? 1 : roundCount(down, 28)) {
    const position = data.positions[row];
    paint.write(across >= 13 && down >= 13 ? shortened(word(position)) : position,
      left - 6, top + (row + 0.5) * down, "right");
  }
  const labelWidth = 24 + 7 * `${end}`.length;
  const every = across >= 13 ? 1 : roundCount(across, labelWidth);
  for (let position = Math.ceil(start / every) * every; position < end; position += every) {
    const x = left + (position - start + 0.5) * across;
    if (every === 1) paint.slant(word(position), x, top + height);
    else if (x + labelWidth / 2 - 12 < paint.width) paint.write(position, x, top + height + 12, "center");
  }

  byId("matrix-kind").textContent = `layer ${view.layer}, ${headName(view.head)}`;
  byId("matrix-note").textContent = "Each row shows where one token looks." +
    (sources.length > 1 ? " Blue is its window, and orange compressed blocks." : "");
  const rowAt = (y) => (y >= top && y < top + height ? Math.floor((y - top) / down) : null);
  const hint = "Each row is scaled to its own peak. Click one to go to that token.";
  explainPointer(canvas, byId("matrix-readout"), hint,
    (x, y) => rowAt(y) === null || x < left || x >= left + width ? null
      : describeLook(rowAt(y), start + Math.floor((x - left) / across)),
    (x, y) => rowAt(y) !== null && { position: data.positions[rowAt(y)] });
}

