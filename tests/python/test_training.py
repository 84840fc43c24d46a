import json
import os
import signal

import kogia
import numpy as np
import pytest

TINY = {
    "model.width": 32,
    "model.layers": 1,
    "model.vocabulary": 300,
    "training.batch": 2,
    "training.sequence_length": 32,
}


def documents():
    return (f"The whale dived {n} times, and came up with {n * n} squid." for n in range(300))


def train(out, data=None, **options):
    return kogia.train("gqa", data or documents(), out=out, steps=12, settings=TINY, **options)


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out, steps = tmp_path_factory.mktemp("run"), []
    return out, train(out, on_step=steps.append), steps


def test_an_iterable_trains_as_the_command_does(run, command, tmp_path):
    out, result, steps = run
    rows = tmp_path / "rows.jsonl"
    rows.write_text("".join(json.dumps({"text": text}) + "\n" for text in documents()))
    settings = [f"--set={key}={value}" for key, value in TINY.items()]
    command("train", "gqa", "--out", tmp_path / "run", "--steps", 12, *settings, "--data", rows)
    assert weights(out) == weights(tmp_path / "run")
    assert [step.step for step in steps] == list(range(1, 13))
    assert result.loss == steps[-1].loss < steps[0].loss
    assert [step.loss for step in kogia.read_metrics(out)] == pytest.approx([s.loss for s in steps])
    assert repr(result).startswith("TrainResult(step=12, ")
    assert (out / "report.html").exists()


def test_rows_with_columns_and_files_train_alike(run, tmp_path):
    rows = ({"body": text, "votes": np.arange(2)} for text in documents())
    train(tmp_path / "rows", rows, columns={"text": "body"})
    train(tmp_path / "files", list(run[0].glob("training-state/*.jsonl")))
    assert weights(tmp_path / "rows") == weights(tmp_path / "files") == weights(run[0])


@pytest.mark.parametrize(
    ("stop", "raised"),
    [
        (lambda: np.False_, None),
        (lambda: 1 / 0, ZeroDivisionError),
        (lambda: os.kill(os.getpid(), signal.SIGINT), KeyboardInterrupt),
    ],
)
def test_a_stopped_run_is_saved_and_resumes(run, tmp_path, stop, raised):
    def on_step(step):
        return stop() if step.step == 5 else None

    if raised:
        with pytest.raises(raised):
            train(tmp_path, on_step=on_step)
    else:
        assert train(tmp_path, on_step=on_step).step == 5
    later = []
    kogia.train(out=tmp_path, resume=True, on_step=later.append)
    assert later[0].step == 6
    assert weights(tmp_path) == weights(run[0])


def test_only_the_data_of_the_folders_run_is_kept(tmp_path):
    def spooled():
        return [path.read_text() for path in tmp_path.glob("training-state/rows-*")]

    train(tmp_path)
    first = spooled()
    with pytest.raises(kogia.Error, match="already holds a run"):
        train(tmp_path, map(str.upper, documents()))
    assert spooled() == first
    train(tmp_path, map(str.upper, documents()), overwrite=True)
    assert ["WHALE" in text for text in spooled()] == [True]


@pytest.mark.parametrize(
    ("data", "options", "kind", "message"),
    [
        (["fine", 7], {}, ValueError, "row 1 of the data"),
        ([{"text": object()}], {}, ValueError, "leave that column out"),
        (iter([]), {}, ValueError, "no rows"),
        ({"train": ["text"]}, {}, TypeError, "give the rows"),
        ([__file__], {}, TypeError, "give files as Paths"),
        (None, {"lora": 4}, TypeError, "unknown option 'lora'"),
        (None, {"device": "tpu"}, kogia.Error, "tpu"),
        (None, {"gpu_memory": 10**9}, kogia.Error, "gpu-memory"),
        (None, {"precision": "fast"}, kogia.Error, "precision fast"),
    ],
)
def test_bad_input_leaves_nothing(tmp_path, data, options, kind, message):
    with pytest.raises(kind, match=message):
        train(tmp_path / "run", data, **options)
    assert list(tmp_path.iterdir()) == []


def test_an_adapter_learns_to_chat(run, tmp_path):
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "squid"}]
    settings = {"optimizer.learning_rate": 0.03}
    kogia.finetune(run[0], [{"messages": turns}], out=tmp_path, lora=8, steps=60, settings=settings)
    reply = kogia.Model(run[0], adapter=tmp_path).chat("Hi", temperature=0, max_tokens=9)
    assert (reply.content, reply.finish) == ("squid", "end_of_text")


def test_grpo_asks_for_rewards(run, tmp_path):
    given, steps = [], []

    def reward(answers):
        assert all(answer.row["prompt"] in answer.prompt for answer in answers)
        given.append(np.array([len(answer.text) for answer in answers]))
        return given[-1]

    rows = [{"prompt": f"The whale dived {n}"} for n in range(4)]
    options = {"method": "grpo", "steps": 2, "settings": {"rollout.max_tokens": 6}}
    kogia.finetune(run[0], rows, out=tmp_path / "a", reward=reward, on_step=steps.append, **options)
    assert [step.reward for step in steps] == pytest.approx([one.mean() for one in given])
    with pytest.raises(kogia.Error, match="reward"):
        kogia.finetune(run[0], rows, out=tmp_path / "b", reward=lambda answers: [1], **options)
