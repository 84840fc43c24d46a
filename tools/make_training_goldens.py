"""Makes tests/data/training: PyTorch's gradients and optimizer steps for the built-in recipes.

usage: make_training_goldens.py build/kogia [RECIPE...]
       make_training_goldens.py build/kogia [RECIPE...] --check-trained TEXT_FILE
       make_training_goldens.py build/kogia --autocast

kogia only turns each shrunken recipe into a config.json and optimizer settings. The weights are
random, and transformers and this file do all the arithmetic. Each golden.json holds:
  batches    for each step, excerpts of random tokens, redrawn where a choice was nearly tied
  losses     before each step
  norms      of each step's gradient, before clipping
  gradients  on the first batch, by tensor
  changes    of the weights over all the steps, by tensor
A tensor is a list: the error allowed, then its sums under several patterns of signs. The root mean
square of the sums estimates a tensor's norm, and that of their differences an error's norm.

--autocast writes only autocast.json. For each golden's first weights and its first few batches,
that holds the relative error of the whole gradient under autocast to BF16.

--check-trained writes nothing. It trains each recipe for a few steps at its full size, and checks
that transformers loads the result and gives kogia's log-probabilities.
"""

import argparse
import copy
import json
import math
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy
import torch
import transformers
from make_goldens import NEAR_TIE, find_near_ties, load, logprobs_of, nudged, random_like
from running import run_json
from torch import Tensor

ROOT = Path(__file__).resolve().parent.parent
OUTPUT = ROOT / "tests" / "data" / "training"
STEPS = 10
EXCERPT_LENGTHS = (46, 33, 19)  # so that some compressed blocks are unfinished
VOCABULARY = 53
SIGN_PATTERNS = 6
AUTOCAST_BATCHES = 5
RELATIVE_TOLERANCE = 1e-4
NOISE_FACTOR = 8
NEWTON_SCHULZ = 8 * [(3.4445, -4.7750, 2.0315)] + 2 * [(2.0, -1.5, 0.5)]
TABLES = ("embed_tokens.weight", "lm_head.weight", "position_bias")  # which Muon leaves to AdamW

# Epsilon and the clamp are set where they change the result.
SHRUNKEN = """
model.vocabulary=260 model.width=28 model.layers=2 attention.heads=4 attention.head_width=10
feed_forward.width=36 training.batch=1 training.sequence_length=48 optimizer.epsilon=1e-4
optimizer.learning_rate=0.003
"""
LATENT = (
    " attention.rope_width=4 attention.value_width=7 attention.query_rank=14"
    " attention.latent_rank=18"
)
EXPERTS = " feed_forward.experts=5 feed_forward.expert_width=12 training.bias_step=0.01"
INDEXER = " indexer.head_width=8 indexer.top_k=12"
RECIPES = {
    "mha": "",
    "mqa": " optimizer.kind=sgd optimizer.learning_rate=0.03",
    "gqa": " attention.kv_heads=2",
    "mla": LATENT,
    "v3": LATENT + EXPERTS + " model.layers=3",
    "v32": LATENT + EXPERTS + INDEXER,
    "v4": EXPERTS
    + " model.layers=4 attention.rope_width=4 attention.query_rank=14 attention.output_rank=9"
    + " attention.window=7 attention.hca_ratio=10 indexer.head_width=8 indexer.top_k=3"
    + " feed_forward.limit=2",
}

Settings = dict[str, Any]
Batch = list[Tensor]


def train(kogia: Path, recipe: str, text: Path, out: Path, overrides: list[str]) -> None:
    sets = [word for override in overrides for word in ("--set", override)]
    run_json(kogia, "train", recipe, "--data", str(text), "--out", str(out), "--steps", "10", *sets)


