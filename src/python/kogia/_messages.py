"""Messages and tools in OpenAI's form, to and from the structs of include/kogia."""

import json
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import _core
from ._options import Schema, assign, checked

Messages = str | Iterable[Mapping[str, Any]]

_MESSAGE_KEYS = [
    "role",
    "content",
    "reasoning_content",
    "tool_calls",
    "tool_call_id",
    "name",
    "prefix",
]


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]
    id: str = field(default_factory=lambda: f"call_{secrets.token_hex(8)}")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def schema_text(schema: Schema) -> str:
    return _json(schema.model_json_schema() if hasattr(schema, "model_json_schema") else schema)


def _mapping(value: object, noun: str, required: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping) or required not in value:
        raise TypeError(f"a {noun} must be a dict with {required!r}, not {value!r:.60}")
    return value


def _function(value: object, noun: str) -> Mapping[str, Any]:
    return _mapping(
        value.get("function", value) if isinstance(value, Mapping) else value, noun, "name"
    )


def _read_call(call: Mapping[str, Any]) -> _core.ToolCall:
    function = _function(call, "tool call")
    arguments = function.get("arguments", {})
    text = arguments if isinstance(arguments, str) else _json(arguments)
    fields = {"id": call.get("id") or "", "name": function["name"], "arguments": text}
    return assign(_core.ToolCall(), fields)


def _read_tool(tool: object) -> _core.Tool:
    keys = ("type", "name", "description", "parameters", "strict")
    fields = checked(_function(tool, "tool"), keys, "key of a tool")
    fields.pop("type", None)
    if "parameters" in fields:
        fields["parameters"] = _json(fields["parameters"])
    return assign(_core.Tool(), fields)


def _read_message(message: object) -> _core.Message:
    fields = checked(_mapping(message, "message", "role"), _MESSAGE_KEYS, "key of a message")
    fields.pop("prefix", None)
    if isinstance(parts := fields.get("content"), list):
        texts = (_mapping(part, "part of a message", "text")["text"] for part in parts)
        fields["content"] = ("" if fields["role"] == "assistant" else "\n\n").join(texts)
    fields["tool_calls"] = [_read_call(call) for call in fields.get("tool_calls", ())]
    return assign(_core.Message(), fields)


def read_conversation(messages: Messages, options: Mapping[str, Any]) -> _core.Conversation:
    if isinstance(messages, Mapping):
        raise TypeError("give a list of messages, or a string")
    listed = [{"role": "user", "content": messages}] if isinstance(messages, str) else [*messages]
    fields = {**options, "messages": [_read_message(message) for message in listed]}
    if listed and listed[-1].get("prefix"):
        fields["ending"] = _core.Ending.prefill
    fields["tools"] = [_read_tool(tool) for tool in fields.get("tools", ())]
    if (choice := fields.get("tool_choice", "auto")) in ("auto", "none", "required"):
        fields["tool_choice"] = _core.ToolChoice[choice]
    else:
        name = choice if isinstance(choice, str) else _function(choice, "tool_choice")["name"]
        fields |= {"tool_choice": _core.ToolChoice.named, "named_tool": name}
    if (schema := fields.pop("schema", None)) is not None:
        fields["response_format"] = _core.ResponseFormat.json_schema
        fields["response_schema"] = schema_text(schema)
    if "template_variables" in fields:
        fields["template_variables"] = _json(fields["template_variables"])
    return assign(_core.Conversation(), fields)


def write_message(content: str, reasoning: str, calls: list[ToolCall]) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": content}
    if reasoning:
        message["reasoning_content"] = reasoning
    for call in calls:
        function = {"name": call.name, "arguments": _json(call.arguments)}
        written = {"id": call.id, "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(written)
    return message
