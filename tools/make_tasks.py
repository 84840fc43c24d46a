"""Writes the data of the fine-tuning experiments in docs/experiments.md: make_tasks.py FOLDER"""

import json
import random
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

PAIRS = (
    "hot cold, big small, fast slow, up down, wet dry, old young, happy sad, light dark, "
    "hard soft, full empty, rich poor, early late, open closed, loud quiet, strong weak, "
    "high low, near far, clean dirty, thick thin, long short"
)
COLOURS = "grass green, snow white, coal black, blood red, butter yellow, chocolate brown"
SOUNDS = "dog barks, cat meows, cow moos, duck quacks, lion roars, snake hisses, bee buzzes"


def pairs_in(text: str) -> list[list[str]]:
    return [pair.split() for pair in text.split(", ")]


def questions() -> list[tuple[str, str]]:
    """None is about places."""
    found = [(f"What is {a} plus {b}?", str(a + b)) for a in range(1, 8) for b in range(1, 8)]
    for one, other in pairs_in(PAIRS):
        found += [
            (f"What is the opposite of {one}?", other),
            (f"Give the antonym of {other}.", one),
        ]
    for thing, colour in pairs_in(COLOURS):
        found += [(f"What colour is {thing}?", colour), (f"Name the colour of {thing}.", colour)]
    for animal, sound in pairs_in(SOUNDS):
        found += [(f"Which animal {sound}?", animal), (f"Name an animal that {sound}.", animal)]
    return found


def largest(numbers: list[int]) -> dict[str, str]:
    listed = ", ".join(map(str, numbers))
    answer = str(max(numbers))
    return {"prompt": f"Numbers: {listed}. The biggest number is", "answer": answer}


def write(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    replies = ({"prompt": q, "completion": json.dumps({"answer": a})} for q, a in questions())
    write(folder / "format.jsonl", replies)

    draw = random.Random(0)
    rows = [largest(draw.sample(range(10, 100), 5)) for _ in range(2540)]
    write(
        folder / "largest-train.jsonl", (r | {"completion": f" {r['answer']}"} for r in rows[:2000])
    )
    write(folder / "largest-valid.jsonl", rows[2000:2040])
    write(folder / "largest-test.jsonl", rows[2040:])


if __name__ == "__main__":
    main()
