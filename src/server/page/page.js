// The conversation on show, the list of the others, and the controls.

const byId = (id) => document.getElementById(id);
const largestFile = 32e6;
const settingNames = ["system", "temperature", "think"];

let chat = { system: "", temperature: "", think: "" };
const attached = []; // for the next message
const running = new Map(); // for each chat whose reply is under way: {controller, progress}
const erased = new WeakSet();
const views = new WeakMap(); // for each reply

function notify(text) {
  byId("notice").textContent = text;
}

const notifyUnkept = (error) => notify(sentence(`conversations are not kept: ${error.message}`));

function keepEnd(change) {
  const scroller = byId("scroller");
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  change();
  if (wasAtEnd) scroller.scrollTop = scroller.scrollHeight;
}

async function drawList() {
  const headings = await storedHeadings().catch(notifyUnkept) ?? [];
  headings.sort((a, b) => b.updated - a.updated);
  byId("chats").replaceChildren(...headings.map(({ id, title }) => make("li", {},
    Object.assign(plainButton(title, () => openChat(id)),
      { className: "plain cut", ariaCurrent: id === chat.id }),
    removeButton(`Delete ${title}`, () => confirm(`Delete “${title}”?`) && deleteChat(id)))));
  history.replaceState(null, "", chat.turns.length ? `#${chat.id}` : location.pathname);
}

function turnElement(turn, index) {
  const isUsers = index % 2 === 0;
  const edit = () => {
    const editor = editorFor(turn, isUsers ? "Send" : "Save", (edited) => {
      if (!edited || running.has(chat)) return editor.replaceWith(element);
      if (isUsers) return ask(index, edited);
      turn.text = edited.text;
      save(chat);
      drawChat();
    });
    element.replaceWith(editor);
    editor.querySelector("textarea").focus();
  };
  const actions = running.has(chat) ? [] : [plainButton("Edit", edit)];
  const element = isUsers ? userElement(turn, actions) : replyElement(turn, index, actions);
  return element;
}

function replyElement(reply, index, actions) {
  if (!views.has(reply)) views.set(reply, new ReplyView(reply, keepEnd));
  const view = views.get(reply);
  const run = running.get(chat);
  const retry = plainButton("Retry", () => ask(index - 1, chat.turns[index - 1]));
  view.setActions(run ? actions : [...actions, retry]);
  const isRunning = Boolean(run) && reply === chat.turns.at(-1);
  view.update(isRunning, isRunning && run.progress);
  return view.element;
}

function drawChat() {
  keepEnd(() => byId("turns").replaceChildren(...chat.turns.map(turnElement)));
  byId("welcome").hidden = chat.turns.length > 0;
  byId("send").hidden = running.has(chat);
  byId("stop").hidden = !running.has(chat);
}

function show(next) {
  chat = next;
  for (const name of settingNames) byId(name).value = chat[name];
  byId("menu").ariaExpanded = false;
  drawChat();
  byId("scroller").scrollTop = byId("scroller").scrollHeight;
  drawList();
}

// With the settings of the one on show.
const newChat = (turns = []) => ({ ...chat, id: newId(), revision: 0, turns });
const runningChat = (id) => [...running.keys()].find((one) => one.id === id);

async function openChat(id) {
  const before = chat.turns;
  const found = runningChat(id) ?? await loadChat(id).catch(notifyUnkept);
  if (chat.turns !== before) return; // the user has gone on meanwhile
  if (found) show(found);
  else drawList();
}

async function deleteChat(id) {
  const busy = runningChat(id);
  if (busy) {
    erased.add(busy);
    running.get(busy).controller.abort();
  }
  await eraseChat(id).catch(notifyUnkept);
  if (id === chat.id) show(newChat());
  else drawList();
}

async function save(saved) {
  if (saved.turns.length && !erased.has(saved)) await storeChat(saved).then(drawList, notifyUnkept);
}

// Puts the user's turn at `index`, and gets its reply. If that would drop later exchanges, it is
// done in a copy of the conversation. A retry that ends with no answer leaves the earlier one.
async function ask(index, turn) {
  const reply = { text: "", reasoning: "" };
  const earlier = turn === chat.turns[index] ? chat.turns[index + 1] : null;
  const turns = [...chat.turns.slice(0, index), turn, reply];
  const asked = index + 2 < chat.turns.length ? newChat(turns) : Object.assign(chat, { turns });
  const run = { controller: new AbortController(), progress: null };
  running.set(asked, run);
  notify("");
  show(asked);
  save(asked);
  let savedAt = performance.now();
  try {
    await streamReply(asked, run.controller.signal, (progress) => {
      run.progress = progress;
      keepEnd(() => views.get(reply).update(true, progress));
      if (progress || performance.now() - savedAt < 5000) return;
      savedAt = performance.now();
      save(asked);
    });
  } catch (error) {
    if (!run.controller.signal.aborted) reply.error = explain(error);
  }
  if (earlier?.text && !reply.text && !reply.finish) {
    turns[index + 1] = earlier;
    if (asked === chat) notify(`${sentence(reply.error ?? "stopped")} The earlier answer is kept.`);
  }
  await save(asked);
  running.delete(asked);
  if (asked === chat) drawChat();
}

