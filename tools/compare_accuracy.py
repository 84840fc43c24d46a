"""Runs the same GGUF files in kogia and in llama.cpp or a fork of it, and compares their accuracy.

usage: compare_accuracy.py build/kogia PEER/llama-perplexity TEXT_FILE MODEL.gguf...

For each file it prints both perplexities, and each engine's KL divergence from kogia's `exact` run
of that file. Like llama-perplexity, it scores the second half of each window, on the peer's tokens.
It fails if the perplexities differ by more than 1%, or if kogia diverges more than the peer.
"""

import argparse
import json
import math
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from running import run_json

PEER_RANGE = 24  # the peer saves no logit further than this below a row's highest


@dataclass
class Window:
    ids: list[int]
    logits: Any  # the peer's, [scored tokens, vocabulary]


def run_peer(options: argparse.Namespace, model: Path, saved: Path) -> list[Window]:
    """Reads back the log-probabilities that the peer saves, as 16 bits and a scale for each row."""
    size = str(options.window)
    command = [options.peer.resolve(), "-m", model.resolve(), "-f", options.text.resolve()]
    command += ["-c", size, "-b", size]
    command += ["--chunks", str(options.windows), "-t", str(options.threads)]
    command += ["--kl-divergence-base", str(saved), *shlex.split(options.peer_flags)]
    # It writes a log into the folder that it runs in.
    done = subprocess.run(
        command, cwd=saved.parent, capture_output=True, text=True, errors="replace"
    )
    if done.returncode != 0 or not saved.exists():  # llama.cpp may exit before its last log line
        raise SystemExit(f"the peer failed on {model}:\n{done.stderr[-2000:]}")
    window, vocabulary, count = np.fromfile(saved, "<i4", 3, offset=8).tolist()
    ids = np.fromfile(saved, "<i4", count * window, offset=20).reshape(count, window)
    row = np.dtype(
        [("scale", "<f4"), ("least", "<f4"), ("steps", "<u2", vocabulary + vocabulary % 2)]
    )
    rows = np.fromfile(saved, row, offset=20 + ids.nbytes).reshape(count, -1)
    fields = gguf.GGUFReader(model).fields
    adds_bos = fields.get("tokenizer.ggml.add_bos_token")
    if adds_bos and adds_bos.contents():  # the peer then starts every window with it
        ids[:, 0] = fields["tokenizer.ggml.bos_token_id"].contents()
    return [
        Window(tokens.tolist(), part["steps"][:, :vocabulary] * part["scale"][:, None].astype("f8"))
        for tokens, part in zip(ids, rows, strict=True)
    ]


def run_kogia(options: argparse.Namespace, *arguments: str | Path) -> Any:
    return run_json(options.kogia, *arguments, "--threads", options.threads)


def log_softmax(logits: Any) -> Any:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def compare(options: argparse.Namespace, model: Path, folder: Path) -> dict[str, float]:
    """Means over the scored tokens."""
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(model).tensors}
    stored = tensors.get("output.weight", tensors["token_embd.weight"])
    head = gguf.dequantize(stored.data, stored.tensor_type).astype("f8")
    layers = str(len(run_json(options.kogia, "inspect", model)["layers"]))
    first = options.window // 2
    values: dict[str, list[float]] = {}
    for window in run_peer(options, model, folder / "logits"):
        (folder / "ids.json").write_text(json.dumps(window.ids))
        given = (model, "--tokens", folder / "ids.json")
        ours = run_kogia(options, "score", *given, "--against", model)
        # kogia prints no logits, but it prints what its head reads.
        states = run_kogia(options, "embed", *given, "--layer", layers, "--precision", "exact")
        logits = np.array(states["vectors"])[first:-1] @ head.T
        targets = (np.arange(len(logits)), window.ids[first + 1 :])
        if abs(log_softmax(logits)[targets] - ours["reference_logprobs"][first:]).max() > 1e-3:
            raise SystemExit(f"{model}: the gguf package's head gives other values than kogia's")
        # With the peer's floor on both sides, its way of saving does not count against it.
        exact = log_softmax(np.maximum(logits, logits.max(-1, keepdims=True) - PEER_RANGE))
        peer = log_softmax(window.logits)
        for name, more in {
            "kogia loss": np.negative(ours["logprobs"][first:]),
            "peer loss": -peer[targets],
            "kogia KL": ours["kl_divergences"][first:],
            "peer KL": (np.exp(exact) * (exact - peer)).sum(-1),
        }.items():
            values.setdefault(name, []).extend(more)
    return {name: float(np.mean(items)) for name, items in values.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kogia", type=Path)
    parser.add_argument("peer", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--window", type=int, default=512)
    parser.add_argument("--windows", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--peer-flags", default="")
    options = parser.parse_args()
    print("| File | Perplexity, kogia | Peer | Difference | KL from `exact`, kogia | Peer |")
    print("|---|---|---|---|---|---|")
    holds = True
    for model in options.models:
        with tempfile.TemporaryDirectory() as folder:
            means = compare(options, model, Path(folder))
        ours, theirs = math.exp(means["kogia loss"]), math.exp(means["peer loss"])
        print(
            f"| {model.stem} | {ours:.3f} | {theirs:.3f} | {theirs / ours - 1:+.2%} "
            f"| {means['kogia KL']:.2e} | {means['peer KL']:.2e} |",
            flush=True,
        )
        holds &= abs(theirs / ours - 1) <= 0.01 and means["kogia KL"] <= means["peer KL"]
    return 0 if holds else 1


if __name__ == "__main__":
    raise SystemExit(main())
