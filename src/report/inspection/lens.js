// The logit lens: what the head would predict if the model ended after each layer.

let firstLensRow = 0; // of the shown tokens; it moves only to keep the current one in the table

function lensCell(layer, row, { likeliest: [[token, logprob]], actual }) {
  const position = data.positions[row];
  const isRight = token === actual?.[0];
  const title = `${textOf([token])}: ${percent(Math.exp(logprob))}${isRight ? ", as in the text" : ""}`;
  const cell = element("td", { title }, piece(wordOf(token)));
  cell.onclick = () => show({ layer, position }, byId("lens"));
  cell.style.background = shade(isRight ? "c2" : "c0", 0.1 + 0.9 * Math.exp(logprob));
  cell.classList.toggle("right-guess", isRight);
  cell.classList.toggle("current", layer === view.layer && position === view.position);
  return cell;
}

function drawLens() {
  const fitting = Math.floor((byId("lens-view").clientWidth - 48) / 72);
  const count = clamp(fitting, 1, data.positions.length);
  const isInside = shownRow() >= firstLensRow && shownRow() < firstLensRow + count;
  firstLensRow = clamp(
    isInside ? firstLensRow : shownRow() - Math.floor(count / 2), 0, data.positions.length - count);
  const rows = range(count, firstLensRow);
  const line = (name, cells) => element("tr", {}, element("th", {}, name), ...cells);
  const words = (distance) => rows.map((row) => {
    const id = data.ids[data.positions[row] + distance];
    return element("th", {}, id === undefined ? "" : piece(wordOf(id)));
  });
  byId("lens").replaceChildren(
    line("token", words(0)),
    ...data.layers.map((layer, i) =>
      line(`${layer}`, rows.map((row) => lensCell(layer, row, data.lens[i][row])))),
    line("next", words(1)));
  const own = data.lens[data.layers.indexOf(view.layer)][shownRow()];
  byId("lens-guesses").replaceChildren(
    guessList("early", `After layer ${view.layer}`, [], own, "c0"));
}

