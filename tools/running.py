"""Runs kogia's commands and its peers', for the other tools."""

import json
import os
import shlex
import subprocess
import sys
from typing import Any

# Without this, PyTorch returns its activations' memory to the system after every step.
KEEP_MEMORY = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0"
    ":glibc.malloc.trim_threshold=8000000000"
}


def run_json(*words: object, text: str = "") -> Any:
    """What the command prints with --json, given `text` as its input. A failure ends the tool."""
    command = [*map(str, words), "--json"]
    without_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}  # the tools measure the CPU
    done = subprocess.run(command, input=text.encode(), capture_output=True, env=without_gpu)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr[-2000:].decode(errors='replace')}")
    return json.loads(done.stdout)


def run_process(command: list[str], environment: dict[str, str]) -> tuple[bytes, int]:
    """Its standard output and its peak resident bytes."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{shlex.join(command)} failed")
    return output, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
