"""Records tests/data/finetuning with PEFT, transformers and PyTorch: make_finetuning_goldens.py

For each of three tiny models it holds an adapter that PEFT made, with its logprobs, and what each
objective makes of it: the adapter after ten AdamW steps of SFT and of DPO, and the gradients of
GRPO and of distillation on fixed answers. The losses are written as their papers have them.
"""

import json
import shutil
import string
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

DATA = Path(__file__).parent.parent / "tests/data"
OUT = DATA / "finetuning"
TEMPLATE = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' }}"
    "{% if m.role == 'assistant' %}{% generation %}{{ m.content + '<|im_end|>\\n' }}"
    "{% endgeneration %}{% else %}{{ m.content + '<|im_end|>\\n' }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
TARGETS = {
    "gqa": r".*\.(q|k|v|o|gate|up|down)_proj",
    "v3": r".*self_attn\.\w+_proj\w*",
    "v4": r".*(self_attn\.(compressor\.)?(q_a|q_b|kv|o_b|gate)_proj|shared_experts\.\w+_proj)",
}
CHATS = [["Hi", "Hello!"], ["2+2?", "4", "And 3+3?", "It is 6."], ["Name a cat.", "Tom"]]
PAIRS = [["Hi", "Hello!", "Go away."], ["2+2?", "4", "Five, or so"]]
RATE = 0.01

Sample = tuple[list[int], list[int]]  # ids, and which of them are a reply


def make_tokenizer() -> Any:
    letters = [*string.ascii_letters, *string.digits, *"!?.,+", "Ġ", "Ċ"]
    inner = Tokenizer(models.BPE({letter: i for i, letter in enumerate(letters)}, []))
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = decoders.ByteLevel()
    inner.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    return PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token="<|im_end|>", chat_template=TEMPLATE
    )


def messages_of(texts: list[str]) -> list[dict[str, str]]:
    return [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(texts)]


def sample_of(tokenizer: Any, texts: list[str]) -> Sample:
    found = tokenizer.apply_chat_template(
        messages_of(texts), return_dict=True, return_assistant_tokens_mask=True
    )
    return found["input_ids"], found["assistant_masks"]


def load(name: str) -> Any:
    return AutoModelForCausalLM.from_pretrained(
        DATA / "models" / name, dtype=torch.float32, experts_implementation="eager"
    ).eval()


def distributions(model: Any, sample: Sample, temperature: float = 1) -> torch.Tensor:
    """Log-probabilities before each token of the reply."""
    logits = model(torch.tensor([sample[0]]), use_cache=False).logits[0, :-1] / temperature
    return logits.log_softmax(-1)[torch.tensor(sample[1][1:]).bool()]


def logprobs(model: Any, sample: Sample, temperature: float = 1) -> torch.Tensor:
    targets = torch.tensor(sample[0])[torch.tensor(sample[1]).bool()]
    return distributions(model, sample, temperature).gather(1, targets[:, None])[:, 0]


def make_adapter(name: str, folder: Path, ids: list[int], **settings: Any) -> list[float]:
    torch.manual_seed(0)
    model = get_peft_model(load(name), LoraConfig(r=2, lora_alpha=3, **settings))
    for key, weight in model.named_parameters():
        if "lora_B" in key:
            torch.nn.init.normal_(weight, std=0.2)
    model.peft_config["default"].base_model_name_or_path = name
    model.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink()
    return list(logprobs(model, (ids, [0] + [1] * (len(ids) - 1))).tolist())


def trainable(name: str) -> tuple[Any, dict[str, torch.Tensor]]:
    model = PeftModel.from_pretrained(load(name), OUT / name / "start", is_trainable=True).eval()
    return model, {k.replace(".default", ""): w for k, w in model.named_parameters() if "lora" in k}


def ten_steps(name: str, method: str, loss_of: Callable[[Any], torch.Tensor]) -> list[float]:
    model, weights = trainable(name)
    optimizer = torch.optim.AdamW(weights.values(), RATE, weight_decay=0, eps=1e-4)
    losses = []
    for _ in range(10):
        loss = loss_of(model)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    save_file(weights, OUT / name / f"{method}.safetensors")
    return losses


def gradients(name: str, method: str, loss_of: Callable[[Any], torch.Tensor]) -> float:
    model, weights = trainable(name)
    loss = loss_of(model)
    loss.backward()
    found = {key: w.grad if w.grad is not None else 0 * w for key, w in weights.items()}
    save_file(found, OUT / name / f"{method}.safetensors")
    return float(loss.item())


