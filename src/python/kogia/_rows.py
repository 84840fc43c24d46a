"""Training data from Python, which is written to JSONL in the run's folder for it to resume."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ._options import PathLike

Data = PathLike | Iterable[os.PathLike[str] | str | Mapping[str, Any]]


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}: leave that column out")


def _line(row: object, number: int) -> bytes:
    try:
        if not isinstance(row, str | Mapping):
            raise TypeError(f"it is a {type(row).__name__}, and not a string or a dict")
        row = {"text": row} if isinstance(row, str) else row
        return json.dumps(row, ensure_ascii=False, allow_nan=False, default=_plain).encode() + b"\n"
    except (TypeError, ValueError) as error:
        raise ValueError(f"row {number} of the data cannot be read: {error}") from None


class Spool:
    """Files are named by their contents, so that they never replace those of an earlier run."""

    def __init__(self, out: Path) -> None:
        self._folder = out / "training-state"
        self._new_folders = [path for path in (self._folder, out) if not path.exists()]
        self._new_files: list[Path] = []

    def files_of(self, data: Data | None) -> list[Path]:
        if data is None:
            return []
        if isinstance(data, str | os.PathLike):
            return [Path(data)]
        if isinstance(data, Mapping) or hasattr(data, "iloc"):
            raise TypeError("give the rows, such as dataset['train'] or frame.to_dict('records')")
        if isinstance(data, list | tuple) and data:
            if all(isinstance(item, os.PathLike) for item in data):
                return [Path(item) for item in data]
            if all(isinstance(item, str) and os.path.isfile(item) for item in data):
                raise TypeError("a list of strings is a list of documents: give files as Paths")
        return [self._write(data)]

    def _write(self, rows: Iterable[object]) -> Path:
        self._folder.mkdir(parents=True, exist_ok=True)
        partial = self._folder / f"rows-{secrets.token_hex(8)}.part"
        self._new_files.append(partial)
        digest = hashlib.sha256()
        with partial.open("xb") as file:
            for number, row in enumerate(rows):
                line = _line(row, number)
                digest.update(line)
                file.write(line)
            if file.tell() == 0:
                raise ValueError("the data has no rows")
        path = self._folder / f"rows-{digest.hexdigest()[:16]}.jsonl"
        if not path.exists():
            self._new_files.append(partial.rename(path))
        return path

    def clean(self, has_run: bool) -> None:
        """Removes what the run's record does not name: ours, and after a run also earlier ones."""
        record = self._folder / "run.json"
        named = record.read_text("utf-8") if record.is_file() else ""
        for path in [*self._new_files, *(self._folder.glob("rows-*.jsonl") if has_run else ())]:
            if path.name not in named:
                path.unlink(missing_ok=True)
        for folder in self._new_folders:
            with suppress(OSError):
                folder.rmdir()
