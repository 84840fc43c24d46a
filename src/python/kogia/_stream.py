from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, Future
from queue import SimpleQueue
from typing import Generic

from ._requests import Piece, Result

_Work = Callable[[Callable[[list[Piece]], None]], Result]


def _pieces(work: _Work[Piece, Result], outcome: Future[Result]) -> Generator[Piece, None, None]:
    queue: SimpleQueue[list[Piece] | None] = SimpleQueue()
    is_closed = False

    def emit(pieces: list[Piece]) -> None:
        if is_closed:
            raise CancelledError
        if pieces:
            queue.put(pieces)

    def run() -> None:
        try:
            outcome.set_result(work(emit))
        except BaseException as error:
            outcome.set_exception(error)
        queue.put(None)

    try:
        threading.Thread(target=run, name="kogia stream", daemon=True).start()
        while (pieces := queue.get()) is not None:
            yield from pieces
        outcome.result()
    finally:
        is_closed = True


class Stream(Iterator[Piece], Generic[Piece, Result]):
    """Pieces as they come. The model runs ahead, until the stream is closed or dropped."""

    def __init__(self, work: _Work[Piece, Result]) -> None:
        self._outcome: Future[Result] = Future()
        self._pieces = _pieces(work, self._outcome)

    def __next__(self) -> Piece:
        return next(self._pieces)

    def result(self) -> Result:
        """Waits for the end, and returns the whole."""
        for _ in self:
            pass
        if not self._outcome.done() or isinstance(self._outcome.exception(), CancelledError):
            raise ValueError("the stream was closed before its end")
        return self._outcome.result()

    def close(self) -> None:
        self._pieces.close()

    def __enter__(self) -> Stream[Piece, Result]:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
