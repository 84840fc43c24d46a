"""The flags that set what a request leaves unsaid."""

import subprocess

import openai
import pytest
from conftest import ROOT, Server
from dialogues import HELLO, user

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # completions are, at OpenAI


def ask(server, **fields):
    reply = server.openai.chat.completions.create(
        model="x", messages=[user("Say hello.")], **fields
    )
    return reply.choices[0].message.to_dict(), reply.usage.total_tokens


def test_sampling_and_thinking_are_defaults_that_a_request_replaces(server):
    flags = "--no-cache --temperature 3 --top-p 0.9 --seed 4 --max-tokens 9 --think high"
    with Server(*flags.split()) as tuned:
        assert tuned.process.stderr.readline().endswith(
            "defaults: temperature 3, top-p 0.9, seed 4, max-tokens 9, think high; "
            "context 65,536 tokens\n"
        )
        same = dict(temperature=3, top_p=0.9, seed=4, max_tokens=9, reasoning_effort="high")
        assert ask(tuned) == ask(server, **same)
        plain = ask(tuned, temperature=0, max_tokens=99, reasoning_effort="none")
        assert plain == ask(server, reasoning_effort="none")
        assert plain[0]["content"] == HELLO
        message = tuned.anthropic.messages.create(
            model="x", messages=[user("Say hello.")], max_tokens=99, extra_body={"temperature": 0}
        )
        assert [block.type for block in message.content] == ["thinking", "text"]


def test_a_capped_context_ends_prompts_and_replies():
    with Server("--no-cache", "--context", "20") as short:
        assert [model.max_input_tokens for model in short.anthropic.models.list()] == [20]
        with pytest.raises(openai.BadRequestError, match="21 tokens > 20"):
            short.completions.create(model="x", prompt=[5] * 21)
        assert short.completions.create(model="x", prompt=[5] * 20).usage.completion_tokens == 1
        reply = short.anthropic.messages.create(
            model="x", messages=[user("Say hello.")], max_tokens=99
        )
        assert reply.stop_reason == "model_context_window_exceeded"
        assert reply.usage.input_tokens + reply.usage.output_tokens == 21


def test_a_context_above_the_models_is_refused(server):
    flags = [ROOT / "tests/data/chat", "--port", "0", "--context", "65537"]
    done = subprocess.run(
        [server.process.args[0], "serve", *flags], capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, "65,536" in done.stderr) == (1, True)
