"""Compares kogia's fine-tuning with PEFT's and TRL's, in alternating runs on the same cores.

usage: compare_finetuning.py build/kogia lora|grpo|adapter MODEL_FOLDER [--rounds N] [--steps N]

lora     Speed and peak memory of SFT with rank 16 on every linear layer.
grpo     Seconds a step with the same adapter: 4 prompts, 8 answers to each, of up to 64 tokens.
adapter  Trains an adapter here, loads it in PEFT, and fails unless the log-probabilities agree.

Each run is a process of its own, and gives its median step. The peer runs in each of its dtypes.
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from running import KEEP_MEMORY, run_json, run_process

RANK = 16
TEXT = "the cat sat on a red mat and then ran to see my old dog by its new house"
ROW_WORDS = 460  # about 500 tokens
BATCH = 2
PROMPTS, ANSWERS, ANSWER_TOKENS = 4, 8, 64
PEERS = {
    "lora": ("bfloat16", "bfloat16 checkpointed", "float32"),
    "grpo": ("bfloat16", "float32"),
}


def write_rows(path: Path, prompt_words: int, completion_words: int) -> None:
    draw = random.Random(0)

    def words(count: int) -> str:
        return " ".join(draw.choices(TEXT.split(), k=count))

    rows = (
        {
            "prompt": f"Write a long story with {words(prompt_words)}",
            "completion": words(completion_words),
        }
        for _ in range(8)  # too few to validate on
    )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def time_peft(model: Any, tokenizer: Any, rows: list[Any], steps: int) -> list[float]:
    import torch

    optimizer = torch.optim.AdamW([w for w in model.parameters() if w.requires_grad], fused=True)
    speeds = []
    for step in range(steps):
        start, tokens = time.perf_counter(), 0
        for row in (rows[(step * BATCH + i) % len(rows)] for i in range(BATCH)):
            turns = [("user", row["prompt"]), ("assistant", row["completion"])]
            messages = [{"role": role, "content": text} for role, text in turns]
            ids = tokenizer.apply_chat_template(messages, return_tensors="pt")["input_ids"]
            model(ids, labels=ids, use_cache=False).loss.backward()
            tokens += ids.numel()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        speeds.append(tokens / (time.perf_counter() - start))
    return speeds


def time_trl(model: Any, tokenizer: Any, rows: list[Any], steps: int) -> list[float]:
    from datasets import Dataset
    from transformers import TrainerCallback
    from trl import GRPOConfig, GRPOTrainer

    def reward(completions: list[Any], **_: object) -> list[float]:
        return [float(i % 2) for i in range(len(completions))]

    times = []
    clock = TrainerCallback()
    clock.on_train_begin = clock.on_step_end = lambda *_, **__: times.append(time.perf_counter())
    prompts = [{"prompt": [{"role": "user", "content": row["prompt"]}]} for row in rows]
    with tempfile.TemporaryDirectory() as out:
        config = GRPOConfig(
            out,
            max_steps=steps,
            per_device_train_batch_size=ANSWERS,
            gradient_accumulation_steps=PROMPTS,
            num_generations=ANSWERS,
            max_completion_length=ANSWER_TOKENS,
            gradient_checkpointing=False,
            use_cpu=True,
            bf16=False,
            save_strategy="no",
            report_to="none",
        )
        data = Dataset.from_list(prompts)
        GRPOTrainer(
            model, reward, config, data, processing_class=tokenizer, callbacks=[clock]
        ).train()
    return [after - before for before, after in zip(times, times[1:], strict=False)]


def run_peer(task: str, folder: str, data: str, peer: str, steps: str, threads: str) -> None:
    # Imported only here, since a child's peak memory starts at its parent's.
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.set_num_threads(int(threads))
    base = AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, peer.split()[0]))
    weights = base.get_memory_footprint()
    if peer.endswith("checkpointed"):
        base.gradient_checkpointing_enable()
    lora = LoraConfig(
        r=RANK, lora_alpha=2 * RANK, target_modules="all-linear", task_type="CAUSAL_LM"
    )
    rows = [json.loads(line) for line in Path(data).read_text().splitlines()]
    figures = (time_peft if task == "lora" else time_trl)(
        get_peft_model(base, lora).train(), AutoTokenizer.from_pretrained(folder), rows, int(steps)
    )
    print("\n" + json.dumps({"weights": weights, "figures": figures}))


def measure(options: argparse.Namespace, data: Path, peer: str) -> tuple[float, float]:
    """Tokens a second or seconds a step, and the peak bytes beyond the weights."""
    steps, threads = str(options.steps + 1), str(options.threads)
    if peer != "kogia":
        command = [sys.executable, __file__, "--child", options.task, str(options.model), str(data)]
        environment = {} if peer.endswith("checkpointed") else KEEP_MEMORY
        output, peak = run_process([*command, peer, steps, threads], environment)
        found = json.loads(output.splitlines()[-1])
        return statistics.median(found["figures"][1:]), peak - found["weights"]
    out = data.parent / "run"
    flags = f"--lora {RANK} --steps {steps} --threads {threads} --overwrite".split()
    if options.task == "lora":
        flags += ["--set", f"training.batch={BATCH}"]
    else:
        flags += ["--method", "grpo", "--reward-command", "awk '{ print NR % 2 }'"]
        flags += ["--set", f"training.batch={PROMPTS}", "--set", f"rollout.answers={ANSWERS}"]
        flags += ["--set", f"rollout.max_tokens={ANSWER_TOKENS}"]
    command = [options.kogia, "finetune", options.model, "--data", data, "--out", out, *flags]
    peak = run_process(list(map(str, command)), {})[1]
    lines = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    figures = [
        now["tokens_per_second"] if options.task == "lora" else now["seconds"] - before["seconds"]
        for before, now in zip(lines, lines[1:], strict=False)
    ]
    weights = sum(file.stat().st_size for file in options.model.glob("*.safetensors"))
    return statistics.median(figures), peak - weights


def compare_speed(options: argparse.Namespace, data: Path) -> None:
    write_rows(data, *((8, ROW_WORDS) if options.task == "lora" else (64, 1)))
    names = ["kogia", *(options.peer or PEERS[options.task])]
    rounds = [[measure(options, data, name) for name in names] for _ in range(options.rounds)]
    unit = "tokens/s" if options.task == "lora" else "s a step"
    for name, runs in zip(names, zip(*rounds, strict=True), strict=True):
        figure, memory = map(statistics.median, zip(*runs, strict=True))
        print(f"{name:22}{figure:8.1f} {unit} {memory / 1e6:7,.0f} MB beyond the weights")


def compare_adapter(options: argparse.Namespace, data: Path) -> None:
    import torch
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    write_rows(data, 2, 8)
    out = data.parent / "run"
    flags = ["--lora", 4, "--steps", options.steps, "--set", "optimizer.learning_rate=0.003"]
    run_json(options.kogia, "finetune", options.model, "--data", data, "--out", out, *flags)
    score = [options.kogia, "score", options.model, "-p", TEXT, "--precision", "exact"]
    before, after = run_json(*score), run_json(*score, "--adapter", out)
    base = AutoModelForCausalLM.from_pretrained(
        options.model, dtype=torch.float32, experts_implementation="eager"
    )
    ids = torch.tensor([after["ids"]])
    logits = PeftModel.from_pretrained(base, out).eval()(ids).logits[0, :-1]
    theirs = logits.log_softmax(-1).gather(1, ids[0, 1:, None])[:, 0]
    moved, gap = ((theirs - torch.tensor(own["logprobs"])).abs().max() for own in (before, after))
    print(f"the adapter moves a log-probability by {moved:.2g}; PEFT's differ by {gap:.2g}")
    if not gap < 1e-3 < moved:
        sys.exit("they disagree")


def main() -> None:
    if sys.argv[1:2] == ["--child"]:
        run_peer(*sys.argv[2:])
        return
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kogia", type=Path)
    parser.add_argument("task", choices=[*PEERS, "adapter"])
    parser.add_argument("model", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=2, help="timed in each run")
    parser.add_argument("--peer", action="append", choices=PEERS["lora"], help="only these")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare = compare_adapter if options.task == "adapter" else compare_speed
        compare(options, Path(folder) / "rows.jsonl")


if __name__ == "__main__":
    main()
