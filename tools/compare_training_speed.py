"""Compares kogia's training speed and peak memory with eager PyTorch's, in alternating runs.

usage: compare_training_speed.py build/kogia TEXT_FILE [RECIPE...] [--rounds N] [--steps N]

PyTorch trains the config.json that kogia wrote, in float32, with the same batch size and number of
threads, clipping, and fused AdamW. Each run is a process of its own, and gives its median step.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from running import KEEP_MEMORY, run_process

BATCH = 8
SEQUENCE_LENGTH = 256
UNTIMED_STEPS = 2
# The faster attention for each. Eager experts are faster than grouped_mm on a processor.
ATTENTION = {"bench-mha": "sdpa", "bench-v4": "eager"}


@dataclass
class Run:
    parameters: int
    tokens_per_second: float
    peak_bytes: int


def train_in_pytorch(folder: str, attention: str, steps: str, threads: str) -> None:
    # Imported only here, since a child's peak memory starts at its parent's.
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.set_num_threads(int(threads))
    model = AutoModelForCausalLM.from_config(
        AutoConfig.from_pretrained(folder),
        dtype=torch.float32,
        attn_implementation=attention,
        experts_implementation="eager",
    ).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True)
    speeds = []
    for ids in torch.randint(model.config.vocab_size, (int(steps), BATCH, SEQUENCE_LENGTH)):
        start = time.perf_counter()
        model(ids, labels=ids, use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        speeds.append(ids.numel() / (time.perf_counter() - start))
    print(json.dumps({"parameters": model.num_parameters(), "speeds": speeds}))


def run_kogia(options: argparse.Namespace, recipe: str, folder: Path) -> Run:
    command = [str(options.kogia), "train", recipe, "--data", str(options.text), "--json"]
    command += ["--out", str(folder), "--threads", str(options.threads)]
    command += ["--steps", str(UNTIMED_STEPS + options.steps)]
    output, peak = run_process(command, {})
    steps = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    speed = statistics.median(step["tokens_per_second"] for step in steps[UNTIMED_STEPS:])
    return Run(json.loads(output)["parameters"], speed, peak)


def run_pytorch(options: argparse.Namespace, recipe: str, folder: Path) -> Run:
    command = [sys.executable, __file__, "--pytorch", str(folder), ATTENTION[recipe]]
    command += [str(UNTIMED_STEPS + options.steps), str(options.threads)]
    output, peak = run_process(command, KEEP_MEMORY)
    result = json.loads(output)
    return Run(result["parameters"], statistics.median(result["speeds"][UNTIMED_STEPS:]), peak)


def show_medians(name: str, runs: list[Run]) -> tuple[float, float]:
    speeds = [run.tokens_per_second for run in runs]
    speed, peak = statistics.median(speeds), statistics.median(run.peak_bytes for run in runs)
    print(
        f"  {name:8}{runs[0].parameters:11,} parameters {speed:7,.0f} tokens/s "
        f"({min(speeds):,.0f} to {max(speeds):,.0f}) {peak / 1e6:6,.0f} MB"
    )
    return speed, peak


def compare(options: argparse.Namespace, recipe: str) -> None:
    ours, theirs = [], []
    for _ in range(options.rounds):
        with tempfile.TemporaryDirectory() as name:
            ours.append(run_kogia(options, recipe, Path(name) / "run"))
            theirs.append(run_pytorch(options, recipe, Path(name) / "run"))
    print(f"{recipe}, {options.threads} threads, medians of {options.rounds} rounds")
    our_speed, our_peak = show_medians("kogia", ours)
    their_speed, their_peak = show_medians("PyTorch", theirs)
    print(
        f"  kogia is {our_speed / their_speed:.2f} times as fast, "
        f"in {our_peak / their_peak:.0%} of the memory",
        flush=True,
    )


def main() -> None:
    if sys.argv[1:2] == ["--pytorch"]:
        train_in_pytorch(*sys.argv[2:])
        return
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kogia", type=Path)
    parser.add_argument("text", type=Path, help="enough for a tokenizer of 4,096 tokens")
    parser.add_argument("recipes", nargs="*", metavar="RECIPE", help=" or ".join(ATTENTION))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=8, help="timed in each run")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    if unknown := set(options.recipes) - set(ATTENTION):
        parser.error(f"unknown recipes: {', '.join(sorted(unknown))}")
    if min(options.rounds, options.steps, options.threads) < 1:
        parser.error("--rounds, --steps and --threads must be at least 1")
    for recipe in options.recipes or ATTENTION:
        compare(options, recipe)


if __name__ == "__main__":
    main()
