"""Records what transformers works out inside some of tests/data/models, in tests/data/inspection.

Usage: python tools/make_inspection_goldens.py

Each file has `ids`, some `positions`, and `cells` [layer][position], each with:
  sources   for tokens, and then for compressed blocks: the `rows` attended to, and `weights`
            [head][row]
  index     the indexer's score for every row that it may choose
  experts   those chosen, in rising order, and their `expert_weights`
  mixings   mHC's `pre`, `post` and `matrix`, around attention and the feed-forward network
  lens      the `ids` and `logprobs` of the 3 likeliest tokens if the head reads this layer's result
"""

import json
from typing import Any
from unittest.mock import patch

import make_goldens
import torch
from torch import Tensor
from transformers.models.deepseek_v32 import modeling_deepseek_v32

OUTPUT = make_goldens.OUTPUT.parent / "inspection"
CASES = ("mha", "gqa", "mqa", "qwen2", "v2", "v3", "v32", "v4")
POSITIONS = (1, 70)  # before any block is whole; past every window, top-k and span of 64
TOKENS = 72


def listed(values: Tensor) -> Any:
    return values.double().round(decimals=5).tolist()


def mixing(module: Any, streams: Tensor, post: Tensor, matrix: Tensor) -> dict[str, Any]:
    """The module does not hand out `pre`, so that is made here from its parameters."""
    n = module.hc_mult
    logits = module.fn[:n] @ module.input_norm(streams.flatten())
    pre = torch.sigmoid(logits * module.scale[0] + module.base[:n]) + module.hc_eps
    return {"pre": listed(pre), "post": listed(post), "matrix": listed(matrix.flatten())}


def lens(model: Any, state: Tensor, position: int) -> dict[str, Any]:
    if hasattr(model.model, "hc_head"):
        state = model.model.hc_head(state)
    logprobs, ids = model.lm_head(model.model.norm(state))[0, position].log_softmax(-1).topk(3)
    return {"ids": ids.tolist(), "logprobs": listed(logprobs)}


def cell(model: Any, layer: Any, calls: dict[Any, Any], position: int) -> dict[str, Any]:
    result: dict[str, Any] = {"sources": [], "mixings": []}
    result["lens"] = lens(model, calls[layer][1], position)
    weights = calls[layer.self_attn][1][1][0, :, position]
    for part in weights.split(TOKENS, -1):
        rows = part.sum(0).nonzero()[:, 0]
        result["sources"].append({"rows": rows.tolist(), "weights": listed(part[:, rows])})
    for module in layer.self_attn.modules():
        if (module, "scores") in calls:
            visible = (position + 1) // getattr(module, "compress_rate", 1)
            result["index"] = listed(calls[module, "scores"][0, position, :visible])
    if hasattr(layer.mlp, "gate"):
        _, expert_weights, experts = calls[layer.mlp.gate][1]
        rising, order = experts[position].sort()
        result["experts"] = rising.tolist()
        result["expert_weights"] = listed(expert_weights[position, order])
    for name in ("attn_hc", "ffn_hc"):
        if module := getattr(layer, name, None):
            (streams,), (post, matrix, _) = calls[module]
            at = (0, position)
            result["mixings"].append(mixing(module, streams[at], post[at], matrix[at]))
    return result


def make(name: str) -> None:
    folder = make_goldens.OUTPUT / name
    model = make_goldens.load(folder)
    ids = json.loads((folder / "golden.json").read_text())["ids"][:TOKENS]
    calls: dict[Any, Any] = {}
    scores: list[Tensor] = []

    def keep(module: Any, inputs: Any, output: Any) -> None:
        calls[module] = (inputs, output)
        if type(module).__name__.endswith("Indexer"):
            scorer = getattr(module, "scorer", None)
            calls[module, "scores"] = calls[scorer][1] if scorer else scores[-1]

    select = modeling_deepseek_v32.select_indexer_tokens

    def keep_scores(values: Tensor, *others: Any, **options: Any) -> Any:
        scores.append(values.clone())
        return select(values, *others, **options)

    for module in model.modules():
        module.register_forward_hook(keep)
    with patch.object(modeling_deepseek_v32, "select_indexer_tokens", keep_scores):
        model(torch.tensor([ids]), use_cache=False)
    cells = [[cell(model, layer, calls, at) for at in POSITIONS] for layer in model.model.layers]
    golden = {"ids": ids, "positions": POSITIONS, "cells": cells}
    (OUTPUT / f"{name}.json").write_text(json.dumps(golden, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    OUTPUT.mkdir(exist_ok=True)
    for case in CASES:
        make(case)
