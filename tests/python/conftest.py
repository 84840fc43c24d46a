"""The Python package: PYTHONPATH=build/python KOGIA=build/kogia pytest tests/python"""

import json
import os
import subprocess
import sys
from pathlib import Path

import kogia
import pytest

os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(scope="session")
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def program(root):
    return Path(os.environ.get("KOGIA", root / "build/kogia")).absolute()


@pytest.fixture(scope="session")
def command(program):
    def run(*arguments):
        done = subprocess.run(
            [program, *map(str, arguments), "--json", "--device", "cpu"], capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture(scope="session")
def python(root):
    def run(script, **variables):
        done = subprocess.run(
            [sys.executable, "-c", script],
            cwd=root,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


@pytest.fixture(scope="session")
def story(root):
    return (root / "tests/data/story.txt").read_text()


@pytest.fixture(scope="session")
def stories(root):
    return kogia.Model(root / "models/stories")


@pytest.fixture(scope="session")
def assistant(root):
    return kogia.Model(root / "tests/data/chat")
