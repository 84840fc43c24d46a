"""Overfits a tiny V4 model on a few dialogues, so that tests get real thinking and tool calls.

usage: make_chat_model.py build/kogia tests/data/chat

Needs `tokenizers`. Each dialogue comes after random system texts and tools, so the model learns to
answer the last message whatever stands before it.
"""

import argparse
import json
import random
import shutil
import string
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

BEGIN, END = "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"
USER, ASSISTANT, DSML = "<｜User｜>", "<｜Assistant｜>", "｜DSML｜"
MARKERS = [BEGIN, END, USER, ASSISTANT, DSML, "<think>", "</think>"]

PARAGRAPHS = {
    "tools_template": "Calls go in a <{dsml_token}tool_calls> block. The tools:\n{tool_schemas}",
    "response_format_template": "The answer has this shape: {schema}",
    "reasoning_effort_prompts": {"low": "", "high": "Think hard. ", "max": "Think hardest. "},
}

RECIPE = """
base = "v4"

[model]
width = 64
layers = 2
context = 65536
streams = 2
sinkhorn_rounds = 4
drafters = 0

[attention]
kind = ["window", "csa"]
query_rank = 32
window = 48
output_rank = 32

[indexer]
heads = 4
head_width = 16
top_k = 8
dense = 0.2
warm_up = 0.05

[feed_forward]
experts = 4
expert_width = 32

[training]
steps = 500
sequence_length = 384
batch = 8

[optimizer]
weight_decay = 0.01
final_rate = 0.02
"""

Call = tuple[str, dict[str, Any]]


@dataclass
class Turn:
    asked: str  # the user's words, or after a call its result; "" stands for any text
    thought: str
    answer: str = ""
    calls: list[Call] = field(default_factory=list)


def weather(city: str) -> Call:
    return "get_weather", {"city": city, "days": 2}


DONE = Turn("", "That worked.", "Done.")
DIALOGUES = [
    [Turn("Say hello.", "A greeting will do.", "Hello from the deep 🐋, où il fait frais.")],
    [Turn("Count to six.", "Numbers in order.", "one, two, three, four, five, six.")],
    [
        Turn("What is the weather in Paris?", "I need the forecast.", calls=[weather("Paris")]),
        Turn("sunny", "Now I know.", "It is sunny in Paris."),
    ],
    [Turn("Compare two towns.", "One call each.", "Checking.", [weather("Rome"), weather("Oslo")])],
    [Turn("Patch the file.", "A small edit.", calls=[("apply_patch", {"input": '+ "a"\n'})]), DONE],
    [Turn("Look it up.", "The manual has it.", calls=[("docs__search", {"query": "ink"})]), DONE],
    [Turn("Run the check.", "A shell job.", calls=[("exec_command", {"cmd": "echo ok"})]), DONE],
]


def noise(dice: random.Random, most_words: int) -> str:
    letters = string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits + '.,:{}"<>/\n'
    words = range(dice.randint(1, most_words))
    return " ".join("".join(dice.choices(letters, k=dice.randint(1, 7))) for _ in words)


def calls_text(calls: list[Call]) -> str:
    lines = []
    for name, arguments in calls:
        lines.append(f'<{DSML}invoke name="{name}">')
        for key, value in arguments.items():
            is_text = json.dumps(isinstance(value, str))
            lines.append(
                f'<{DSML}parameter name="{key}" string="{is_text}">{value}</{DSML}parameter>'
            )
        lines.append(f"</{DSML}invoke>")
    return "\n".join(["\n", f"<{DSML}tool_calls>", *lines, f"</{DSML}tool_calls>"]) if calls else ""


def transcript(dice: random.Random, noisy: bool) -> str:
    """The trainer adds the first marker and the last."""
    thinks = dice.random() < 0.5
    text = noise(dice, 12) if noisy and dice.random() < 0.8 else ""
    if dice.random() < 0.5:
        text += f'\n\nCalls go in a <{DSML}tool_calls> block. The tools:\n{{"name": "get_weather", '
        text += f'"parameters": {{"type": "object", "{noise(dice, 4) if noisy else ""}"]}}}}'
    for dialogue in dice.choices(DIALOGUES, k=dice.randint(1, 2)):
        for index, turn in enumerate(dialogue):
            asked = turn.asked or (noise(dice, 10) if noisy else "")
            if index > 0:
                asked = f"<tool_result>{asked}</tool_result>"
            elif noisy and dice.random() < 0.3:
                asked = f"{noise(dice, 8)}\n\n{asked}"
            opening = f"<think>{turn.thought}" if thinks else ""
            text += f"{USER}{asked}{ASSISTANT}{opening}</think>"
            text += turn.answer + calls_text(turn.calls) + END
    return text.removesuffix(END)


def write_tokenizer(folder: Path, texts: list[str], special: list[str]) -> None:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    for marker in [*MARKERS, "🐋"]:  # the whale stays four tokens of one byte each
        texts = [text.replace(marker, "\n") for text in texts]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=400, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.add_tokens([AddedToken(m, special=m in special, normalized=False) for m in MARKERS])
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    config = {"bos_token": BEGIN, "eos_token": END, "add_bos_token": True}
    write_json(folder / "tokenizer_config.json", config)


def write_json(file: Path, value: Any) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kogia", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    dice = random.Random(1)
    clean = [transcript(dice, noisy=False) for _ in range(200)]

    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        # Training leaves text that spells a special token as text, so END is not special yet.
        write_tokenizer(work, clean, [BEGIN])
        lines = (json.dumps({"text": transcript(dice, noisy=True)}) for _ in range(8000))
        (work / "data.jsonl").write_text("\n".join(lines))
        (work / "recipe.toml").write_text(RECIPE)
        flags = "--data data.jsonl --tokenizer tokenizer.json --dtype bf16 --out run"
        command = [options.kogia.resolve(), "train", "recipe.toml", *flags.split()]
        subprocess.run(command, cwd=work, check=True)

        write_json(options.out / "encoding" / "prompt_strings.json", PARAGRAPHS)
        for file in ("config.json", "model.safetensors"):
            shutil.copy(work / "run" / file, options.out)
    write_tokenizer(options.out, clean, [BEGIN, END])
    write_json(options.out / "generation_config.json", {"temperature": 0})


if __name__ == "__main__":
    main()
