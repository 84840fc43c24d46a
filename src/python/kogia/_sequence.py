from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._engine import Engine, Text


class Sequence:
    """The tokens that a model has read, as its KV cache. `Model.sequence()` makes one."""

    def __init__(self, engine: Engine, origin: Sequence | None = None) -> None:
        self._engine = engine
        self._held: list[_core.Sequence] = []
        with engine.turn():
            self._held.append(
                _core.Sequence(engine.model) if origin is None else origin._held[0].fork()
            )

    def __del__(self) -> None:
        self._engine.drop(self._held)

    def __len__(self) -> int:
        with self._engine.turn():
            return self._held[0].length()

    @property
    def cache_bytes(self) -> int:
        with self._engine.turn():
            return self._held[0].cache_bytes()

    def append(self, text: Text) -> NDArray[np.float32]:
        """Reads text or ids, and returns the logits of the next token."""
        with self._engine.turn() as report:
            ids = self._engine.ids_of(text, is_start=self._held[0].length() == 0)
            return self._held[0].append(ids, report)

    def fork(self) -> Sequence:
        """A copy, which shares the memory of their common past."""
        return Sequence(self._engine, self)

    __copy__ = fork

    def rewind(self, length: int) -> None:
        """Keeps the first `length` tokens."""
        with self._engine.turn():
            self._held[0].rewind(length)
