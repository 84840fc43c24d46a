"""Runs and trains DeepSeek's architectures, from MHA to V4, on your own machine.

>>> model = kogia.Model("HuggingFaceTB/SmolLM2-135M-Instruct")
>>> model.chat("What is a sperm whale?").content
"""

from ._core import (
    Diverged,
    Error,
    Tokenizer,
    TrainingStep,
    TrainResult,
    Validation,
    read_metrics,
    version,
)
from ._inspection import Inspection
from ._messages import ToolCall
from ._model import Model
from ._requests import Delta, Generation, Reply
from ._sequence import Sequence
from ._stream import Stream
from ._training import Answer, finetune, train

__version__ = version
__all__ = [
    "Answer",
    "Delta",
    "Diverged",
    "Error",
    "Generation",
    "Inspection",
    "Model",
    "Reply",
    "Sequence",
    "Stream",
    "Tokenizer",
    "ToolCall",
    "TrainResult",
    "TrainingStep",
    "Validation",
    "finetune",
    "read_metrics",
    "train",
]

for _class in (Diverged, Error):
    _class.__module__ = __name__  # as tracebacks show it
