"""Runs the commands of the README and the tour, straight from their Markdown.

A `console` block is commands after "$ ", each with its output. Words and whole numbers must be the
same, and a decimal may be off by one in its last place. After <!-- numbers vary -->, as times do,
only the words count. Of an `sh` block, the lines that start with kogia or build/kogia must succeed.

Training is cut to one step, and the reader's own files and the hub's models have stand-ins.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"(<!-- numbers vary -->\n)?```(console|sh)\n(.*?)```", re.DOTALL)
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e-?\d+)?)")
# A server does not end, a GPU is seldom there, and scripts/test has built the targets.
NOT_RUN = re.compile(r" serve |--device cuda|^cmake ")

STAND_INS = {
    "story.txt": "tests/data/story.txt",
    "prompt.txt": "tests/data/story.txt",
    "my-text.txt": "docs/commands.md",
    "chats.jsonl": "tests/data/finetuning/sft.jsonl",
    "train.txt": "docs/commands.md",
    "valid.txt": "tests/data/story.txt",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "tests/data/chat",
    "deepseek-ai/DeepSeek-V4-Flash": "tests/data/chat",
    **{name: name for name in ("benchmarks", "models", "tests", "tools")},
}


def blocks(name):
    """Each as a list of (command, its output or None), and whether the numbers count."""
    text = (ROOT / name).read_text()
    for block in BLOCK.finditer(text):
        varies, language, body = block.groups()
        body = body.replace("\\\n", "")
        if language == "console":
            steps = [tuple(step.split("\n", 1)) for step in re.split(r"(?m)^\$ ", body)[1:]]
        else:
            steps = [(line, None) for line in re.findall(r"(?m)^(?:build/)?kogia .*", body)]
        if steps := [step for step in steps if not NOT_RUN.search(step[0])]:
            yield pytest.param(
                steps, not varies, id=f"{name}:{text.count(chr(10), 0, block.end())}"
            )


def shortened(command):
    command = re.sub(r" +(--steps \d+|--seeds \d+|#.*)", "", command)
    brief = "--steps 1 --set training.batch=1"
    command = command.replace("kogia train ", f"kogia train {brief} ")
    return command.replace("kogia compare ", f"kogia compare {brief} --seeds 1 ")


def agree(printed, written, with_numbers):
    def parts(text):
        return NUMBER.split(" ".join(text.split()))

    def near(ours, theirs):
        places = len(theirs.partition(".")[2])
        return abs(float(ours) - float(theirs)) <= (1.5 * 10**-places if places else 0)

    ours, theirs = parts(printed), parts(written)
    return ours[::2] == theirs[::2] and (
        not with_numbers or all(map(near, ours[1::2], theirs[1::2]))
    )


@pytest.fixture
def folder(program, tmp_path):
    for name, target in STAND_INS.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(ROOT / target)
    (tmp_path / "build").symlink_to(program.parent)
    convert = [program, "convert", "models/stories", "my-model.gguf"]
    subprocess.run(convert, cwd=tmp_path, check=True, capture_output=True)
    return tmp_path


@pytest.mark.parametrize(("steps", "with_numbers"), [*blocks("README.md"), *blocks("docs/tour.md")])
def test_commands(folder, steps, with_numbers):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "XDG_CACHE_HOME": str(folder / ".cache")}
    environment["PATH"] = f"{folder / 'build'}:{environment['PATH']}"
    for command, written in steps:
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", shortened(command)],
            cwd=folder,
            env=environment,
            input="",
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        assert written is None or agree(done.stdout, written, with_numbers), done.stdout


def test_the_comparison_can_fail():
    assert agree("a  0.63 7", "a 0.62 7", True)
    assert not agree("a 0.64 7", "a 0.62 7", True)
    assert not agree("a 0.62 8", "a 0.62 7", True)
    assert agree("a 0.9 8", "a 0.62 7", False)
    assert not agree("b 0.62 7", "a 0.62 7", False)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    links = [
        (page, page.parent / (path or page.name), anchor)
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert links
    assert [
        (page.name, target.name, anchor)
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ] == []
