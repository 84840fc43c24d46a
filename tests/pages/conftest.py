"""The web pages and the manual's commands: KOGIA=build/kogia pytest tests/pages"""

import os
from pathlib import Path

import pytest

os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the manual shows the CPU's output


@pytest.fixture(scope="session")
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def program(root):
    return Path(os.environ.get("KOGIA", root / "build/kogia")).resolve()
