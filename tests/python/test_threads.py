"""The GIL, Ctrl-C, and one model on several threads."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import kogia
import pytest

ENDLESS = {"max_tokens": 1_000_000, "ignore_eos": True}  # minutes


@pytest.mark.parametrize(
    "work",
    [
        lambda model: model.generate("Once", **ENDLESS),
        lambda model: list(model.stream("Once", **ENDLESS)),
        lambda model: list(model.stream([5] * 1_000_000)),
        lambda model: model.generate_batch(["Once", "Tom"], **ENDLESS),
        lambda model: model.score([5] * 1_000_000),
    ],
    ids=["generate", "stream", "prefill", "batch", "score"],
)
def test_ctrl_c_stops_the_work_and_spares_the_model(stories, work):
    expected = stories.generate("Once", max_tokens=20).ids
    start = time.monotonic()
    # Another Python thread sends it, which it can only if the GIL is free.
    threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        work(stories)
    assert stories.generate("Once", max_tokens=20).ids == expected
    assert time.monotonic() - start < 10


def test_leaving_a_stream_frees_the_model(stories):
    start = time.monotonic()
    for _ in stories.stream("Once", **ENDLESS):
        break
    with stories.stream("Once", **ENDLESS) as stream:
        next(stream)
    with pytest.raises(ValueError, match="closed"):
        stream.result()
    assert stories.score("Once upon").size > 0
    assert time.monotonic() - start < 10


def test_an_open_stream_lets_the_process_end(python):
    script = f"""
import kogia
stream = kogia.Model("models/stories").stream("Once", **{ENDLESS})
print(next(stream))
"""
    assert python(script) == " upon\n"


@pytest.mark.parametrize(("method", "prompt"), [("generate", [5]), ("generate_batch", [[5]])])
def test_a_busy_daemon_thread_lets_the_process_end(python, method, prompt):
    script = f"""
import threading, time, kogia
model = kogia.Model("models/stories")
threading.Thread(target=model.{method}, args=[{prompt}], kwargs={ENDLESS}, daemon=True).start()
time.sleep(0.3)
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)  # so that the thread asks for the GIL while Python shuts down
slow = Slow()
print("done")
"""
    assert python(script) == "done\n"


def test_a_forked_process_is_told_to_load_its_own(python):
    script = """
import os, kogia
model = kogia.Model("models/stories")
if os.fork() == 0:
    try:
        model.score("Once")
    except kogia.Error as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    assert "fork" in python(script, PYTHONWARNINGS="ignore")


def test_threads_take_turns(stories):
    def work(seed):
        sequence = stories.sequence()
        logits = [sequence.fork().append([seed, token]).max() for token in range(5)]
        return logits, stories.generate("Once", max_tokens=10, temperature=1, seed=seed).ids

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(16))) == list(map(work, range(16)))


def test_progress_is_told_and_cannot_use_the_model(root, story):
    seen = []

    def progress(task, done, total):
        seen.append((done, total))
        if model:
            model.score("Once upon")

    model = None
    loaded = kogia.Model(root / "models/stories", progress=progress)
    scores = loaded.score(story)
    assert seen[-1][0] == seen[-1][1] >= len(scores)
    model = loaded
    with pytest.raises(kogia.Error, match="a callback cannot use the model"):
        loaded.score(story)
