"""A loaded model, which the threads that use it take in turn."""

import operator
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import SupportsIndex

from . import _core
from ._exit import ending_before_exit
from ._progress import Progress, Report, reporting

Text = str | Iterable[SupportsIndex]


class Engine:
    def __init__(self, name: str, options: _core.ModelOptions, progress: Progress) -> None:
        with ending_before_exit(), reporting(progress) as report:
            self.path = _core.locate(name, _core.Files.all, report).absolute()
            self.model = _core.load(self.path, options, report)
        self.tokenizer = _core.Tokenizer(self.path) if _core.has_tokenizer(self.path) else None
        self.sequence = _core.Sequence(self.model)  # holds the last prompt and reply
        self._progress = progress
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._is_busy = False
        self._dropped: list[list[_core.Sequence]] = []

    @contextmanager
    def turn(self) -> Iterator[Report | None]:
        if os.getpid() != self._process:
            raise _core.Error("a model's threads do not survive a fork: load it in this process")
        with ending_before_exit(), self._lock:
            if self._is_busy:
                raise _core.Error("a callback cannot use the model that is calling it")
            try:
                self._is_busy = True
                while self._dropped:
                    self._dropped.pop().clear()
                with reporting(self._progress) as report:
                    yield report
            finally:
                self._is_busy = False

    def drop(self, holder: list[_core.Sequence]) -> None:
        """Freeing a sequence uses the model too, so it waits for the next turn."""
        self._dropped.append(holder)

    def need_tokenizer(self) -> _core.Tokenizer:
        if self.tokenizer is None:
            raise _core.Error(f"{self.path} has no tokenizer, so it reads only token ids")
        return self.tokenizer

    def ids_of(self, text: Text, is_start: bool = True) -> list[int]:
        if isinstance(text, str):
            tokenizer = self.need_tokenizer()
            return tokenizer.encode_prompt(text) if is_start else tokenizer.encode(text)
        try:
            if isinstance(text, bytes | bytearray):
                raise TypeError("decode these bytes")
            ids = list(map(operator.index, text))
        except TypeError as error:
            raise TypeError(f"give a string or a flat list of token ids: {error}") from None
        if ids and not 0 <= min(ids) <= max(ids) < self.model.vocabulary:
            raise _core.Error(f"token ids must be from 0 to {self.model.vocabulary - 1}")
        return ids
