"""Takes requests to their ends: one by itself, or many through the scheduler."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from itertools import islice

from . import _core
from ._engine import Engine
from ._requests import Generation, Piece, Request, Result, TextRequest


class _Finished(Exception):
    pass


def run_text(engine: Engine, request: TextRequest) -> Generation:
    """As `run`, but no token passes through Python."""
    with engine.turn() as report:
        done = _core.generate(
            engine.sequence, request.prompt, engine.tokenizer, request.options, None, report
        )
    request.ids, request.text, request.scores = done.ids, done.text, done.scores
    request.finish, request.cached_tokens = done.finish, done.cached_tokens
    return request.end()[1]


def run(
    engine: Engine,
    request: Request[Piece, Result],
    emit: Callable[[list[Piece]], object] = lambda pieces: None,
) -> Result:
    """`emit` is called often, with or without pieces, and stops the work by raising."""

    def on_token(token: int, text: str) -> None:
        emit(request.push(token, text))
        if request.finish is not None:
            raise _Finished

    with engine.turn() as report, suppress(_Finished):

        def on_progress(task: str, unit: _core.Unit, done: int, total: int) -> None:
            emit([])
            if report:
                report(task, unit, done, total)

        request.cached_tokens = engine.sequence.resume(request.prompt, on_progress)
        done = _core.generate(
            engine.sequence,
            request.prompt,
            engine.tokenizer,
            request.options,
            on_token,
            on_progress,
        )
        request.finish, request.scores = done.finish, done.scores
    rest, result = request.end()
    emit(rest)
    return result


def run_batch(engine: Engine, requests: list[Request[Piece, Result]], streams: int) -> list[Result]:
    with engine.turn() as report:
        scheduler = _core.Scheduler(engine.model, engine.tokenizer, streams, len(requests))
        try:
            tickets = {one: scheduler.submit(one.prompt, one.options) for one in requests}
            while tickets:
                _core.check_signals()
                # Any may have reached a stop string, so only the first is waited for.
                for place, request in enumerate([*islice(tickets, streams)]):
                    _take(request, tickets[request].wait(timedelta(seconds=0 if place else 0.1)))
                    if request.finish is not None:
                        del tickets[request]  # which cancels it
                if report:
                    done = len(requests) - len(tickets)
                    report("generating", _core.Unit.tokens, done, len(requests))
        finally:
            scheduler.stop()
            del scheduler
    return [request.end()[1] for request in requests]


def _take(request: Request[Piece, Result], update: _core.Update) -> None:
    request.cached_tokens = update.cached_tokens or 0
    for token in update.tokens:
        request.scores.append(token)
        request.push(token.id, token.text)
        if request.finish is not None:
            return
    request.finish = update.finish
