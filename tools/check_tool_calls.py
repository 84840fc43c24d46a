"""Runs tool round trips with a real model, through OpenAI's and Anthropic's SDKs.

usage: check_tool_calls.py build/kogia HuggingFaceTB/SmolLM2-1.7B-Instruct

The model is served with a Hermes-style template, and asked to search for ten regular expressions
through each of the three chat APIs. A round trip is complete if one call arrives with a pattern,
and the answer to its result ends by itself and names the file that was found. Decoding is greedy.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from anthropic import Anthropic
from openai import OpenAI
from serving import Json, kogia_command, running

TEMPLATE = r"""{{ '<|im_start|>system\nYou are a helpful assistant.' }}
{%- if tools %}
{{- ' You can call these functions:\n<tools>\n' }}
{%- for tool in tools %}{{ tool | tojson + '\n' }}{% endfor %}
{{- '</tools>\nTo call one, reply with only this:\n<tool_call>\n' }}
{{- '{"name": <function name>, "arguments": <JSON object>}\n</tool_call>' }}
{%- endif %}{{ '<|im_end|>\n' }}
{%- for m in messages %}
{%- if m.role == 'tool' %}
{{- '<|im_start|>user\n<tool_response>\n' + m.content + '\n</tool_response>\n' }}
{{- 'Tell me the result in a sentence.<|im_end|>\n' }}
{%- else %}{{ '<|im_start|>' + m.role + '\n' + m.content }}
{%- for call in m.tool_calls %}
{{- ('\n' if m.content or not loop.first else '') + '<tool_call>\n' }}
{{- call.function | tojson + '\n</tool_call>' }}
{%- endfor %}{{ '<|im_end|>\n' }}
{%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"""

PATTERNS = [
    r"\.py$",
    r"\d+\.\d+",
    r"^import\s+os",
    r"\w+@\w+\.com",
    r"foo\(bar\)",
    r"\bTODO\b",
    r"[A-Z]{2}\d{4}",
    r"main\.(c|h)",
    r"\$HOME",
    r"error\s*:\s*\S+",
]
GREP = {"name": "grep", "description": "Finds the files that match a regular expression."}
SCHEMA = {"type": "object", "properties": {"pattern": {"type": "string"}}, "required": ["pattern"]}
FILE = "walrus.txt"
RESULT = f"The search is done. One file matches: {FILE}"
SETTINGS: Json = {"model": "kogia", "extra_body": {"temperature": 0, "max_tokens": 200}}

# Given a question and whether to stream: the call's arguments, and an answer that ended by itself.
RoundTrip = Callable[[str, str, bool], tuple[Any, str]]


def chat_completions(url: str, question: str, stream: bool) -> tuple[Any, str]:
    api = OpenAI(base_url=f"{url}/v1", api_key="none").chat.completions
    messages: list[Json] = [{"role": "user", "content": question}]
    tools = [{"type": "function", "function": {**GREP, "parameters": SCHEMA}}]

    def ask() -> Any:
        if not stream:
            return api.create(messages=messages, tools=tools, **SETTINGS).choices[0]
        with api.stream(messages=messages, tools=tools, **SETTINGS) as events:
            return events.get_final_completion().choices[0]

    message = ask().message
    (call,) = message.tool_calls or []
    function = {"name": call.function.name, "arguments": call.function.arguments}
    sent = {"id": call.id, "type": "function", "function": function}
    messages.append({"role": "assistant", "content": message.content, "tool_calls": [sent]})
    messages.append({"role": "tool", "tool_call_id": call.id, "content": RESULT})
    last = ask()
    answer = last.message.content if last.finish_reason == "stop" else ""
    return json.loads(call.function.arguments), answer


def responses(url: str, question: str, stream: bool) -> tuple[Any, str]:
    api = OpenAI(base_url=f"{url}/v1", api_key="none").responses
    items: list[Any] = [{"role": "user", "content": question}]
    tools = [{"type": "function", **GREP, "parameters": SCHEMA}]

    def ask() -> Any:
        if not stream:
            return api.create(input=items, tools=tools, **SETTINGS)
        return list(api.create(input=items, tools=tools, stream=True, **SETTINGS))[-1].response

    output = ask().output
    (call,) = (item for item in output if item.type == "function_call")
    items += [*output, {"type": "function_call_output", "call_id": call.call_id, "output": RESULT}]
    last = ask()
    return json.loads(call.arguments), last.output_text if last.status == "completed" else ""


def anthropic_messages(url: str, question: str, stream: bool) -> tuple[Any, str]:
    api = Anthropic(base_url=url, api_key="none").messages
    messages: list[Json] = [{"role": "user", "content": question}]
    fields = {"tools": [{**GREP, "input_schema": SCHEMA}], "max_tokens": 200, **SETTINGS}

    def ask() -> Any:
        if not stream:
            return api.create(messages=messages, **fields)
        with api.stream(messages=messages, **fields) as events:
            return events.get_final_message()

    content = ask().content
    (call,) = (block for block in content if block.type == "tool_use")
    result = {"type": "tool_result", "tool_use_id": call.id, "content": RESULT}
    messages += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
    last = ask()
    return call.input, last.content[0].text if last.stop_reason == "end_turn" else ""


def count_complete(url: str, round_trip: RoundTrip) -> int:
    complete = exact = 0
    for i, pattern in enumerate(PATTERNS):
        question = f"Use grep to find which file matches the regular expression {pattern}"
        try:
            arguments, answer = round_trip(url, question, i % 2 == 1)
        except ValueError:
            print(f"  {pattern}: not exactly one call")
            continue
        print(f"  {pattern}: {json.dumps(arguments)}, then {answer!r}", flush=True)
        complete += isinstance(arguments.get("pattern"), str) and FILE in answer.lower()
        exact += arguments.get("pattern") == pattern
    print(f"{round_trip.__name__}: {complete} of {len(PATTERNS)} complete, {exact} patterns exact")
    return complete


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("model", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        template = Path(folder) / "hermes.jinja"
        template.write_text(TEMPLATE)
        command = kogia_command(arguments.program, arguments.model, "--no-cache")
        with running([*command, "--chat-template", str(template)]) as server:
            url = f"http://127.0.0.1:{server.port}"
            apis = (chat_completions, responses, anthropic_messages)
            counts = [count_complete(url, api) for api in apis]
    sys.exit(min(counts) < len(PATTERNS))


if __name__ == "__main__":
    main()
