"""On tests/data/chat, which knows the dialogues of tools/make_chat_model.py."""

import json

import kogia
import pytest

GREEDY = {"temperature": 0, "max_tokens": 200}
CITY = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}
WEATHER = {"type": "function", "function": {"name": "get_weather", "parameters": CITY}}


def test_thinking_is_apart_from_the_answer(assistant):
    reply = assistant.chat("Say hello.", thinking=True, **GREEDY)
    assert reply.reasoning == "A greeting will do."
    assert reply.content == "Hello from the deep 🐋, où il fait frais."
    assert reply.finish == "end_of_text"
    assert assistant.chat("Say hello.", thinking=False, **GREEDY).reasoning == ""

    stream = assistant.stream_chat("Say hello.", thinking=True, **GREEDY)
    deltas = list(stream)
    assert "".join(delta.reasoning for delta in deltas) == reply.reasoning
    assert "".join(delta.content for delta in deltas) == reply.content == stream.result().content


def test_a_tool_is_called_and_answered(assistant):
    messages = [{"role": "user", "content": "What is the weather in Paris?"}]
    options = {"tools": [WEATHER], "thinking": True, **GREEDY}
    reply = assistant.chat(messages, **options)
    (call,) = reply.tool_calls
    assert (call.name, call.arguments) == ("get_weather", {"city": "Paris", "days": 2})
    streamed = [d.tool_call for d in assistant.stream_chat(messages, **options) if d.tool_call]
    assert [one.arguments for one in streamed] == [call.arguments]
    assert assistant.chat(messages, tool_choice="none", **options).tool_calls == []

    messages += [reply.message, {"role": "tool", "tool_call_id": call.id, "content": "sunny"}]
    assert assistant.chat(messages, **options).content == "It is sunny in Paris."


def test_a_next_turn_reads_only_what_is_new(assistant):
    messages = [{"role": "user", "content": "Count to six."}]
    first = assistant.chat(messages, thinking=False, **GREEDY)
    messages += [first.message, {"role": "user", "content": "Say hello."}]
    assert assistant.chat(messages, thinking=False, **GREEDY).cached_tokens > first.prompt_tokens


def test_a_named_tool_and_a_schema_hold(assistant):
    fine = {"fine": {"type": "boolean"}}
    schema = {"type": "object", "properties": fine, "required": ["fine"]}
    schema["additionalProperties"] = False
    options = {"thinking": False, **GREEDY}
    assert json.loads(assistant.chat("Say hello.", schema=schema, **options).content) in (
        {"fine": True},
        {"fine": False},
    )
    tools = [WEATHER, {"name": "judge", "parameters": schema, "strict": True}]
    call = assistant.chat("Say hello.", tools=tools, tool_choice="judge", **options).tool_calls[0]
    assert (call.name, list(call.arguments)) == ("judge", ["fine"])


def test_a_prefix_is_continued(assistant):
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Count to six."}]},
        {"role": "assistant", "content": "one, two,", "prefix": True},
    ]
    assert assistant.chat(messages, thinking=False, **GREEDY).content == " three, four, five, six."


def test_stop_strings_alone_and_in_a_batch(assistant):
    options = {"thinking": True, "stop": [", four", "order"], **GREEDY}
    chats = ["Say hello.", "Count to six.", "Count to six."]
    alone = [assistant.chat(chat, **options) for chat in chats]
    assert (alone[1].content, alone[1].finish) == ("one, two, three", "stop_string")
    assert alone[1].reasoning == "Numbers in order."
    together = assistant.chat_batch(chats, streams=2, **options)
    assert [(r.message, r.ids, r.finish) for r in together] == [
        (r.message, r.ids, r.finish) for r in alone
    ]


@pytest.mark.parametrize(
    ("messages", "options", "kind", "message"),
    [
        ([], {}, kogia.Error, "message"),
        (["Hi"], {}, TypeError, "a dict with 'role'"),
        ([{"role": "human", "content": "Hi"}], {}, ValueError, "role takes"),
        ([{"role": "user", "contnet": "Hi"}], {}, TypeError, "did you mean 'content'"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], {}, TypeError, "'text'"),
        ("Hi", {"tools": [print]}, TypeError, "a tool must be a dict"),
        ("Hi", {"tools": [WEATHER], "tool_choice": "other"}, kogia.Error, "other"),
        ("Hi", {"effort": "extreme"}, ValueError, "effort takes"),
        ("#" * 70_000, {}, kogia.Error, "tokens"),
    ],
    ids=range(9),
)
def test_bad_input(assistant, messages, options, kind, message):
    with pytest.raises(kind, match=message):
        assistant.chat(messages, max_tokens=1, **options)
