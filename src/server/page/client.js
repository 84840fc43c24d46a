// Requests to the server. Addresses are relative, so a proxy may put the page under any path.

// The key lasts as long as the tab.
const keyName = `kogia.${formatVersion}.key`;
let apiKey = "";
try {
  apiKey = sessionStorage.getItem(keyName) ?? "";
} catch { /* storage is blocked */ }

function setKey(key) {
  apiKey = key;
  try {
    sessionStorage.setItem(keyName, key);
  } catch { /* storage is blocked */ }
}

// A refusal throws the server's message, with its `status`.
async function call(path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  if (apiKey) headers.Authorization = `Bearer ${apiKey}`;
  const method = body ? "POST" : "GET";
  const response = await fetch(path, { method, headers, body: JSON.stringify(body), signal });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  const message = refusal?.error?.message ?? `the server answered ${response.status}`;
  throw Object.assign(new Error(message), { status: response.status });
}

const fetchModel = async () => (await (await call("v1/models")).json()).data[0];
const fetchHtml = async (text) => (await (await call("markdown", { text })).json()).html;

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const { done, value } = await reader.read();
    if (done) throw new Error("the connection ended before the reply did");
    const events = (rest + value).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      const data = event.slice("data: ".length);
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}

// As `kogia chat` adds a file. The fence is longer than any in the text, so none of those ends it.
function fenced({ name, text }) {
  const longest = (text.match(/`{3,}/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${name}:\n${fence}\n${text}${text.endsWith("\n") ? "" : "\n"}${fence}\n\n`;
}

// Its message is left out from then on, or one that is too long would end the conversation.
const wasRefused = (reply) => Boolean(reply.error) && !reply.text;

// For the last turn, which is the reply to come.
function requestFor({ system, temperature, think, turns }) {
  const messages = system.trim() ? [{ role: "system", content: system }] : [];
  for (let i = 0; i < turns.length; i += 2) {
    const [asked, reply] = [turns[i], turns[i + 1]];
    if (wasRefused(reply)) continue;
    messages.push({ role: "user", content: asked.files.map(fenced).join("") + asked.text });
    if (reply === turns.at(-1)) break;
    messages.push({ role: "assistant", content: reply.text, reasoning_content: reply.reasoning });
  }
  const body = {
    messages, stream: true, stream_options: { include_usage: true }, return_progress: true,
  };
  if (temperature !== "") body.temperature = Number(temperature);
  if (think === "on" || think === "off") body.enable_thinking = think === "on";
  else if (think) body.reasoning_effort = think;
  return body;
}

// From the last ten seconds or so, since reading slows as the context grows.
function secondsLeft(steps) {
  const last = steps.at(-1);
  while (steps.length > 2 && last.time_ms - steps[1].time_ms > 10000) steps.shift();
  const rate = (last.processed - steps[0].processed) / (last.time_ms - steps[0].time_ms);
  return rate > 0 ? (last.total - last.processed) / rate / 1000 : null;
}

// Fills the last turn, and calls `changed` as it grows, with the prefill's progress or null.
async function streamReply(chat, signal, changed) {
  const reply = chat.turns.at(-1);
  const steps = [];
  let firstToken;
  for await (const chunk of chunksOf(await call("v1/chat/completions", requestFor(chat), signal))) {
    const { delta, finish_reason } = chunk.choices[0] ?? {};
    if (finish_reason) reply.finish = finish_reason;
    if (chunk.prompt_progress) {
      const { total, cache, processed } = chunk.prompt_progress;
      steps.push(chunk.prompt_progress);
      reply.usage = { prompt: total, cached: cache };
      if (processed === total) firstToken = performance.now();
      changed(processed < total ? { processed, left: secondsLeft(steps) } : null);
    } else if (chunk.usage) {
      const seconds = (performance.now() - firstToken) / 1000;
      reply.usage.written = chunk.usage.completion_tokens;
      if (seconds > 0.5) reply.speed = (reply.usage.written - 1) / seconds;
    } else if (delta.content || delta.reasoning_content) {
      reply.text += delta.content ?? "";
      reply.reasoning += delta.reasoning_content ?? "";
      changed(null);
    }
  }
}

