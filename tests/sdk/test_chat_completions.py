import json

import openai
import pytest
from dialogues import (
    ASK_WEATHER,
    COUNT,
    HELLO,
    PARIS,
    SUNNY,
    TOO_LONG,
    VERDICT_SCHEMA,
    WEATHER_SCHEMA,
    user,
)
from openai.lib.streaming.chat import ChatCompletionStreamState

WEATHER = {"type": "function", "function": {"name": "get_weather", "parameters": WEATHER_SCHEMA}}


@pytest.fixture
def chat(server, stream):
    def create(*messages, **fields):
        fields |= dict(model="any-name", messages=messages)
        if not stream:
            return server.openai.chat.completions.create(**fields)
        state = ChatCompletionStreamState()
        fields |= dict(stream=True, stream_options={"include_usage": True})
        for chunk in server.openai.chat.completions.create(**fields):
            state.handle_chunk(chunk)
        return state.current_completion_snapshot

    return create


def test_text_reasoning_and_usage(chat):
    reply = chat(user("Say hello."), reasoning_effort="low", metadata={"a": "b"})
    assert reply.model == "any-name"
    assert reply.choices[0].message.content == HELLO
    assert reply.choices[0].message.reasoning_content == "A greeting will do."
    assert reply.choices[0].finish_reason == "stop"
    usage = reply.usage
    assert 0 < usage.completion_tokens_details.reasoning_tokens < usage.completion_tokens
    assert usage.total_tokens == usage.prompt_tokens + usage.completion_tokens


def test_each_of_n_choices_is_the_reply_to_its_seed(chat):
    def said(choice):
        return choice.message.content, choice.finish_reason

    fields = dict(temperature=3, max_tokens=12)
    several = chat(user("Say hello."), n=3, seed=5, **fields)
    alone = [chat(user("Say hello."), seed=seed, **fields) for seed in (5, 6, 7)]
    assert [choice.index for choice in several.choices] == [0, 1, 2]
    assert [said(choice) for choice in several.choices] == [said(r.choices[0]) for r in alone]
    assert len({said(choice) for choice in several.choices}) > 1
    assert several.usage.prompt_tokens == alone[0].usage.prompt_tokens
    assert several.usage.completion_tokens == sum(r.usage.completion_tokens for r in alone)


def test_each_of_n_choices_has_its_own_constraint(chat):
    reply = chat(user(ASK_WEATHER), n=2, tools=[WEATHER], tool_choice="required")
    calls = [choice.message.tool_calls for choice in reply.choices]
    assert [json.loads(call.function.arguments) for (call,) in calls] == [PARIS, PARIS]


def test_tool_round_trip(chat, system):
    history = [{"role": "system", "content": system}, user(ASK_WEATHER)]
    first = chat(*history, tools=[WEATHER], reasoning_effort="low")
    assert first.choices[0].finish_reason == "tool_calls"
    (call,) = first.choices[0].message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("get_weather", PARIS)

    history.append(first.choices[0].message.model_dump())
    history.append({"role": "tool", "tool_call_id": call.id, "content": "sunny"})
    second = chat(*history, tools=[WEATHER], reasoning_effort="low")
    assert second.choices[0].message.content == SUNNY
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.total_tokens - 1


@pytest.mark.parametrize(("parallel", "cities"), [(True, ["Rome", "Oslo"]), (False, ["Rome"])])
def test_parallel_calls(chat, parallel, cities):
    reply = chat(user("Compare two towns."), tools=[WEATHER], parallel_tool_calls=parallel)
    message = reply.choices[0].message
    assert message.content == "Checking."
    assert [json.loads(call.function.arguments)["city"] for call in message.tool_calls] == cities
    assert len({call.id for call in message.tool_calls}) == len(cities)


