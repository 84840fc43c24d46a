"""Measures kogia beside ik_llama.cpp, in turns, and prints docs/performance.md's table.

usage: compare_speed.py build/kogia LLAMA_BENCH MODEL.gguf... [--peer-flags FLAGS]...

The peer runs with each set of flags, and its best median counts, for prefill and for decode apart.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from running import run_json

PREFILL = 512
DECODE = 32
REPEATS = 3  # within a run, so that its median leaves out the first touch of fresh memory

Samples = dict[str, list[float]]


def peer_results(command: list[str]) -> Any:
    environment = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr[-2000:]}")
    start = 0 if done.stdout.startswith("[") else done.stdout.index("\n[")
    return json.JSONDecoder().raw_decode(done.stdout[start:].lstrip())[0]


def run_kogia(program: Path, model: Path, samples: Samples) -> int:
    """Returns the number of threads."""
    flags = f"--prefill {PREFILL} --decode {DECODE} --batch 4 --repeats {REPEATS} --chunk 512"
    # The peer too skips the last layer's feed-forward network, but not for V4.
    if "V4" in run_json(program, "inspect", model)["family"].upper():
        flags += " --whole-last-layer"
    result = run_json(program, "bench", model, *flags.split())
    samples["prefill"].append(result["prefill_tokens_per_second"])
    samples["decode"].append(result["decode_tokens_per_second"])
    for key in ("decode_share_of_bandwidth", "batch_cost", "peak_rss_bytes"):
        samples[key].append(result[key])
    return int(result["threads"])


def run_peer(program: Path, model: Path, flags: str, threads: int, samples: Samples) -> None:
    work = f"-p {PREFILL} -n {DECODE} -r {REPEATS} -t {threads} -o json {flags}"
    command = [str(program), "-m", str(model), *shlex.split(work)]
    for test in peer_results(command):
        phase = "prefill" if test["n_prompt"] > 0 else "decode"
        samples[phase].append(statistics.median(test["samples_ts"]))


def stored_bytes(model: Path) -> int:
    return sum(file.stat().st_size for file in (model.iterdir() if model.is_dir() else [model]))


def table_row(model: Path, ours: Samples, peers: list[Samples]) -> str:
    median = {key: statistics.median(values) for key, values in ours.items()}
    cells = [model.stem]
    for phase, digits in (("prefill", 0), ("decode", 1)):
        best = max((statistics.median(peer[phase]) for peer in peers if peer), default=None)
        beside = f" / {best:.{digits}f} = {median[phase] / best:.2f}×" if best else ""
        cells.append(f"{median[phase]:.{digits}f}{beside}")
    extra = (max(ours["peak_rss_bytes"]) - stored_bytes(model)) / 1e6
    cells += [f"{median['decode_share_of_bandwidth']:.0%}", f"{median['batch_cost']:.2f}×"]
    return f"| {' | '.join(cells)} | {extra:+.0f} MB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kogia", type=Path)
    parser.add_argument("peer", type=Path, help="ik_llama.cpp's llama-bench")
    parser.add_argument("models", type=Path, nargs="+", help="a folder runs in kogia alone")
    parser.add_argument("--peer-flags", action="append", help="as in --peer-flags='-rtr 1'")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    flag_sets = options.peer_flags or ["-rtr 1"]

    ours: dict[Path, Samples] = {model: defaultdict(list) for model in options.models}
    peers: dict[Path, list[Samples]] = {
        model: [defaultdict(list) for _ in flag_sets] for model in options.models
    }
    for _ in range(options.rounds):
        for model in options.models:
            threads = run_kogia(options.kogia, model, ours[model])
            for flags, samples in zip(flag_sets, peers[model], strict=True):
                if not model.is_dir():
                    run_peer(options.peer, model, flags, threads, samples)
            print(table_row(model, ours[model], peers[model]), file=sys.stderr)

    print("| Model | Prefill | Decode | Of bandwidth | Four tokens | Memory over the file |")
    print("|---|---:|---:|---:|---:|---:|")
    for model in options.models:
        print(table_row(model, ours[model], peers[model]))


if __name__ == "__main__":
    main()