def shrink(kogia: Path, recipe: str) -> tuple[Settings, Settings]:
    """The model's config and the optimizer's settings."""
    with tempfile.TemporaryDirectory() as name:
        run = Path(name) / "run"
        small = Path(name) / "small.toml"
        small.write_text("\n".join([f"base = '{recipe}'", *SHRUNKEN.split()]))
        train(kogia, str(small), ROOT / "docs" / "models.md", run, RECIPES[recipe].split())
        config = json.loads((run / "config.json").read_text())
        lines = (line.partition(" = ") for line in (run / "recipe.toml").read_text().splitlines())
        settings = {
            key.partition(".")[2]: json.loads(value)
            for key, _, value in lines
            if key.startswith(("optimizer.", "training.bias_step"))
        }
    for scheduled in ("warm_up", "decay", "final_rate"):
        del settings[scheduled]
    return config | {"vocab_size": VOCABULARY}, settings


def write_random_model(config: Settings, folder: Path) -> None:
    parsed = transformers.AutoConfig.for_model(**copy.deepcopy(config))
    model = transformers.AutoModelForCausalLM.from_config(parsed)
    for name, tensor in model.state_dict().items():
        tensor.copy_(random_like(name, tensor, parsed))
    model.to(torch.bfloat16).save_pretrained(folder, save_original_format=False)
    (folder / "generation_config.json").unlink()
    (folder / "config.json").write_text(json.dumps(config, indent=1) + "\n")


def matrices(name: str, tensor: Tensor) -> Iterator[tuple[str, Tensor]]:
    """The tensor, or views of each expert's matrices where transformers stacks them."""
    prefix, stacked, parts = name.partition(".experts.")
    if not stacked:
        yield name, tensor
        return
    roles = parts.removesuffix("_proj").split("_")
    for expert, joined in enumerate(tensor):
        for role, matrix in zip(roles, joined.chunk(len(roles)), strict=True):
            yield f"{prefix}.experts.{expert}.{role}_proj.weight", matrix


def orthogonalised(x: Tensor) -> Tensor:
    x = x / x.norm().clamp_min(1e-30)
    for alpha, beta, gamma in NEWTON_SCHULZ:
        gram = x @ x.T
        x = alpha * x + (beta * gram + gamma * gram @ gram) @ x
    return x


class Optimizer:
    """Decay is decoupled. With Muon it takes every weight, as in V4, and otherwise matrices."""

    def __init__(self, weights: dict[str, Tensor], settings: Settings) -> None:
        self.settings = settings
        muon = settings["kind"] == "muon"
        self.decaying = {
            name: weight for name, weight in weights.items() if muon or weight.dim() > 1
        }
        self.momenta = {
            name: torch.zeros_like(weight, dtype=torch.float64)
            for name, weight in weights.items()
            if muon and weight.dim() > 1 and not name.endswith(TABLES)
        }
        others = [weight for name, weight in weights.items() if name not in self.momenta]
        rate, betas = settings["learning_rate"], (settings["beta1"], settings["beta2"])
        self.library = (
            torch.optim.SGD(others, rate, settings["momentum"])
            if settings["kind"] == "sgd"
            else torch.optim.AdamW(others, rate, betas, settings["epsilon"], weight_decay=0)
        )

    def step(self) -> None:
        rate, momentum = self.settings["learning_rate"], self.settings["momentum"]
        for weight in self.decaying.values():
            weight.mul_(1 - rate * self.settings["weight_decay"])
        self.library.step()
        for name, moment in self.momenta.items():
            weight = self.decaying[name]
            moment.mul_(momentum).add_(weight.grad)
            directions = dict(matrices(name, momentum * moment + weight.grad))
            for part, matrix in matrices(name, weight):
                size = rate * 0.18 * math.sqrt(max(matrix.shape))
                matrix.sub_(size * orthogonalised(directions[part].float()))


def touches_clamp(model: Any, ids: Tensor) -> bool:
    """Whether SwiGLU's clamp, where the gradient jumps, nearly meets a value."""
    near = []
    clamp = Tensor.clamp

    def watched_clamp(values: Tensor, **limits: float) -> Tensor:
        if "max" in limits:
            near.append(bool(((values.abs() - limits["max"]).abs() < NEAR_TIE).any()))
        return clamp(values, **limits)

    with patch.object(Tensor, "clamp", watched_clamp):
        logprobs_of(model, ids)
    return any(near)


