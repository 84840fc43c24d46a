import json
import shutil

import kogia
import numpy as np
import pytest


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits.astype(np.float64), axis=-1, keepdims=True)


def test_scores_and_hidden_states_are_the_commands(stories, command, root, story):
    scores = stories.score(story)
    assert scores.dtype == np.float32
    printed = command("score", root / "models/stories", "-p", story)
    assert np.array_equal(scores, np.float32(printed["logprobs"]))
    assert np.array_equal(scores, stories.score(np.array(printed["ids"])))

    printed = command("embed", root / "models/stories", "-p", "Once upon a time", "--layer", 2)
    assert np.array_equal(
        stories.hidden_states("Once upon a time", 2), np.float32(printed["vectors"])
    )
    assert np.array_equal(
        stories.hidden_states([5, 6]), stories.hidden_states([5, 6], stories.layers)
    )


def test_logits_give_the_scores(stories):
    ids = stories.tokenizer.encode_prompt("Once upon a time there was a little whale.")
    logits = stories.logits(ids)
    assert logits.shape == (len(ids), stories.vocabulary)
    chosen = log_softmax(logits)[np.arange(len(ids) - 1), ids[1:]]
    np.testing.assert_allclose(chosen, stories.score(ids), atol=1e-5)
    assert np.array_equal(stories.logits(ids, last=2), logits[-2:])


def test_a_schema_holds_plain_text(stories):
    schema = {"enum": ["whale", "squid"]}
    made = stories.generate("The animal was", schema=schema)
    assert made.finish == "end_of_text"
    for one in [made, *stories.generate_batch(["It was", "She saw"], schema=schema)]:
        assert json.loads(one.text) in schema["enum"]


def test_sequences_fork_and_rewind(stories):
    sequence = stories.sequence()
    start = sequence.append("Once upon a time")
    kept, length = start.copy(), len(sequence)
    fork = sequence.fork()
    cat = fork.append(" there was a cat")
    assert len(fork) > len(sequence) == length
    assert np.array_equal(cat, stories.logits("Once upon a time there was a cat", last=1)[0])
    assert not np.array_equal(sequence.append(" there was a dog"), cat)
    sequence.rewind(length)
    assert np.array_equal(sequence.append(" there was a cat"), cat)
    assert np.array_equal(start, kept)
    with pytest.raises(kogia.Error):
        sequence.rewind(1000)


def test_generation_is_the_commands(stories, command, root):
    printed = command(
        "generate",
        root / "models/stories",
        "-p",
        "Once",
        "-n",
        40,
        "--temperature",
        0.8,
        "--seed",
        3,
    )
    made = stories.generate("Once", max_tokens=40, temperature=0.8, seed=3)
    assert (made.text, made.ids) == (printed["text"], printed["ids"])
    assert (made.finish, made.prompt_tokens) == (printed["finish_reason"], printed["prompt_tokens"])


def test_the_seed_repeats_a_text(stories):
    first = stories.generate("Once", max_tokens=30, temperature=1)
    assert stories.generate("Once", max_tokens=30, temperature=1, seed=first.seed).ids == first.ids


def test_stop_and_logprobs(stories):
    whole = stories.generate("Once", max_tokens=40, logprobs=2)
    ids = stories.tokenizer.encode_prompt("Once") + whole.ids
    np.testing.assert_allclose(whole.logprobs, stories.score(ids)[-40:], atol=1e-5)
    assert [next(iter(rivals)) for rivals in whole.likeliest] == whole.ids
    cut = stories.generate("Once", stop=". ")
    assert (cut.text, cut.finish) == (whole.text.partition(". ")[0], "stop_string")


def test_a_stream_adds_up(stories):
    stream = stories.stream("Once", max_tokens=30)
    pieces = list(stream)
    assert len(pieces) > 10
    assert "".join(pieces) == stream.result().text == stories.generate("Once", max_tokens=30).text


