"""Times prefill and decode through the Python package, over the command's time.

usage: compare_python_speed.py build/kogia MODEL [--prefill N] [--decode N] [--rounds N]

The two run at once on one core, so that changes in its speed reach both. Each time is a process's
user time, less that of one which loads the model and makes one token. This Python must be able to
import kogia. Drafting is off, as it follows the clock.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPT = """
import json, sys, kogia
model = kogia.Model(sys.argv[1], threads=1, draft=0)
model.generate(json.load(open(sys.argv[2])), max_tokens=int(sys.argv[3]), ignore_eos=True)
"""


def cpu_seconds(commands: list[list[str]]) -> list[float]:
    children = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    seconds = []
    for child in children:
        _, child.returncode, usage = os.wait4(child.pid, 0)
        if child.returncode != 0:
            raise SystemExit(f"{child.args!r} failed")
        seconds.append(usage.ru_utime)  # the system's time to map a model varies eightfold
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("model")
    parser.add_argument("--prefill", type=int, default=32768)
    parser.add_argument("--decode", type=int, default=8192)
    parser.add_argument("--rounds", type=int, default=15)
    given = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])

    with tempfile.TemporaryDirectory() as folder:
        ids = Path(folder, "ids.json")

        def both(prompt: int, new: int) -> list[float]:
            ids.write_text(json.dumps(random.Random(0).choices(range(2, 256), k=prompt)))
            flags = f"-n {new} --ignore-eos --threads 1 --draft 0 --device cpu --no-cache".split()
            commands = [
                [sys.executable, "-c", SCRIPT, given.model, str(ids), str(new)],
                [given.program, "generate", given.model, "--tokens", str(ids), *flags],
            ]
            return cpu_seconds(commands)

        ratios: dict[str, list[float]] = {"prefill": [], "decode": []}
        for _ in range(given.rounds):
            start = both(1, 1)
            for name, sizes in ("prefill", (given.prefill, 1)), ("decode", (1, given.decode)):
                python, command = both(*sizes)
                ratios[name].append((python - start[0]) / (command - start[1]))
    for name, values in ratios.items():
        low, median, high = statistics.quantiles(values)
        print(f"{name}: {median:.3f} of the command's time (quartiles {low:.3f} and {high:.3f})")


if __name__ == "__main__":
    main()
