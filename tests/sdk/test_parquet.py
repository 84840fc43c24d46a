"""Parquet as pyarrow writes it gives the same figures as JSONL."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

DATA = Path(__file__).parent.parent / "data"


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd"])
def test_a_data_sets_folder_is_scored_on_its_test_split(tmp_path, compression):
    model = shutil.copytree(DATA / "models/gqa", tmp_path / "model")
    shutil.copytree(DATA / "finetuning/tokenizer", model, dirs_exist_ok=True)
    chats = DATA / "finetuning/sft.jsonl"
    table = pa.Table.from_pylist([json.loads(line) for line in chats.read_text().splitlines()])
    splits = tmp_path / "set/data"
    splits.mkdir(parents=True)
    (tmp_path / "set/README.md").write_text("About it")
    pq.write_table(table[:1], splits / "train-00000-of-00001.parquet")
    pq.write_table(table, splits / "test-00000-of-00001.parquet", 2, compression=compression)

    def scores(data):
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        line = [os.environ["KOGIA"], "eval", model, "--data", data, "--json"]
        return json.loads(subprocess.check_output(line, env=os.environ | {"PATH": path}))

    assert scores(tmp_path / "set") == scores(chats)
