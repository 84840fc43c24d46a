import json
import shutil
import signal
import subprocess
import urllib.request

import anthropic
import openai
import pytest
from conftest import KEY, ROOT, Server
from dialogues import COUNT, VERDICT_SCHEMA, user

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the whole API is, at OpenAI

PROMPT = "<｜User｜>Count to six.<｜Assistant｜></think>"


def test_text(server):
    reply = server.completions.create(model="x", prompt=PROMPT, max_tokens=99)
    assert (reply.choices[0].text, reply.choices[0].finish_reason) == (COUNT, "stop")


def test_stream_equals_the_whole(server):
    fields = dict(model="x", prompt=[PROMPT, "é"], n=2, echo=True, logprobs=2, stop="four")
    fields |= dict(temperature=3, seed=5)
    whole = server.completions.create(**fields).to_dict()
    chunks = [chunk.to_dict() for chunk in server.completions.create(stream=True, **fields)]
    assert [choice["index"] for choice in whole["choices"]] == [0, 1, 2, 3]
    assert whole["choices"][2]["text"] != whole["choices"][3]["text"]
    for choice in whole["choices"]:
        pieces = [c["choices"][0] for c in chunks if c["choices"][0]["index"] == choice["index"]]
        assert "".join(piece["text"] for piece in pieces) == choice["text"]
        assert pieces[-1]["finish_reason"] == choice["finish_reason"]
        for key, values in choice["logprobs"].items():
            assert [value for piece in pieces for value in piece["logprobs"][key]] == values


def test_echo_scores_as_the_score_command_does(server):
    reply = server.completions.create(model="x", prompt=COUNT, echo=True, logprobs=0, max_tokens=0)
    command = [server.process.args[0], "score", ROOT / "tests/data/chat", "-p", COUNT, "--json"]
    expected = json.loads(subprocess.check_output(command))["logprobs"]
    scores = reply.choices[0].logprobs
    assert scores.token_logprobs == [None, *(pytest.approx(x, abs=1e-4) for x in expected)]
    for token, offset in list(zip(scores.tokens, scores.text_offset, strict=True))[1:]:
        assert reply.choices[0].text[offset:].startswith(token)


def test_a_schema_holds_for_every_choice(server):
    shape = {"type": "json_schema", "json_schema": {"name": "v", "schema": VERDICT_SCHEMA}}
    fields = dict(model="x", prompt=[PROMPT, "é"], n=2, temperature=2, seed=1)
    reply = server.completions.create(extra_body={"response_format": shape}, **fields)
    assert [choice.finish_reason for choice in reply.choices] == ["stop"] * 4
    for choice in reply.choices:
        assert json.loads(choice.text) in ({"fine": True}, {"fine": False})


def test_a_suffix_is_framed_by_the_models_own_tokens(tmp_path):
    model = shutil.copytree(ROOT / "tests/data/chat", tmp_path / "model")
    words = json.loads((model / "tokenizer.json").read_text())
    marks = words["added_tokens"][-3:]
    for token, name in zip(marks, ("begin", "hole", "end"), strict=True):
        token["content"] = f"<｜fim▁{name}｜>"
    (model / "tokenizer.json").write_text(json.dumps(words))
    with Server("--no-cache", model=model) as coder:

        def complete(**fields):
            return coder.completions.create(model="x", logprobs=0, max_tokens=4, **fields)

        filled = complete(prompt="one,", suffix=" six.")
        spelled = complete(prompt="<｜fim▁begin｜>one,<｜fim▁hole｜> six.<｜fim▁end｜>")
        assert filled.choices == spelled.choices
        # BOS and three marks, and a token for each byte of the one that is only text.
        quoted = complete(prompt="", suffix="<｜fim▁end｜>")
        assert quoted.usage.prompt_tokens == 4 + len("<｜fim▁end｜>".encode())


def test_models_keys_and_metrics(server):
    assert [model.id for model in server.openai.models.list()] == ["chat"]
    assert [model.max_input_tokens for model in server.anthropic.models.list()] == [65536]
    assert server.openai.models.retrieve("other").id == "chat"
    with pytest.raises(openai.AuthenticationError):
        server.openai.with_options(api_key="wrong").models.list()
    with pytest.raises(anthropic.AuthenticationError, match="authentication_error"):
        server.anthropic.with_options(api_key="wrong").models.list()
    request = urllib.request.Request(server.url + "/metrics", headers={"x-api-key": KEY})
    metrics = urllib.request.urlopen(request).read().decode()
    assert 'kogia_requests_total{route="/v1/models",status="401"} 2\n' in metrics


def test_sigterm_cancels_and_keeps_the_cache(tmp_path):
    fields = dict(model="x", prompt=list(range(300)) * 10)
    with Server("--cache-dir", tmp_path) as first:
        endless = dict(max_tokens=60_000, n=8, extra_body={"ignore_eos": True})
        chunks = first.completions.create(stream=True, **endless, **fields)
        next(chunks)
        first.process.send_signal(signal.SIGTERM)
        with pytest.raises(openai.APIError, match="shutting down"):
            list(chunks)
        first.process.wait(30)
    with Server("--cache-dir", tmp_path) as second:
        usage = second.completions.create(**fields).usage
        assert usage.prompt_tokens_details.cached_tokens > 2800


def test_a_base_model_chats_only_with_a_template(tmp_path):
    fields = dict(model="x", messages=[user("Once upon a time")], max_tokens=8, temperature=0)
    with Server("--no-cache", model=ROOT / "models/stories") as base:
        with pytest.raises(openai.BadRequestError, match="--chat-template"):
            base.openai.chat.completions.create(**fields)
        text = base.completions.create(
            model="x", prompt="Once upon a time", max_tokens=8, temperature=0
        )
    template = tmp_path / "plain.jinja"
    template.write_text("{{ bos_token }}{% for m in messages %}{{ m.content }}{% endfor %}")
    with Server("--no-cache", "--chat-template", template, model=ROOT / "models/stories") as given:
        reply = given.openai.chat.completions.create(**fields)
        assert reply.choices[0].message.content.strip() == text.choices[0].text.strip()
