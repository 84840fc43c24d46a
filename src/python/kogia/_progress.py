"""What long work tells the user."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from . import _core

Progress = bool | Callable[[str, int, int], object]
Report = Callable[[str, _core.Unit, int, int], None]

notice = logging.getLogger("kogia").warning


class _Line:
    """One line on standard error, for work that takes over a second."""

    def __init__(self) -> None:
        self._due = time.monotonic() + 1
        self._width = 0

    def show(self, task: str, unit: _core.Unit, done: int, total: int) -> None:
        if done == total > 0:
            self.clear()
        elif time.monotonic() >= self._due:
            self._due = time.monotonic() + 0.2
            size = f" of {total / 1e9:.2f} GB" if unit == _core.Unit.bytes else ""
            self._write(f"{task}: {done / total:.0%}{size}" if total else task)

    def clear(self) -> None:
        if self._width:
            self._write("")

    def _write(self, text: str) -> None:
        print(f"\r{text:{self._width}}", end="" if text else "\r", file=sys.stderr, flush=True)
        self._width = len(text)


@contextmanager
def reporting(progress: Progress) -> Iterator[Report | None]:
    if callable(progress):

        def report(task: str, _unit: _core.Unit, done: int, total: int) -> None:
            progress(task, done, total)

        yield report
    elif progress and sys.stderr and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        line = _Line()
        try:
            yield line.show
        finally:
            line.clear()
    else:
        yield None
