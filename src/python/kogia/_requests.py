"""One text or reply under way: what is asked, and what its tokens become."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._messages import ToolCall, write_message

Finish = Literal["end_of_text", "stop_string", "length", "context_full"]
Piece = TypeVar("Piece")
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class _Output:
    ids: list[int] = field(repr=False)
    finish: Finish
    seed: int
    prompt_tokens: int
    cached_tokens: int


@dataclass(frozen=True, eq=False)
class Generation(_Output):
    text: str
    logprobs: NDArray[np.float32] | None = field(repr=False)
    likeliest: list[dict[int, float]] | None = field(repr=False)


@dataclass(frozen=True, eq=False)
class Reply(_Output):
    content: str
    reasoning: str
    tool_calls: list[ToolCall]

    @property
    def message(self) -> dict[str, Any]:
        """To append to the conversation."""
        return write_message(self.content, self.reasoning, self.tool_calls)


@dataclass(frozen=True)
class Delta:
    """A part of a streamed reply. It has one of the three."""

    content: str = ""
    reasoning: str = ""
    tool_call: ToolCall | None = None


class Request(Generic[Piece, Result]):
    def __init__(self, prompt: list[int], options: _core.GenerateOptions) -> None:
        self.prompt = prompt
        self.options = options
        self.cached_tokens = 0
        self.scores: list[_core.Token] = []
        self.finish: _core.Finish | None = None  # `push` may set it
        self.ids: list[int] = []

    def push(self, token: int, text: str) -> list[Piece]:
        raise NotImplementedError

    def end(self) -> tuple[list[Piece], Result]:
        """What was held back, and the whole."""
        raise NotImplementedError

    def _output(self) -> tuple[list[int], Finish, int, int, int]:
        seed = self.options.sampling.seed
        assert self.finish is not None and seed is not None
        return self.ids, cast(Finish, self.finish.name), seed, len(self.prompt), self.cached_tokens


class TextRequest(Request[str, Generation]):
    text = ""

    def push(self, token: int, text: str) -> list[str]:
        self.ids.append(token)
        self.text += text
        return [text] if text else []

    def end(self) -> tuple[list[str], Generation]:
        if self.options.logprobs is None:
            return [], Generation(*self._output(), self.text, None, None)
        logprobs = np.array([token.logprob for token in self.scores], np.float32)
        likeliest = [{one.id: one.logprob for one in token.likeliest} for token in self.scores]
        return [], Generation(*self._output(), self.text, logprobs, likeliest)


class ChatRequest(Request[Delta, Reply]):
    def __init__(self, prompt: _core.ChatPrompt, options: _core.GenerateOptions) -> None:
        super().__init__(prompt.ids, options)
        self._parser = _core.ReplyParser(prompt, options.stop)
        options.stop = []
        options.answer(prompt)
        self._end_ids = set(options.eos_ids)
        self._calls: list[ToolCall] = []
        self._tool = ""

    def push(self, token: int, text: str) -> list[Delta]:
        self.ids.append(token)
        return [] if token in self._end_ids else self._deltas(self._parser.push(token))

    def end(self) -> tuple[list[Delta], Reply]:
        rest = self._deltas(self._parser.finish(self.finish != _core.Finish.end_of_text))
        said = self._parser.message()
        return rest, Reply(*self._output(), said.content, said.reasoning_content, self._calls)

    def _deltas(self, events: Iterable[_core.ReplyEvent]) -> list[Delta]:
        if self._parser.stopped_at() is not None:
            self.finish = _core.Finish.stop_string
        deltas = []
        for event in events:
            match event.kind:
                case _core.EventKind.content:
                    deltas.append(Delta(content=event.text))
                case _core.EventKind.reasoning:
                    deltas.append(Delta(reasoning=event.text))
                case _core.EventKind.call_start:
                    self._tool = event.text
                case _core.EventKind.call_arguments:
                    self._calls.append(ToolCall(self._tool, json.loads(event.text)))
                    deltas.append(Delta(tool_call=self._calls[-1]))
        return deltas
