"""The keyword arguments, and how they reach the structs of include/kogia."""

import os
import reprlib
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from enum import Enum
from typing import Any, Literal, TypedDict, TypeVar

from . import _core

PathLike = str | os.PathLike[str]
Schema = Mapping[str, Any] | type  # or a Pydantic model
Target = TypeVar("Target")


class ModelOptions(TypedDict, total=False):
    device: Literal["cpu", "cuda", "auto"]
    precision: Literal["fast", "exact"]
    threads: int
    adapter: PathLike
    draft: int
    chunk: int
    gpu_memory: int
    longest_sequence: int
    cache_folder: PathLike
    cache_limit: int
    snapshot_interval: int


class SamplingOptions(TypedDict, total=False):
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    seed: int
    repetition_penalty: float
    repetition_window: int
    presence_penalty: float
    frequency_penalty: float
    logit_bias: dict[int, float]


class ReplyOptions(SamplingOptions, total=False):
    max_tokens: int
    stop: str | Sequence[str]


class GenerateOptions(ReplyOptions, total=False):
    ignore_eos: bool
    logprobs: int
    schema: Schema


class ConversationOptions(TypedDict, total=False):
    tools: Sequence[Mapping[str, Any]]
    tool_choice: str
    parallel_calls: bool
    schema: Schema
    thinking: bool
    effort: Literal["low", "medium", "high", "xhigh", "max"]
    thinking_budget: int
    template_variables: Mapping[str, Any]


class ChatOptions(ReplyOptions, ConversationOptions, total=False):
    pass


class RunOptions(TypedDict, total=False):
    steps: int
    epochs: float
    seed: int
    columns: dict[str, str]
    resume: bool
    overwrite: bool
    save_every: int
    dtype: Literal["f32", "bf16"]
    device: Literal["cpu", "cuda"]
    gpu_memory: int
    precision: Literal["fast", "exact"]
    threads: int


class TrainOptions(RunOptions, total=False):
    init: PathLike
    tokenizer: PathLike


class FinetuneOptions(RunOptions, total=False):
    method: Literal["sft", "dpo", "grpo", "distill"]
    lora: int
    adapter: PathLike
    teacher: PathLike
    chat_template: PathLike
    rewards: Sequence[str]
    recipe: str


_CHOICES: dict[str, type[Enum]] = {
    "dtype": _core.Dtype,
    "effort": _core.ReasoningEffort,
    "method": _core.Method,
    "precision": _core.Precision,
    "role": _core.ChatRole,
}


def checked(
    options: Mapping[str, Any], known: Collection[str], noun: str = "option"
) -> dict[str, Any]:
    """Those that are not None. An unknown one is a TypeError."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if name not in known:
            near = get_close_matches(str(name), known, 1)
            hint = f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(known)}"
            raise TypeError(f"unknown {noun} {name!r}: {hint}")
    return given


def take(options: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Removes those of these names, and returns them."""
    return {name: options.pop(name) for name in names if name in options}


def assign(target: Target, options: Mapping[str, Any]) -> Target:
    for name, value in options.items():
        if choices := _CHOICES.get(name):
            if value not in list(choices.__members__):
                raise ValueError(f"{name} takes {', '.join(choices.__members__)}, not {value!r}")
            value = choices[value]
        try:
            setattr(target, name, value)
        except TypeError:
            raise TypeError(f"{name} cannot be {reprlib.repr(value)}") from None
    return target