def draw_excerpt(model: Any, length: int) -> Tensor:
    for _ in range(200):
        ids = torch.randint(VOCABULARY, (length + 1,))
        if len(find_near_ties(model, ids)) == 0 and not touches_clamp(model, ids):
            return ids
    raise SystemExit("ties remain; give the indexer more heads")


@contextmanager
def counting_experts(model: Any) -> Iterator[dict[str, Tensor]]:
    """The tokens that each expert gets, by the name of its router's bias."""
    loads: dict[str, Tensor] = {}
    hooks = []
    for name, bias in model.named_buffers():
        if name.endswith("e_score_correction_bias"):
            loads[name] = torch.zeros(len(bias), dtype=torch.long)

            def count(_module: Any, inputs: Any, tokens: Tensor = loads[name]) -> None:
                tokens += inputs[1].flatten().bincount(minlength=len(tokens))

            experts = model.get_submodule(name.rpartition(".gate.")[0] + ".experts")
            hooks.append(experts.register_forward_pre_hook(count))
    yield loads
    for hook in hooks:
        hook.remove()


def add_gradients(model: Any, batch: Batch, autocast: bool = False) -> float:
    with torch.enable_grad():
        with torch.autocast("cpu", torch.bfloat16, autocast):
            logits = torch.cat([model(ids[None, :-1], use_cache=False).logits[0] for ids in batch])
            loss = torch.nn.functional.cross_entropy(logits, torch.cat([ids[1:] for ids in batch]))
        loss.backward()
    return float(loss)


def snapshot(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        part: matrix.double()
        for name, tensor in tensors.items()
        for part, matrix in matrices(name, tensor)
    }


@dataclass
class Run:
    losses: list[float] = field(default_factory=list)
    norms: list[float] = field(default_factory=list)
    gradients: dict[str, Tensor] = field(default_factory=dict)
    changes: dict[str, Tensor] = field(default_factory=dict)


def replay(model: Any, settings: Settings, batches: list[Batch]) -> Run:
    """Trains `model`, and draws the batches that are missing."""
    # The indexer learns only from a loss that transformers lacks.
    weights = {name: weight for name, weight in model.named_parameters() if "indexer" not in name}
    biases = {name: bias for name, bias in model.named_buffers() if "e_score" in name}
    optimizer = Optimizer(weights, settings)
    start = snapshot(weights | biases)
    run = Run()
    for step in range(STEPS):
        if step == len(batches):
            batches.append([draw_excerpt(model, length) for length in EXCERPT_LENGTHS])
        model.zero_grad()
        with counting_experts(model) as loads:
            run.losses.append(add_gradients(model, batches[step]))
        if step == 0:
            run.gradients = snapshot({name: weight.grad for name, weight in weights.items()})
        run.norms.append(float(torch.nn.utils.clip_grad_norm_(weights.values(), settings["clip"])))
        optimizer.step()
        for name, tokens in loads.items():
            biases[name] += settings["bias_step"] * (tokens.sum() - len(tokens) * tokens).sign()
    run.changes = {name: end - start[name] for name, end in snapshot(weights | biases).items()}
    return run


def signed_sums(tensor: Tensor) -> list[float]:
    """Pattern k gives value i the sign of bit k of SplitMix64's (i + 1)th number."""
    bits = numpy.arange(1, tensor.numel() + 1, dtype=numpy.uint64) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    bits ^= bits >> 31
    values = tensor.flatten().numpy()
    return [
        float(numpy.where((bits >> k) & 1, -values, values).sum()) for k in range(SIGN_PATTERNS)
    ]


def summarise(what: str, tensors: dict[str, Tensor], others: dict[str, Tensor]) -> Settings:
    """`others` come from weights one rounding away, so they show float32's own noise."""
    summaries = {}
    shares = {}
    for name, tensor in tensors.items():
        norm, noise = float(tensor.norm()), float((others[name] - tensor).norm())
        tolerance = RELATIVE_TOLERANCE * norm + NOISE_FACTOR * noise
        summaries[name] = [float(f"{value:.7g}") for value in (tolerance, *signed_sums(tensor))]
        shares[name] = tolerance / norm if norm else 0.0
    loosest = sorted(shares, key=shares.__getitem__)[-3:]
    print(f"  loosest {what}:", ", ".join(f"{name} {shares[name]:.1e}" for name in loosest))
    return summaries


