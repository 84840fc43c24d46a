import json

import anthropic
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

WEATHER = {"name": "get_weather", "input_schema": WEATHER_SCHEMA}
THINKING = {"type": "enabled", "budget_tokens": 1024}


@pytest.fixture
def ask(server, stream):
    def create(*messages, max_tokens=100_000, **fields):
        fields |= dict(model="any-name", messages=messages, max_tokens=max_tokens)
        if not stream:
            return server.anthropic.messages.create(**fields)
        with server.anthropic.messages.stream(**fields) as running:
            start = next(iter(running)).message.usage.model_copy()
            message = running.get_final_message()
        assert start.input_tokens == message.usage.input_tokens
        assert start.cache_read_input_tokens == message.usage.cache_read_input_tokens
        return message

    return create


def prompt_tokens(message):
    return message.usage.input_tokens + message.usage.cache_read_input_tokens


def test_text_and_thinking(ask):
    plain = ask(user("Say hello."))
    assert ([block.text for block in plain.content], plain.stop_reason) == ([HELLO], "end_turn")
    thought, text = ask(user("Say hello."), thinking=THINKING).content
    assert (thought.thinking, text.text) == ("A greeting will do.", HELLO)
    assert thought.signature
    brief = ask(user("Say hello."), thinking=THINKING | {"budget_tokens": 3}, max_tokens=20)
    assert 0 < len(brief.content[0].thinking) < len(thought.thinking)


def test_tool_round_trip_as_claude_code_sends_it(server, ask, system):
    def fields(turn):
        billing = {"type": "text", "text": f"x-anthropic-billing-header: cch={turn};"}
        rules = {"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}
        hosted = {"type": "web_search_20250305", "name": "web_search"}
        return dict(system=[billing, rules], tools=[WEATHER, hosted], thinking=THINKING)

    history = [user(ASK_WEATHER)]
    first = ask(*history, **fields(1), metadata={"user_id": "u"}, extra_query={"beta": "true"})
    _, call = first.content
    assert (first.stop_reason, call.name, call.input) == ("tool_use", "get_weather", PARIS)

    history.append({"role": "assistant", "content": first.content})
    history.append(user([{"type": "tool_result", "tool_use_id": call.id, "content": "sunny"}]))
    second = ask(*history, **fields(2))
    assert second.content[-1].text == SUNNY
    assert (
        second.usage.cache_read_input_tokens >= prompt_tokens(first) + first.usage.output_tokens - 1
    )
    counted = server.anthropic.messages.count_tokens(model="x", messages=history, **fields(3))
    assert counted.input_tokens == prompt_tokens(second)

    history.append({"role": "assistant", "content": second.content})
    history += [user("Go on."), {"role": "system", "content": "Count to six."}]
    third = ask(*history, **fields(4))
    assert third.content[-1].text == COUNT
    assert third.usage.cache_read_input_tokens >= prompt_tokens(second)


def test_loading_a_deferred_tool_keeps_the_cache(server, ask, system):
    search = {"name": "find_tool", "input_schema": {"type": "object"}}
    deferred = WEATHER | {"defer_loading": True, "description": "The forecast. " * 20}
    history = [user("Say hello.")]
    first = ask(*history, system=system, tools=[search])

    def count(*tools):
        fields = dict(model="x", messages=history, system=system, tools=tools)
        return server.anthropic.messages.count_tokens(**fields).input_tokens

    assert count(search, deferred) == count(search)
    hosted = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
    assert count(search, hosted, deferred) > count(search) + 50  # nothing could load it

    call = {"type": "tool_use", "id": "1", "name": "find_tool", "input": {}}
    found = [{"type": "tool_reference", "tool_name": "get_weather"}]
    history.append({"role": "assistant", "content": [call]})
    history.append(user([{"type": "tool_result", "tool_use_id": "1", "content": found}]))
    assert count(search, deferred) > count(search) + 50
    history += [{"role": "assistant", "content": "Done."}, user(ASK_WEATHER)]
    second = ask(*history, system=system, tools=[search, deferred])
    assert second.usage.cache_read_input_tokens >= prompt_tokens(first)
    assert second.content[-1].input == PARIS


def test_stops_and_prefill(ask):
    stopped = ask(user("Count to six."), stop_sequences=["six", "three"])
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", "three")
    assert stopped.content[0].text.rstrip() == "one, two,"
    cut = ask(user(ASK_WEATHER), tools=[WEATHER], max_tokens=25)
    assert cut.stop_reason == "max_tokens"
    rest = ask(user("Count to six."), {"role": "assistant", "content": "one, two,"})
    assert "one, two," + rest.content[0].text == COUNT


def test_choice_and_format_are_enforced(ask):
    judge = {"name": "judge", "input_schema": VERDICT_SCHEMA, "strict": True}
    forced = ask(user("Say hello."), tools=[judge], tool_choice={"type": "tool", "name": "judge"})
    assert (forced.stop_reason, list(forced.content[-1].input)) == ("tool_use", ["fine"])
    shape = {"type": "json_schema", "schema": VERDICT_SCHEMA}
    reply = ask(user("Say hello."), output_config={"format": shape})
    assert list(json.loads(reply.content[0].text)) == ["fine"]
    shape = {"type": "json_schema", "json_schema": {"schema": VERDICT_SCHEMA}}
    reply = ask(user("Say hello."), extra_body={"response_format": shape})
    assert list(json.loads(reply.content[0].text)) == ["fine"]


def test_overflow(ask):
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: \d+ tokens > 65536"):
        ask(user(TOO_LONG))