def test_a_batch_gives_what_each_gets_alone(stories):
    prompts = ["Once", "Tom and", [7, 8, 9], "One day, a", "Once"]
    options = {"max_tokens": 25, "temperature": 0.9, "seed": 1, "stop": ".", "logprobs": 0}
    for prompt, made in zip(
        prompts, stories.generate_batch(iter(prompts), streams=2, **options), strict=True
    ):
        alone = stories.generate(prompt, **options)
        assert (made.text, made.ids, made.finish) == (alone.text, alone.ids, alone.finish)
        assert np.array_equal(made.logprobs, alone.logprobs)
    assert stories.generate_batch([]) == []


def test_a_model_without_a_tokenizer_reads_ids(root):
    model = kogia.Model(root / "tests/data/models/v4", precision="exact")
    assert len(model.generate([1, 2], max_tokens=3, ignore_eos=True).ids) == 3
    with pytest.raises(kogia.Error, match="no tokenizer"):
        model.score("text")


def test_a_hub_name_is_found_in_the_hubs_cache(root, stories, tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--someone--stories", "a" * 40
    shutil.copytree(root / "models/stories", repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    assert np.array_equal(kogia.Model("someone/stories").score("Once"), stories.score("Once"))


def test_the_disk_cache_serves_a_later_model(root, story, tmp_path):
    def run():
        model = kogia.Model(root / "models/stories", cache_folder=tmp_path)
        made = model.generate(story * 10, max_tokens=5)
        assert model.cache_problem == ""
        return made

    first, second = run(), run()
    assert first.cached_tokens == 0 < 1024 < second.cached_tokens
    assert first.ids == second.ids


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda m: kogia.Model("no-such-folder"), kogia.Error, "no-such-folder"),
        (lambda m: kogia.Model("caf\udce9"), kogia.Error, "caf"),
        (lambda m: kogia.Model("x", precision="half"), ValueError, "fast, exact"),
        (lambda m: m.generate("a", temprature=1), TypeError, "did you mean 'temperature'"),
        (lambda m: m.generate("a", max_tokens="5"), TypeError, "max_tokens cannot be '5'"),
        (lambda m: m.generate("a", temperature=-1), kogia.Error, "temperature"),
        (lambda m: m.generate([]), kogia.Error, "empty"),
        (lambda m: list(m.stream("a", top_p=2)), kogia.Error, "top_p"),
        (lambda m: m.generate_batch("a"), TypeError, "not one string"),
        (lambda m: m.generate_batch(["a", []]), kogia.Error, "empty"),
        (lambda m: m.score([1, 2**40]), kogia.Error, "token ids must be from 0"),
        (lambda m: m.score([1.5]), TypeError, "token ids"),
        (lambda m: m.score(b"bytes"), TypeError, "decode"),
        (lambda m: m.logits([]), kogia.Error, "token"),
        (lambda m: m.hidden_states([]), kogia.Error, "token"),
        (lambda m: m.hidden_states("a", 99), kogia.Error, "layer"),
        (lambda m: m.chat("a"), kogia.Error, "chat"),
    ],
)
def test_bad_input(stories, call, kind, message):
    with pytest.raises(kind, match=message):
        call(stories)
    assert stories.generate("Once", max_tokens=1).ids


def test_cuda_is_loaded_only_when_it_is_used(program, python):
    emulator = program.parent / "emulator"
    if not (emulator / "libcuda.so.1").exists():
        pytest.skip("this build has no GPU emulator")
    script = """
import kogia
for device in ("cpu", "cuda"):
    scores = kogia.Model("tests/data/models/gqa", device=device, precision="exact").score([1, 2, 3])
    print([int("/emulator/" in open("/proc/self/maps").read()), *scores.tolist()])
"""
    cpu, gpu = map(json.loads, python(script, LD_LIBRARY_PATH=str(emulator)).splitlines())
    assert (cpu[0], gpu[0]) == (0, 1)
    np.testing.assert_allclose(gpu[1:], cpu[1:], atol=1e-4)
