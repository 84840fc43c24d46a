"""Compare kogia's Jinja engine with transformers, on chat templates and a set of conversations."""

import argparse
import itertools
import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from make_template_goldens import reference_text

Json = dict[str, Any]

AWKWARD = ' It\'s <b>"5 ℃"</b> & 晴れ 🌤\\\t\r\n\u00a0'
ARGUMENTS = {"city": AWKWARD, "days": 3, "scale": 0.5, "exact": True, "at": [1, {"x": None}]}
PROPERTIES = {
    "city": {"type": "string", "description": AWKWARD, "enum": ["a", "b"], "default": "a"},
    "days": {"type": "integer", "description": "How far", "minimum": 0, "maximum": 2**64 - 1},
    "scale": {"type": "number", "description": "", "default": 1e-7, "nullable": True},
    "at": {
        "type": "array",
        "description": "Places",
        "items": {"type": "object", "properties": {"x": {"type": "boolean"}}, "required": ["x"]},
    },
}
SCHEMAS = {
    "forecast": {"type": "object", "properties": PROPERTIES, "required": ["city"]},
    "clock": {"type": "object", "properties": {}},
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Looks.", "parameters": schema}}
    for name, schema in SCHEMAS.items()
]


def says(role: str, content: Any, **fields: Any) -> Json:
    return {"role": role, "content": content, **fields}


def tool_turn(count: int, content: str | None, arguments: Any) -> list[Json]:
    ids = [f"call0000{index}" for index in range(count)]
    function = {"name": "forecast", "arguments": arguments}
    calls = [{"id": name, "type": "function", "function": function} for name in ids]
    results = [says("tool", AWKWARD, name="forecast", tool_call_id=name) for name in ids]
    return [says("assistant", content, tool_calls=calls, reasoning_content="Ask."), *results]


def conversations() -> Iterator[list[Json]]:
    question = says("user", AWKWARD)
    yield [question]
    yield [says("user", [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}])]
    yield [question, says("assistant", "<think>\nHm.\n</think>\n\nYes."), says("user", "Why?")]
    yield [says("system", "Be brief."), question, says("assistant", "No.", reasoning_content="Hm.")]
    for turn in itertools.product([1, 2], ["", None, "Wait."], [ARGUMENTS, json.dumps(ARGUMENTS)]):
        yield [question, *tool_turn(*turn)]
        yield [says("system", "Hi."), question, *tool_turn(*turn), says("assistant", "A"), question]


def variable_sets() -> Iterator[Json]:
    modes: list[Json] = [
        {"add_generation_prompt": False},
        {"add_generation_prompt": True},
        {"add_generation_prompt": True, "thinking": True, "enable_thinking": True},
        {"add_generation_prompt": True, "thinking": False, "enable_thinking": False},
    ]
    fixed = {"bos_token": "<s>", "eos_token": "</s>", "documents": None, "functions": "[]"}
    for messages, tools, mode in itertools.product(conversations(), [None, TOOLS], modes):
        yield {"messages": messages, "tools": tools, **mode, **fixed}


def outcomes(renderer: Path, source: str) -> Iterator[tuple[str, str]]:
    """For each conversation, its outcome and any detail."""
    cases = list(variable_sets())
    requests = "".join(json.dumps({"source": source, "variables": case}) + "\n" for case in cases)
    run = subprocess.run(
        [renderer.absolute()], input=requests.encode(), stdout=subprocess.PIPE, check=True
    )
    for case, line in zip(cases, run.stdout.splitlines(), strict=True):
        ours, theirs = json.loads(line), reference_text(source, case)
        if ours.get("text") == theirs:
            yield "both raise" if theirs is None else "same", ""
        elif "not supported" in ours.get("error", ""):
            yield "refused", ours["error"]
        else:
            yield "different", f"{ours!a} instead of {theirs!a}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("renderer", type=Path, help="the program render_templates")
    parser.add_argument("files", type=Path, nargs="+", help="templates or tokenizer_config.json")
    arguments = parser.parse_args()
    total: Counter[str] = Counter()
    for path in arguments.files:
        source = path.read_bytes().decode("utf-8-sig")
        if path.suffix == ".json":
            source = json.loads(source)["chat_template"]
        results = list(outcomes(arguments.renderer, source))
        counts = Counter(outcome for outcome, _ in results)
        print(f"{path.name}: {dict(counts)}")
        for outcome, detail in dict(results).items():
            if detail:
                print(f"  {outcome}: {detail}")
        total += counts
    print(f"{len(arguments.files)} templates: {dict(total)}")
    sys.exit(1 if total["different"] else 0)


if __name__ == "__main__":
    main()
