from __future__ import annotations

import collections.abc as abc
import os
import tempfile
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._engine import Engine, Text
from ._inspection import Inspection
from ._messages import Messages, read_conversation, schema_text
from ._options import (
    ChatOptions,
    ConversationOptions,
    GenerateOptions,
    ModelOptions,
    PathLike,
    SamplingOptions,
    assign,
    checked,
    take,
)
from ._progress import Progress, notice
from ._requests import ChatRequest, Delta, Generation, Reply, TextRequest
from ._running import run, run_batch, run_text
from ._sequence import Sequence
from ._stream import Stream

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Model:
    """A checkpoint folder, a GGUF file or a hub name, loaded. Threads take turns with it."""

    def __init__(
        self,
        name: PathLike,
        *,
        chat_template: PathLike | None = None,
        progress: Progress = True,
        **options: Unpack[ModelOptions],
    ) -> None:
        self._name = os.fspath(name)
        self._options = checked(options, ModelOptions.__annotations__) | {"notice": notice}
        self._engine = Engine(self._name, assign(_core.ModelOptions(), self._options), progress)
        if choice := self._engine.model.device_choice:
            notice(choice)
        self._defaults: dict[bool, _core.GenerateOptions] = {}
        adapter = options.get("adapter")
        if adapter and (trained_with := Path(adapter, "chat_template.jinja")).exists():
            chat_template = chat_template or trained_with
        self._template = chat_template or ""

    def __repr__(self) -> str:
        return f"kogia.Model({self._name!r})"

    @property
    def tokenizer(self) -> _core.Tokenizer:
        return self._engine.need_tokenizer()

    @property
    def vocabulary(self) -> int:
        return self._engine.model.vocabulary

    @property
    def context(self) -> int:
        """The most tokens in a sequence."""
        return self._engine.model.context

    @property
    def layers(self) -> int:
        return self._engine.model.layers

    @property
    def cache_problem(self) -> str:
        """Why the disk cache could not store something; empty if all went well."""
        with self._engine.turn():
            return self._engine.model.cache_problem()

    def generate(self, prompt: Text, **options: Unpack[GenerateOptions]) -> Generation:
        """Continues a text. What it shares with the last call is not computed again."""
        return run_text(self._engine, self._text_request(prompt, options))

    def stream(self, prompt: Text, **options: Unpack[GenerateOptions]) -> Stream[str, Generation]:
        request = self._text_request(prompt, options)
        return Stream(partial(run, self._engine, request))

    def generate_batch(
        self, prompts: abc.Iterable[Text], *, streams: int = 16, **options: Unpack[GenerateOptions]
    ) -> list[Generation]:
        """Runs up to `streams` at once. Each gets the tokens that it would get alone."""
        return run_batch(
            self._engine, [self._text_request(one, options) for one in _several(prompts)], streams
        )

    def chat(self, messages: Messages, **options: Unpack[ChatOptions]) -> Reply:
        """Answers OpenAI's messages, or a string from the user."""
        return run(self._engine, self._chat_request(messages, options))

    def stream_chat(
        self, messages: Messages, **options: Unpack[ChatOptions]
    ) -> Stream[Delta, Reply]:
        request = self._chat_request(messages, options)
        return Stream(partial(run, self._engine, request))

    def chat_batch(
        self, chats: abc.Iterable[Messages], *, streams: int = 16, **options: Unpack[ChatOptions]
    ) -> list[Reply]:
        return run_batch(
            self._engine, [self._chat_request(one, options) for one in _several(chats)], streams
        )

    def score(self, text: Text) -> NDArray[np.float32]:
        """The natural log-probability of each token after the first."""
        ids = self._engine.ids_of(text)
        with self._engine.turn() as report:
            return self._engine.model.score(ids, report)

    def logits(self, text: Text, last: int | None = None) -> NDArray[np.float32]:
        """[tokens, vocabulary], for all tokens or the `last` few."""
        ids = self._engine.ids_of(text)
        with self._engine.turn() as report:
            return self._engine.model.logits(ids, last, report).reshape(-1, self.vocabulary)

    def hidden_states(self, text: Text, layer: int | None = None) -> NDArray[np.float32]:
        """[tokens, width] after `layer` layers: 0 gives the embeddings, and None the last."""
        ids = self._engine.ids_of(text)
        with self._engine.turn() as report:
            values = self._engine.model.embed(ids, self.layers if layer is None else layer, report)
        return values.reshape(len(ids), -1)

    def sequence(self) -> Sequence:
        return Sequence(self._engine)

    def inspect(
        self, text: Text, *, layers: abc.Iterable[int] = (), positions: abc.Iterable[int] = ()
    ) -> Inspection:
        """What each layer does with a text, on the CPU. By default, as much as fits in 16 MB."""
        engine = self._engine
        ids = engine.ids_of(text)
        with engine.turn() as report, tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "page.html")
            _core.write_inspection_page(
                engine.path,
                ids,
                assign(_core.ModelOptions(), self._options | {"device": "cpu"}),
                self._name,
                sorted(set(layers)),
                sorted(set(positions)),
                engine.tokenizer,
                page,
                report,
            )
            return Inspection(page.read_text("utf-8"))

    @cached_property
    def _format(self) -> _core.ChatFormat:
        return _core.ChatFormat(self._engine.path, self.tokenizer, self._template)

    @cached_property
    def _schemas(self) -> _core.SchemaCompiler:
        return _core.SchemaCompiler(self.tokenizer, self._generate_options({}, False).eos_ids)

    def _generate_options(self, given: dict[str, Any], sample: bool) -> _core.GenerateOptions:
        if sample not in self._defaults:
            engine = self._engine
            self._defaults[sample] = _core.generation_defaults(
                engine.path, engine.tokenizer, sample
            )
            for message in self._defaults[sample].notices:
                notice(message)
        options = _core.GenerateOptions(self._defaults[sample])
        given.setdefault("seed", _core.random_seed())
        assign(options.sampling, take(given, SamplingOptions.__annotations__))
        if "max_tokens" in given:
            options.max_length = _core.unlimited
        if isinstance(given.get("stop"), str):
            given["stop"] = [given["stop"]]
        return assign(options, given)

    def _text_request(self, prompt: Text, options: abc.Mapping[str, Any]) -> TextRequest:
        given = checked(options, GenerateOptions.__annotations__)
        sample = not given.keys().isdisjoint(("temperature", "top_k", "top_p", "min_p"))
        schema = given.pop("schema", None)
        request = TextRequest(self._engine.ids_of(prompt), self._generate_options(given, sample))
        if schema is not None:
            self._schemas.constrain(request.options, schema_text(schema))
        return request

    def _chat_request(self, messages: Messages, options: abc.Mapping[str, Any]) -> ChatRequest:
        given = {"max_tokens": _core.unlimited} | checked(options, ChatOptions.__annotations__)
        conversation = read_conversation(messages, take(given, ConversationOptions.__annotations__))
        prompt = self._format.prompt(conversation, self.context)
        return ChatRequest(prompt, self._generate_options(given, sample=True))


def _several(items: abc.Iterable[Any]) -> abc.Iterable[Any]:
    if isinstance(items, str):
        raise TypeError("a batch is a list, not one string")
    return items
