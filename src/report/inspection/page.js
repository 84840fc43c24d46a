// The controls, and the address, which keeps the view so that it can be linked to.

// Of a group of buttons, the Tab key stops only at the pressed one.
function press(button, isPressed) {
  button.setAttribute("aria-pressed", isPressed);
  button.tabIndex = isPressed ? 0 : -1;
}

// Scrolls the group alone, never the page, and takes the focus along if it is in the group.
function reveal(button) {
  const group = button.parentElement;
  const within = (scroll, start, size, room) =>
    Math.min(Math.max(scroll, start + size + 8 - room), start - 8);
  group.scrollTo(
    within(group.scrollLeft, button.offsetLeft, button.offsetWidth, group.clientWidth),
    within(group.scrollTop, button.offsetTop, button.offsetHeight, group.clientHeight));
  if (group.contains(document.activeElement)) button.focus({ preventScroll: true });
}

function draw() {
  const sources = attentionSources();
  byId("current").replaceChildren(
    piece(textOf([data.ids[view.position]])), aside(`at ${view.position}`));
  byId("earlier").disabled = view.position === data.positions[0];
  byId("later").disabled = view.position === data.positions.at(-1);
  for (const layer of data.layers) press(byId(`layer-${layer}`), layer === view.layer);
  byId("head").value = view.head ?? "";
  drawText(sources);
  drawAttention(sources);
  drawMatrix(sources);
  drawHeads();
  drawIndexer(sources);
  drawExperts();
  drawMixing();
  drawPredictions();
  drawLens();
}

// `clicked` stays under the pointer, though the views above it may grow or shrink.
function show(change, clicked) {
  const before = clicked?.getBoundingClientRect().top;
  Object.assign(view, change);
  draw();
  if (clicked) scrollBy(0, clicked.getBoundingClientRect().top - before);
  reveal(byId(`layer-${view.layer}`));
  reveal(tokenElements.get(view.position));
  const keys = Object.entries(view).filter(([, value]) => value !== null);
  history.replaceState(null, "", `#${new URLSearchParams(keys)}`);
}

const choices = { position: data.positions, layer: data.layers, head: [null, ...range(headCount())] };

function step(key, distance) {
  const list = choices[key];
  const at = clamp(list.indexOf(view[key]) + distance, 0, list.length - 1);
  show({ [key]: list[at] });
}

function showAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const valid = (key) => choices[key].find((value) => `${value}` === address.get(key));
  show({
    position: valid("position") ?? view.position,
    layer: valid("layer") ?? view.layer,
    head: valid("head") ?? null,
  });
}

const KEY_STEPS = {
  ArrowLeft: ["position", -1], ArrowRight: ["position", 1],
  "[": ["layer", -1], "]": ["layer", 1],
  ",": ["head", -1], ".": ["head", 1],
};

function onKey(event) {
  const move = KEY_STEPS[event.key];
  const isArrow = event.key.startsWith("Arrow");
  // Some keyboards need Alt for a bracket. With an arrow it is the browser's way back.
  if (!move || event.metaKey || (isArrow ? event.altKey : event.ctrlKey && !event.altKey)) return;
  if (isArrow && event.target.tagName === "SELECT") return;
  event.preventDefault();
  step(isArrow && byId("layers").contains(event.target) ? "layer" : move[0], move[1]);
}

function describeScope() {
  const parts = [
    [data.layers, data.model.layers.length, "layer", "--layers"],
    [data.positions, data.ids.length, "token", "--positions"],
  ];
  const amounts = parts.map(([some, all, noun]) =>
    `${some.length === all ? "all" : `${grouped(some.length)} of`} ${counted(all, noun)}`);
  const flags = parts.filter(([some, all]) => some.length < all).map((part) => part[3]);
  return `One real forward pass of a ${data.model.family} model, at precision ${data.precision}. ` +
    `This page holds ${amounts.join(" and ")}.` +
    (flags.length > 0 ? ` Choose others with ${flags.join(" and ")}.` : "") +
    (flags.includes("--positions") ? " Tokens in italics were not recorded." : "");
}

byId("scope").textContent = describeScope();
byId("layers").append(...data.layers.map((layer) =>
  element("button", { id: `layer-${layer}`, onclick: () => show({ layer }) },
    `${layer}`, aside(kindOf(layer)))));
byId("head").append(...choices.head.map((head) =>
  element("option", { value: head ?? "" }, headName(head))));
byId("head").onchange = ({ target }) => show({ head: choices.head[target.selectedIndex] });
byId("target").append(...TARGETS.map(({ name }) => element("option", {}, name)));
byId("target").onchange = drawHeads;
byId("earlier").onclick = () => step("position", -1);
byId("later").onclick = () => step("position", 1);
addEventListener("keydown", onKey);
addEventListener("hashchange", showAddress);
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
buildText();
// A layer with an indexer has the most to show.
view.layer = data.layers.find((layer) => data.model.layers[layer].indexed) ?? view.layer;
showAddress();