def make(kogia: Path, recipe: str) -> None:
    config, settings = shrink(kogia, recipe)
    print(f"{recipe}: {config['model_type']}, {settings['kind']}")
    torch.manual_seed(zlib.crc32(recipe.encode()))
    folder = OUTPUT / recipe
    shutil.rmtree(folder, ignore_errors=True)
    write_random_model(config, folder)
    model = load(folder)
    other_model = nudged(model)
    batches: list[Batch] = []
    run = replay(model, settings, batches)
    other = replay(other_model, settings, batches)
    golden = {
        "versions": {"torch": torch.__version__, "transformers": transformers.__version__},
        "optimizer": settings,
        "batches": [[ids.tolist() for ids in batch] for batch in batches],
        "losses": [round(loss, 6) for loss in run.losses],
        "norms": [round(norm, 6) for norm in run.norms],
        "gradients": summarise("gradients", run.gradients, other.gradients),
        "changes": summarise("changes", run.changes, other.changes),
    }
    (folder / "golden.json").write_text(json.dumps(golden, separators=(",", ":")) + "\n")


def autocast_errors(recipe: str) -> list[float]:
    model = load(OUTPUT / recipe)

    def gradient(batch: Batch, autocast: bool) -> Tensor:
        model.zero_grad()
        add_gradients(model, batch, autocast)
        return torch.cat([w.grad.flatten() for w in model.parameters() if w.grad is not None])

    errors = []
    for texts in json.loads((OUTPUT / recipe / "golden.json").read_text())["batches"][
        :AUTOCAST_BATCHES
    ]:
        batch = [torch.tensor(ids) for ids in texts]
        exact = gradient(batch, False)
        errors.append(round(float((gradient(batch, True) - exact).norm() / exact.norm()), 6))
    return errors


def check_trained(kogia: Path, recipe: str, text: Path) -> bool:
    with tempfile.TemporaryDirectory() as name:
        run = Path(name) / "run"
        train(kogia, recipe, text, run, ["training.batch=2"])
        model, report = transformers.AutoModelForCausalLM.from_pretrained(
            run, dtype=torch.float32, output_loading_info=True
        )
        with text.open(encoding="utf-8") as file:
            sample = file.read(1500)
        ids = transformers.AutoTokenizer.from_pretrained(run)(sample).input_ids
        scored = run_json(kogia, "score", str(run), "--precision", "exact", text=sample)
        expected = logprobs_of(model, torch.tensor(ids))
    error = float((torch.tensor(scored["logprobs"]) - expected).abs().max())
    print(
        f"{recipe}: {type(model).__name__}, largest difference {error:.1e} over {len(ids)} tokens, "
        f"{len(report['missing_keys'])} tensors missing, {len(report['unexpected_keys'])} unused"
    )
    return error <= 1e-3 and not report["missing_keys"]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kogia", type=Path)
    parser.add_argument("recipes", nargs="*", metavar="RECIPE", help=f"any of {', '.join(RECIPES)}")
    parser.add_argument("--check-trained", type=Path, metavar="TEXT_FILE")
    parser.add_argument("--autocast", action="store_true")
    options = parser.parse_args()
    recipes = options.recipes or list(RECIPES)
    if unknown := set(recipes) - set(RECIPES):
        parser.error(f"unknown recipes: {', '.join(sorted(unknown))}")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.utils.logging.disable_progress_bar()
    if options.check_trained:
        agreed = [check_trained(options.kogia, name, options.check_trained) for name in recipes]
        return 0 if all(agreed) else 1
    if options.autocast:
        lines = [f'"{name}": {autocast_errors(name)}' for name in RECIPES]
        (OUTPUT / "autocast.json").write_text("{\n " + ",\n ".join(lines) + "\n}\n")
        return 0
    for recipe in recipes:
        make(options.kogia, recipe)
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
