import json

import openai
import pytest
from conftest import ROOT
from dialogues import (
    ASK_WEATHER,
    HELLO,
    PARIS,
    SUNNY,
    TOO_LONG,
    VERDICT_SCHEMA,
    WEATHER_SCHEMA,
    user,
)

WEATHER = {"type": "function", "name": "get_weather", "parameters": WEATHER_SCHEMA, "strict": False}
GRAMMAR = {"type": "grammar", "syntax": "lark", "definition": r'start: /.+/ "\n"'}
CODEX_TOOLS = [
    {"type": "web_search"},
    {"type": "custom", "name": "apply_patch", "description": "Edits.", "format": GRAMMAR},
    {
        "type": "namespace",
        "name": "docs",
        "description": "The manual.",
        "tools": [{"type": "function", "name": "search", "parameters": {"type": "object"}}],
    },
    WEATHER,
]


@pytest.fixture
def respond(server, stream):
    def create(items, **fields):
        fields |= dict(model="any-name", input=items, store=False)
        if not stream:
            return server.openai.responses.create(**fields)
        with server.openai.responses.stream(**fields) as running:
            events = list(running)
        assert [event.sequence_number for event in events] == list(range(len(events)))
        response = events[-1].response
        done = [event.item for event in events if event.type == "response.output_item.done"]
        assert [item.id for item in done] == [item.id for item in response.output]
        for item in done:
            if item.type not in ("message", "reasoning", "function_call", "custom_tool_call"):
                continue
            deltas = [e.delta for e in events if e.type.endswith(".delta") and e.item_id == item.id]
            whole = item.to_dict()
            assert "".join(deltas) == (
                whole.get("arguments") or whole.get("input") or item.content[0].text
            )
        return response

    return create


def test_text_and_reasoning(respond):
    reply = respond("Say hello.", reasoning={"effort": "low", "summary": "auto"})
    assert (reply.status, reply.output_text) == ("completed", HELLO)
    assert reply.output[0].content[0].text == "A greeting will do."
    assert 0 < reply.usage.output_tokens_details.reasoning_tokens < reply.usage.output_tokens


@pytest.mark.parametrize("kept", ["content", "encrypted_content"])
def test_tool_round_trip(server, respond, system, kept):
    fields = dict(instructions=system, tools=CODEX_TOOLS, reasoning={"effort": "low"})
    first = respond([user(ASK_WEATHER)], include=["reasoning.encrypted_content"], **fields)
    thought, call = first.output
    assert (call.name, json.loads(call.arguments)) == ("get_weather", PARIS)

    items = [
        user(ASK_WEATHER),
        {"type": "reasoning", "summary": [], kept: thought.to_dict()[kept]},
        call.to_dict(),
        {"type": "function_call_output", "call_id": call.call_id, "output": "sunny"},
    ]
    second = respond(items, **fields)
    assert second.output_text == SUNNY
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.total_tokens - 1
    counted = server.openai.responses.input_tokens.count(input=items, **fields)
    assert counted.input_tokens == second.usage.input_tokens


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ("Patch the file.", dict(type="custom_tool_call", name="apply_patch", input='+ "a"\n')),
        ("Look it up.", dict(type="function_call", name="search", namespace="docs")),
    ],
)
def test_custom_and_namespace_tools(respond, system, asked, expected):
    first = respond(asked, instructions=system, tools=CODEX_TOOLS)
    (call,) = first.output
    assert expected.items() <= call.to_dict().items()
    result = {"type": call.type + "_output", "call_id": call.call_id, "output": "fine"}
    second = respond([user(asked), call.to_dict(), result], instructions=system, tools=CODEX_TOOLS)
    assert second.output_text == "Done."
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.total_tokens - 1


def favouring(*texts):
    """Makes the model close a value that it has never learnt to write."""
    words = json.loads((ROOT / "tests/data/chat/tokenizer.json").read_text())
    ids = words["model"]["vocab"] | {one["content"]: one["id"] for one in words["added_tokens"]}
    return {"logit_bias": {ids[text]: 100 for text in (*texts, "｜DSML｜")}}


@pytest.mark.parametrize(
    ("kind", "closer", "output"),
    [
        ("shell", "]", [{"stdout": "", "stderr": "", "outcome": {"type": "timeout"}}]),
        ("local_shell", "]", "fine"),
        ("apply_patch", "</", "fine"),
        ("computer", "]", {"type": "computer_screenshot", "file_id": "a"}),
    ],
)
def test_built_in_tools_have_items_of_their_own(respond, system, kind, closer, output):
    tool = {"type": kind}
    fields = dict(instructions=system, tools=[WEATHER, tool], max_output_tokens=200)
    fields |= dict(extra_body=favouring(closer))
    only = {"type": "allowed_tools", "mode": "required", "tools": [tool]}
    first = respond("Say hello.", tool_choice=only, parallel_tool_calls=False, **fields)
    (call,) = first.output
    assert (call.type, call.status) == (kind + "_call", "completed")
    result = {"type": kind + "_call_output", "call_id": call.call_id, "output": output}
    second = respond([user("Say hello."), call.to_dict(), result], **fields)
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.input_tokens


def test_format_and_length(respond):
    shape = {"type": "json_schema", "name": "verdict", "schema": VERDICT_SCHEMA}
    assert list(json.loads(respond("Say hello.", text={"format": shape}).output_text)) == ["fine"]
    cut = respond("Count to six.", max_output_tokens=3)
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert cut.output[0].status == "incomplete"


def test_fields_of_chat_completions(respond):
    shape = {"type": "json_schema", "json_schema": {"schema": VERDICT_SCHEMA}}
    reply = respond("Say hello.", extra_body={"response_format": shape, "logprobs": True})
    assert list(json.loads(reply.output_text)) == ["fine"]
    assert reply.output[0].content[0].logprobs


def test_tools_added_later_keep_the_cache(respond, system):
    fields = dict(instructions=system, tools=CODEX_TOOLS[:2])
    first = respond("Say hello.", **fields)
    added = {"type": "additional_tools", "role": "developer", "tools": [WEATHER]}
    items = [user("Say hello."), first.output[0].to_dict(), added, user(ASK_WEATHER)]
    second = respond(items, **fields)
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.total_tokens - 1
    assert json.loads(second.output[-1].arguments) == PARIS


def test_errors(server):
    with pytest.raises(openai.BadRequestError) as error:
        server.openai.responses.create(model="x", input="Hi", previous_response_id="resp_1")
    assert error.value.param == "previous_response_id"
    with pytest.raises(openai.BadRequestError) as error:
        server.openai.responses.create(model="x", input=TOO_LONG)
    assert error.value.code == "context_length_exceeded"
    # OpenAI sends this code, and Codex waits for it, but the SDK's own list of codes lacks it.
    create = server.openai.responses.with_streaming_response.create
    with create(model="x", input=TOO_LONG, stream=True) as raw:
        last = json.loads([line for line in raw.iter_lines() if line][-1].removeprefix("data: "))
    assert last["type"] == "response.failed"
    assert last["response"]["error"]["code"] == "context_length_exceeded"