def grpo_loss(model: Any, answers: list[dict[str, Any]], variant: str) -> torch.Tensor:
    """With β 0.3, ε 0.2, δ 0.25 and a temperature of 0.7."""
    rewards = torch.tensor([answer["reward"] for answer in answers])
    advantages = (rewards - rewards.mean()) / (rewards.std() + 1e-4 if variant == "r1" else 1)
    terms = []
    for answer, advantage in zip(answers, advantages, strict=True):
        own = logprobs(model, answer["sample"], 0.7)
        old, reference = torch.tensor(answer["old"]), torch.tensor(answer["reference"])
        ratio, u = (own - old).exp(), (reference - own).exp()
        k = u - u.log() - 1
        gain = torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
        if variant == "v32":
            k = ratio * k
            gain = gain * (advantage >= 0 or (old - own).mean() <= 0.25)
        terms.append((0.3 * k - gain).mean())
    return torch.stack(terms).mean()


def record(name: str, tokenizer: Any) -> dict[str, Any]:
    chats = [sample_of(tokenizer, texts) for texts in CHATS]
    pairs = [[sample_of(tokenizer, [p, a]) for a in answers] for p, *answers in PAIRS]
    ids = chats[1][0]
    found: dict[str, Any] = {
        "ids": ids,
        "start": make_adapter(name, OUT / name / "start", ids, target_modules=TARGETS[name]),
    }
    if name == "v3":
        found["experts"] = make_adapter(
            name,
            OUT / name / "experts",
            ids,
            target_modules=["lm_head", "o_proj"],
            target_parameters=["mlp.experts.gate_up_proj", "mlp.experts.down_proj"],
            use_rslora=True,
            rank_pattern={r"layers\.\d+\.self_attn\.o_proj": 3},
            alpha_pattern={"lm_head": 5},
        )
    start, base = trainable(name)[0].requires_grad_(False), load(name).requires_grad_(False)

    def dpo_loss(model: Any) -> torch.Tensor:
        gains = [[(logprobs(model, s) - logprobs(start, s)).sum() for s in pair] for pair in pairs]
        margins = torch.stack([chosen - rejected for chosen, rejected in gains])
        return -torch.nn.functional.logsigmoid(0.1 * margins).mean()

    def distillation_loss(model: Any) -> torch.Tensor:
        own = torch.cat([distributions(model, sample) for sample in chats])
        taught = torch.cat([distributions(base, sample) for sample in chats])
        return (own.exp() * (own - taught)).sum(-1).mean()

    found["sft"] = ten_steps(
        name, "sft", lambda m: -torch.cat([logprobs(m, s) for s in chats]).mean()
    )
    found["dpo"] = ten_steps(name, "dpo", dpo_loss)
    found["distill"] = gradients(name, "distill", distillation_loss)

    # The last has drifted far enough to be masked, and some tokens of each are clipped.
    answers = found["answers"] = []
    for sample, reward, drift in zip(chats, (2.0, 0.5, 0.0), (0, 0, 0.6), strict=True):
        own = logprobs(start, sample, 0.7)
        old = own + drift + 0.25 * torch.linspace(-1.5, 1.5, len(own))
        reference = own + 0.3 * torch.randn(len(own))
        answers.append(
            {
                "sample": sample,
                "reward": reward,
                "old": old.tolist(),
                "reference": reference.tolist(),
            }
        )
    found["r1"] = gradients(name, "r1", lambda model: grpo_loss(model, answers, "r1"))
    found["v32"] = gradients(name, "v32", lambda model: grpo_loss(model, answers, "v32"))
    return found


def main() -> None:
    shutil.rmtree(OUT, ignore_errors=True)
    tokenizer = make_tokenizer()
    tokenizer.save_pretrained(OUT / "tokenizer")
    rows: dict[str, list[Any]] = {
        "sft": [{"messages": messages_of(texts)} for texts in CHATS],
        "dpo": [dict(zip(("prompt", "chosen", "rejected"), p, strict=True)) for p in PAIRS],
    }
    for method, own in rows.items():
        (OUT / f"{method}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in own))
    for name in TARGETS:
        found = record(name, tokenizer)
        (OUT / name / "golden.json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    main()
