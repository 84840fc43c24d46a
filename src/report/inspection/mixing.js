// How the residual streams are read, mixed and written around each sublayer.

function mixingTable(title, { pre, post, matrix }) {
  const streams = range(pre.length);
  const share = (from, to) => matrix[from * streams.length + to];
  const heading = (text) => element("th", {}, text);
  const total = (values) => element("td", { className: "total" }, sum(values).toFixed(2));
  const shaded = (value, colour) => {
    const cell = element("td", {}, value.toFixed(2));
    cell.style.background = shade(colour, Math.min(Math.abs(value), 1));
    return cell;
  };
  const row = (...cells) => element("tr", {}, ...cells);
  const table = element("table", {},
    row(heading(""), ...streams.map((to) => heading(`to ${to}`)), heading("sum"), heading("read")),
    ...streams.map((from) => row(heading(`from ${from}`),
      ...streams.map((to) => shaded(share(from, to), "c2")),
      total(streams.map((to) => share(from, to))), shaded(pre[from], "c5"))),
    row(heading("sum"), ...streams.map((to) => total(streams.map((from) => share(from, to))))),
    row(heading("write"), ...post.map((value) => shaded(value, "c5"))));
  return element("div", { className: "wide" }, element("h3", {}, title), table);
}

function drawMixing() {
  const { mixings } = recordedCell();
  byId("mixing-view").hidden = mixings.length === 0;
  if (mixings.length === 0) return;
  const { constrained, single_pass: singlePass } = data.model;
  byId("mixing-kind").textContent = singlePass ? "single-pass mHC"
    : constrained ? "mHC" : "hyper-connections";
  byId("mixing-note").textContent =
    `Between layers a token is ${counted(mixings[0].pre.length, "vector")}. A sublayer reads a ` +
    "blend of them and writes its result to each, while a matrix mixes them. " +
    (constrained ? "Its columns sum to 1 and its rows nearly so, which keeps the signal in bounds."
      : "Nothing holds its sums to 1, so the signal can grow from layer to layer.") +
    (singlePass ? " The shares to read that a sublayer computes are used by the next one." : "");
  byId("matrices").replaceChildren(
    mixingTable("Around attention", mixings[0]),
    mixingTable("Around the feed-forward network", mixings[1]));
}

