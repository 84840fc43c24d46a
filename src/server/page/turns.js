// How turns look. All text is set as text, but for the HTML that the server makes of an answer.

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const plainButton = (label, onclick) =>
  make("button", { type: "button", className: "plain", onclick }, label);
const removeButton = (name, onclick) =>
  Object.assign(plainButton("×", onclick), { ariaLabel: name, title: name });
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const grouped = (number) => number.toLocaleString("en");
const sentence = (text) => text[0].toUpperCase() + text.slice(1).replace(/\.?$/, ".");

function readableBytes(bytes) {
  if (bytes < 1e3) return `${bytes} B`;
  return bytes < 1e6 ? `${Math.round(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

function readableTime(seconds) {
  if (seconds < 100) return `${Math.ceil(seconds)} s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

// navigator.clipboard is missing where a page comes over plain HTTP.
function copy(text, button) {
  document.addEventListener("copy", (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  }, { once: true });
  document.execCommand("copy");
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

const copyButton = (textOf) => plainButton("Copy", (event) => copy(textOf(), event.target));

// If they are `removable`, that changes `files`.
function drawFiles(holder, files, removable) {
  holder.replaceChildren(...files.map((file, index) => {
    const chip = make("span", { className: "file" }, make("span", { className: "cut" }, file.name),
      make("span", { className: "faint" }, readableBytes(file.bytes)));
    if (removable) {
      chip.append(removeButton(`Remove ${file.name}`, () => {
        files.splice(index, 1);
        drawFiles(holder, files, true);
      }));
    }
    return chip;
  }));
  return holder;
}

// Replaces a turn's element until it is left. `done` gets the new text and files, or nothing.
function editorFor(turn, verb, done) {
  const files = [...turn.files ?? []];
  const box = make("textarea", { value: turn.text, rows: 5, ariaLabel: "Text" });
  const onsubmit = (event) => {
    event.preventDefault();
    if (box.value.trim() || files.length) done({ text: box.value, files });
  };
  return make("article", {}, make("form", { className: "editor", onsubmit },
    drawFiles(make("div", { className: "files" }), files, true), box,
    make("div", { className: "row" }, make("button", { className: "main" }, verb),
      make("button", { type: "button", onclick: () => done() }, "Cancel"))));
}

function userElement(turn, actions) {
  const longest = 20000; // the browser takes seconds to lay out a pasted book
  const more = turn.text.length - longest;
  const text = turn.text.slice(0, longest) + (more > 0 ? `… (${grouped(more)} more)` : "");
  return make("article", { className: "user" },
    drawFiles(make("div", { className: "files" }), turn.files, false),
    make("div", { className: "text", hidden: !text }, text),
    make("div", { className: "row" }, copyButton(() => turn.text), ...actions));
}

function blocksOf(html) {
  const { content } = make("template", { innerHTML: html });
  for (const link of content.querySelectorAll("a")) {
    const address = link.getAttribute("href");
    if (!link.textContent) link.textContent = address;
    if (!/^(https?|mailto):/i.test(address)) link.removeAttribute("href");
    Object.assign(link, { target: "_blank", rel: "noreferrer", title: address });
  }
  for (const code of content.querySelectorAll("pre > code")) {
    const language = make("span", {}, code.className.replace("language-", ""));
    const block = make("div", { className: "code" },
      make("div", { className: "row faint" }, language, copyButton(() => code.textContent)));
    const pre = code.parentElement;
    pre.replaceWith(block);
    block.append(pre);
  }
  return [...content.children];
}

function figuresOf(reply, isRunning, progress) {
  const { prompt, cached, written } = reply.usage ?? {};
  if (!prompt) return isRunning ? "Waiting for the server…" : reply.error ? "" : "Stopped";
  const parts = [`${grouped(prompt)} prompt tokens, ${grouped(cached)} from the cache`];
  if (progress) {
    parts[0] = `Read ${grouped(progress.processed)} of ${parts[0]}`;
    if (progress.left) parts.push(`${readableTime(progress.left)} left`);
  }
  const speed = reply.speed ? `, ${reply.speed.toFixed(1)} a second` : "";
  if (written) parts.push(`${grouped(written)} new${speed}`);
  if (reply.finish === "length") parts.push("Cut at the token limit");
  if (!isRunning && !reply.finish && !reply.error) parts.push("Stopped");
  return parts.join(" · ");
}

// One of the model's turns. It changes the page within `keepEnd`, which holds the view at the end.
class ReplyView {
  #reply;
  #keepEnd;
  #shown = ""; // the text that the answer was made from
  #isRendering = false;
  #cached = make("div", { className: "cached" });
  #computed = make("div", { className: "computed" });
  #bar = make("div", { className: "bar", role: "progressbar" }, this.#cached, this.#computed);
  #summary = make("summary", { className: "cut" });
  #reasoning = new Text();
  #thought = make("details", { className: "thought" }, this.#summary,
    make("div", {}, this.#reasoning));
  #answer = make("div", { className: "answer" });
  #error = make("p", { className: "error", role: "alert" });
  #figures = make("span", { className: "figures faint" });
  #actions = make("span");

  constructor(reply, keepEnd) {
    this.#reply = reply;
    this.#keepEnd = keepEnd;
    this.element = make("article", { className: "reply" }, this.#bar, this.#thought, this.#answer,
      this.#error, make("div", { className: "row" }, this.#figures, this.#actions));
  }

  setActions(actions) {
    const reply = this.#reply;
    this.#actions.replaceChildren(...reply.text ? [copyButton(() => reply.text)] : [], ...actions);
  }

  update(isRunning, progress) {
    const reply = this.#reply;
    this.element.ariaBusy = isRunning;
    this.#bar.hidden = !progress;
    if (progress) {
      const percent = (tokens) => 100 * tokens / reply.usage.prompt;
      this.#cached.style.width = `${percent(reply.usage.cached)}%`;
      this.#computed.style.width = `${percent(progress.processed - reply.usage.cached)}%`;
      this.#bar.ariaValueNow = Math.floor(percent(progress.processed));
    }
    this.#thought.hidden = !reply.reasoning;
    this.#reasoning.appendData(reply.reasoning.slice(this.#reasoning.length));
    const latest = reply.reasoning.slice(-500).trimEnd().split(/\n|\. /).at(-1);
    this.#summary.textContent = isRunning && !reply.text ? `Thinking: ${latest}` : "Thinking";
    const sequel = wasRefused(reply) ? " Later messages are sent without this one." : "";
    this.#error.textContent = reply.error ? sentence(reply.error) + sequel : "";
    this.#figures.textContent = figuresOf(reply, isRunning, progress);
    this.#render();
  }

  // One request at a time, for the newest text. What the server cannot render is shown as it is,
  // and asked for again at the next update.
  async #render() {
    if (this.#isRendering) return;
    this.#isRendering = true;
    let html;
    while (this.#shown !== this.#reply.text) {
      const text = this.#shown = this.#reply.text;
      html = await fetchHtml(text).catch(() => null);
      const blocks = html === null ? [make("p", { className: "text" }, text)] : blocksOf(html);
      // Blocks that have not changed stay, and with them what is selected.
      const old = [...this.#answer.children];
      let same = 0;
      while (same < blocks.length && blocks[same].isEqualNode(old[same] ?? null)) ++same;
      this.#keepEnd(() => {
        for (const block of old.slice(same)) block.remove();
        for (const block of blocks.slice(same)) this.#answer.append(block);
      });
      await pause(60 + text.length / 200);
    }
    if (html === null) this.#shown = "";
    this.#isRendering = false;
  }
}