// Also asks for the key, if that is what is missing.
function explain(error) {
  if (error.status === 401) {
    byId("login").hidden = false;
    byId("key").focus();
    return "the server did not accept the API key";
  }
  return error instanceof TypeError ? `the connection failed (${error.message})` : error.message;
}

// As in the terminal's chat, a mixture of line ends is kept.
function withPlainNewlines(text) {
  const [end, ...others] = new Set(text.match(/\r\n?|\n/g));
  return end && others.length === 0 ? text.replaceAll(end, "\n") : text;
}

async function readFile(file) {
  if (file.size > largestFile) throw new Error(`is over ${readableBytes(largestFile)}`);
  const bytes = await file.arrayBuffer().catch(() => Promise.reject(new Error("cannot be read")));
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    if (!text.includes("\0")) return { name: file.name, bytes: file.size, text: withPlainNewlines(text) };
  } catch { /* as below */ }
  throw new Error("is not UTF-8 text, and the model reads nothing else");
}

async function attach(files) {
  const problems = [];
  for (const file of [...files]) {
    await readFile(file).then((read) => attached.push(read),
      (error) => problems.push(`${file.name} ${error.message}.`));
  }
  notify(problems.join(" "));
  drawFiles(byId("files"), attached, true);
}

function fitMessage() {
  const box = byId("message");
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight}px`;
}

async function connect() {
  let model;
  try {
    model = await fetchModel();
  } catch (error) {
    const problem = sentence(explain(error));
    if (error.status === 401) return notify(apiKey ? problem : "");
    byId("welcome").textContent = problem;
    return setTimeout(connect, 1000);
  }
  document.title = `${model.id} · kogia`;
  byId("model").textContent = model.id;
  byId("think").hidden = !model.can_think;
  byId("welcome").textContent = "Write a message, or drop text files here. " +
    `The context holds ${grouped(model.max_input_tokens)} tokens.`;
  drawChat();
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  const text = byId("message").value;
  if (running.has(chat) || !(text.trim() || attached.length)) return;
  ask(chat.turns.length, { text, files: attached.splice(0) });
  byId("message").value = "";
  drawFiles(byId("files"), attached, true);
  fitMessage();
};
byId("message").oninput = fitMessage;
// A phone's keyboard has no Shift-Enter, so there Enter starts a line.
byId("message").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  if (matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  byId("composer").requestSubmit();
};
byId("login").onsubmit = (event) => {
  event.preventDefault();
  const key = byId("key").value.trim();
  if (/[^ -~]/.test(key)) return notify("A browser can send only a key of ASCII characters.");
  setKey(key);
  byId("login").reset();
  byId("login").hidden = true;
  notify("");
  connect();
};
byId("stop").onclick = () => running.get(chat)?.controller.abort();
byId("new").onclick = () => {
  show(newChat());
  byId("message").focus();
};
byId("attach").onclick = () => byId("picker").click();
byId("picker").onchange = ({ target }) => {
  attach(target.files);
  target.value = "";
};
byId("open-settings").onclick = ({ target }) => {
  target.ariaExpanded = byId("settings").hidden;
  byId("settings").hidden = !byId("settings").hidden;
};
for (const name of settingNames) {
  byId(name).onchange = ({ target }) => {
    chat[name] = target.value;
    save(chat);
  };
}
document.querySelector("main").onclick = ({ target }) => {
  byId("menu").ariaExpanded = target === byId("menu") && target.ariaExpanded === "false";
};
document.ondragover = (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
};
// Text that is copied from a document often comes with a picture of itself.
document.ondrop = document.onpaste = (event) => {
  const { files, types } = event.dataTransfer ?? event.clipboardData;
  if (!files.length || types.includes("text/html")) return;
  event.preventDefault();
  attach(files);
};
window.onbeforeunload = (event) => {
  if (running.size) event.preventDefault();
};

chat = newChat();
openChat(location.hash.slice(1));
connect();
