from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _core
from ._core import TrainingStep, TrainResult
from ._exit import ending_before_exit
from ._options import FinetuneOptions, PathLike, TrainOptions, assign, checked
from ._progress import Progress, notice, reporting
from ._rows import Data, Spool

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Answer:
    """One that GRPO has sampled."""

    prompt: str  # as the model read it
    text: str
    finished: bool  # or else it was cut off
    row: dict[str, Any]  # of the data


def train(
    recipe: PathLike | None = None,
    data: Data | None = None,
    *,
    out: PathLike,
    valid: Data | None = None,
    settings: Mapping[str, object] | None = None,
    on_step: Callable[[TrainingStep], bool | None] | None = None,
    progress: Progress = True,
    **options: Unpack[TrainOptions],
) -> TrainResult:
    """Trains a model of a recipe, such as "v4", into the folder `out`.

    The data is a file or a folder, a list of Paths, or any iterable of strings or of dicts.
    `settings` changes the recipe, as {"model.layers": 2} does. If `on_step` returns False or
    raises, or at Ctrl-C, the run saves and stops, and `resume=True` goes on with it.
    """
    given = checked(options, TrainOptions.__annotations__) | {"recipe": os.fspath(recipe or "")}
    return _run(False, given, data, valid, Path(out), settings, on_step, progress)


def finetune(
    model: PathLike | None = None,
    data: Data | None = None,
    *,
    out: PathLike,
    valid: Data | None = None,
    settings: Mapping[str, object] | None = None,
    on_step: Callable[[TrainingStep], bool | None] | None = None,
    reward: Callable[[list[Answer]], list[float]] | None = None,
    progress: Progress = True,
    **options: Unpack[FinetuneOptions],
) -> TrainResult:
    """As `train`, from a folder, a GGUF file or a hub name. With `lora`, `out` is an adapter.

    For GRPO, `reward` gets each step's answers, and returns a number for each.
    """
    given = checked(options, FinetuneOptions.__annotations__) | {"init": model or ""}
    return _run(True, given, data, valid, Path(out), settings, on_step, progress, reward)


def _run(
    is_finetuning: bool,
    given: dict[str, Any],
    data: Data | None,
    valid: Data | None,
    out: Path,
    settings: Mapping[str, object] | None,
    on_step: Callable[[TrainingStep], bool | None] | None,
    progress: Progress,
    reward: Callable[[list[Answer]], list[float]] | None = None,
) -> TrainResult:
    # A JSON value is also TOML's.
    overrides = [
        f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in (settings or {}).items()
    ]
    options = assign(_core.TrainOptions(), given | {"out": out, "overrides": overrides})
    spool = Spool(out)
    result = None
    with ending_before_exit(), reporting(progress) as report:

        def step(done: TrainingStep, steps: int) -> bool:
            if report and not on_step:  # which may print
                report(
                    f"step {done.step}, loss {done.loss:.3f}", _core.Unit.tokens, done.step, steps
                )
            return not on_step or (verdict := on_step(done)) is None or bool(verdict)

        hooks = _core.Hooks()
        hooks.progress, hooks.step, hooks.notice = report, step, notice
        hooks.locate = lambda name, with_weights: _core.locate(
            name, _core.Files.all if with_weights else _core.Files.tokenizer, report
        )
        if reward:
            hooks.reward = lambda answers: [
                float(value)
                for value in reward([Answer(*one[:3], json.loads(one[3])) for one in answers])
            ]
        try:
            options.data, options.valid = spool.files_of(data), spool.files_of(valid)
            result = _core.train(options, is_finetuning, hooks)
        finally:
            spool.clean(has_run=result is not None)
        if result.step == result.steps:
            _core.write_report(out, options.threads)
    return result
