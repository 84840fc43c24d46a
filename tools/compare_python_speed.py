"""Times prefill and decode through the Python package, over the command's time.

usage: compare_python_speed.py build/kogia MODEL [--prefill N] [--decode N] [--rounds N]

The two take turns on one thread. Each time is a process's CPU time, less that of one which loads
the model and makes one token. This Python must be able to import kogia.
"""

import argparse
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPT = """
import json, sys, kogia
model = kogia.Model(sys.argv[1], threads=1)
model.generate(json.load(open(sys.argv[2])), max_tokens=int(sys.argv[3]), ignore_eos=True)
"""


def cpu_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    quiet = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # NumPy's threads spin as they start
    subprocess.run(command, check=True, capture_output=True, env=quiet)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("model")
    parser.add_argument("--prefill", type=int, default=8192)
    parser.add_argument("--decode", type=int, default=2048)
    parser.add_argument("--rounds", type=int, default=15)
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        ids = Path(folder, "ids.json")

        def both(prompt: int, new: int) -> list[float]:
            ids.write_text(json.dumps(random.Random(0).choices(range(2, 256), k=prompt)))
            flags = f"-n {new} --ignore-eos --threads 1 --device cpu --no-cache --json".split()
            commands = [
                [sys.executable, "-c", SCRIPT, given.model, str(ids), str(new)],
                [given.program, "generate", given.model, "--tokens", str(ids), *flags],
            ]
            seconds = {which: cpu_seconds(commands[which]) for which in random.sample([0, 1], 2)}
            return [seconds[0], seconds[1]]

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
