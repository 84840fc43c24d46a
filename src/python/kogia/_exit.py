"""Python kills daemon threads as it ends, which aborts the process if they are in C++."""

import atexit
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from . import _core

_busy: list[threading.Thread] = []


@contextmanager
def ending_before_exit() -> Iterator[None]:
    _busy.append(thread := threading.current_thread())
    try:
        _core.check_signals()
        yield
    finally:
        _busy.remove(thread)


@atexit.register
def _end_work() -> None:
    _core.interrupt_other_threads()
    while any(thread.daemon and thread.is_alive() for thread in [*_busy]):
        time.sleep(0.01)