def test_choice_and_format_are_enforced(chat):
    judge = {"name": "judge", "parameters": VERDICT_SCHEMA, "strict": True}
    tools = [WEATHER, {"type": "function", "function": judge}]
    choice = {"type": "function", "function": {"name": "judge"}}
    (call,) = chat(user(ASK_WEATHER), tools=tools, tool_choice=choice).choices[0].message.tool_calls
    assert (call.function.name, list(json.loads(call.function.arguments))) == ("judge", ["fine"])

    reply = chat(user(ASK_WEATHER), tools=tools, tool_choice="none", max_tokens=30)
    assert not reply.choices[0].message.tool_calls

    shape = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": VERDICT_SCHEMA}}
    reply = chat(user("Say hello."), response_format=shape)
    assert list(json.loads(reply.choices[0].message.content)) == ["fine"]


def test_custom_and_allowed_tools(server):
    tools = [WEATHER, {"type": "custom", "custom": {"name": "apply_patch"}}]

    def answer(*messages, **fields):
        create = server.openai.chat.completions.create
        return create(model="x", messages=messages, tools=tools, **fields).choices[0].message

    message = answer(user("Patch the file."))
    (call,) = message.tool_calls
    assert (call.custom.name, call.custom.input) == ("apply_patch", '+ "a"\n')
    result = {"role": "tool", "tool_call_id": call.id, "content": "fine"}
    assert answer(user("Patch the file."), message.model_dump(), result).content == "Done."

    only = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": tools[1:]}}
    calls = answer(user(ASK_WEATHER), tool_choice=only, max_tokens=80).tool_calls or []
    assert "function" not in [call.type for call in calls]


def test_stops_and_prefix(chat):
    stopped = chat(user("Count to six."), stop=["ree, f"]).choices[0]
    assert (stopped.message.content, stopped.finish_reason) == ("one, two, th", "stop")
    cut = chat(user("Count to six."), max_completion_tokens=3)
    assert (cut.choices[0].finish_reason, cut.usage.completion_tokens) == ("length", 3)
    rest = chat(
        user("Count to six."), {"role": "assistant", "content": "one, two,", "prefix": True}
    )
    assert "one, two," + rest.choices[0].message.content == COUNT


@pytest.mark.parametrize(
    ("fields", "thinks"),
    [
        ({"reasoning": {"effort": "low"}}, True),
        ({"enable_thinking": True}, True),
        ({"reasoning_effort": "low", "enable_thinking": False}, False),
        ({"reasoning_effort": "low", "chat_template_kwargs": {"thinking": False}}, False),
    ],
)
def test_other_switches_of_thinking(chat, fields, thinks):
    usage = chat(user("Say hello."), extra_body=fields).usage
    assert (usage.completion_tokens_details.reasoning_tokens > 0) == thinks


@pytest.mark.filterwarnings("ignore:deprecated")
def test_a_stop_token_gives_no_text(server, chat):
    prompt = "<｜User｜>Count to six.<｜Assistant｜></think>"
    start = server.completions.create(model="x", prompt=prompt, max_tokens=3).choices[0]
    stop = {"stop_token_ids": start.token_ids[-1:]}
    plain = server.completions.create(model="x", prompt=prompt, extra_body=stop).choices[0]
    stopped = chat(user("Count to six."), extra_body=stop).choices[0]
    assert (stopped.message.content, stopped.finish_reason) == (plain.text, "stop")
    assert len(plain.text) < len(start.text)


def test_logprobs_are_those_of_the_answer(chat):
    reply = chat(user("Say hello."), reasoning_effort="low", logprobs=True, top_logprobs=2)
    tokens = reply.choices[0].logprobs.content
    assert b"".join(bytes(token.bytes) for token in tokens).decode() == HELLO
    for token in tokens:
        best, second = token.top_logprobs
        assert (token.token, token.logprob) == (best.token, best.logprob)
        assert second.logprob < best.logprob <= 0


def test_overflow(chat):
    with pytest.raises(openai.BadRequestError, match="maximum context length is 65536") as error:
        chat(user(TOO_LONG))
    assert error.value.code == "context_length_exceeded"
