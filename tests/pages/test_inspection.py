"""What a browser makes of the page. tests/report checks its values against transformers."""

import json
import re
import subprocess
from contextlib import closing

import pytest
from browser import Browser

STORY = ["models/stories", "-f", "tests/data/story.txt"]


@pytest.fixture(scope="module")
def tab():
    with closing(Browser()) as running:
        yield running


@pytest.fixture
def browser(tab):
    tab.problems.clear()
    yield tab
    assert tab.problems == []


@pytest.fixture
def kogia(program, root):
    def run(*arguments):
        return subprocess.run([program, *arguments], cwd=root, capture_output=True, text=True)

    return run


@pytest.fixture
def page(tmp_path):
    return tmp_path / "page.html"


@pytest.fixture
def inspect(kogia, page):
    def write(*arguments):
        done = kogia("inspect", *arguments, "--html", page, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return write


@pytest.fixture
def golden(root, tmp_path):
    """A model without a tokenizer, and some of its ids."""

    def arguments(name, tokens):
        model = root / "tests/data/models" / name
        ids = json.loads((model / "golden.json").read_text())["ids"][:tokens]
        (tmp_path / "ids.json").write_text(json.dumps(ids))
        return [model, "--tokens", tmp_path / "ids.json"]

    return arguments


def address(browser):
    return browser.evaluate("location.hash")


def shares(browser):
    """What the page says of each source, after a check of their sum."""
    *parts, together = browser.texts("#shares .bar > span:nth-child(2)")
    assert together == "100.0%"
    values = [float(part.strip("<%")) for part in parts]
    assert sum(values) == pytest.approx(100, abs=0.2)
    return values


def recorded(browser):
    return json.loads(browser.evaluate("document.getElementById('data').textContent"))


def coloured(browser, canvas, across, down):
    """Whether that place, in shares of the canvas, is "blue", "orange" or neither."""
    # From a copy, since Chromium warns of a canvas that is read often.
    red, _, blue, _ = browser.evaluate(f"""{{
        const canvas = document.querySelector({canvas!r});
        const copy = new OffscreenCanvas(1, 1).getContext("2d");
        const [x, y] = [{across} * canvas.width, {down} * canvas.height].map(Math.floor);
        copy.drawImage(canvas, -x, -y);
        [...copy.getImageData(0, 0, 1, 1).data];
    }}""")
    return "blue" if blue > red + 15 else "orange" if red > blue + 15 else None


def test_the_matrix_has_a_window_and_blocks_below_the_diagonal(browser, inspect, page):
    inspect(*STORY)
    browser.open(page, "layer=0")
    places = [(0.8, 0.2), (0.8, 0.8), (0.2, 0.8)]  # the future, the window, and before it
    assert [coloured(browser, "#matrix", *place) for place in places] == [None, "blue", None]
    browser.click("#matrix", *places[2])
    assert "does not see" in browser.texts("#matrix-readout")[0]

    browser.click("#layer-2")
    assert coloured(browser, "#matrix", *places[2]) == "orange"
    browser.click("#matrix", *places[2])
    told = re.search(r"at (\d+) gives (.*)% to .* at 0\W31$", browser.texts("#matrix-readout")[0])
    assert address(browser) == f"#position={told[1]}&layer=2"
    blocks = recorded(browser)["recorded"][2]["cells"][int(told[1])]["attention"]["sources"][1]
    mean = sum(head[0] for head in blocks["weights"]) / 4
    assert float(told[2]) == pytest.approx(mean / 1000, abs=0.051)


def test_the_overview_has_each_heads_mean_share(browser, inspect, page):
    inspect(*STORY, "--positions", "100-")
    browser.open(page)
    data = recorded(browser)
    ids = data["ids"]
    targets = {  # whether the token at `t` counts the one at `s`
        "the token before": lambda t, s: s == t - 1,
        "the token itself": lambda t, s: s == t,
        "what followed the same token earlier": lambda t, s: ids[s - 1] == ids[t],
        "tokens 32 or more back": lambda t, s: t - s >= 32,
    }
    for name, counts in targets.items():
        browser.evaluate(f"target.value = {name!r}; target.dispatchEvent(new Event('change'))")
        browser.click("#heads-map", across=0.25, down=0.25)
        assert address(browser) == "#position=150&layer=0&head=1"
        total = 0
        for t, cell in zip(data["positions"], data["recorded"][0]["cells"], strict=True):
            (window,) = cell["attention"]["sources"]
            total += sum(w for s, w in enumerate(window["weights"][1], t - 63) if counts(t, s))
        share = total / 1000 / len(data["positions"])
        assert browser.texts("#heads-readout") == [f"Layer 0, head 1 gives {share:.1f}% to {name}"]


def test_the_lens_ends_in_the_models_own_guess(browser, inspect, page):
    inspect(*STORY)
    browser.open(page, "position=144&layer=0", width=360)
    assert browser.texts("#early .bar") != browser.texts("#next .bar")
    tokens = browser.texts("#lens tr:first-child th")
    assert tokens == ["token", " and", " the", " duck"]
    browser.click("#lens tr:nth-child(5) td:nth-child(2)")
    assert address(browser) == "#position=143&layer=3"
    assert browser.texts("#lens tr:first-child th") == tokens
    cell = browser.box("#lens .current")  # the indexer's view has come in above it
    assert cell["y"] < 800 / 2 < cell["y"] + cell["height"]
    assert browser.texts("#lens .current.right-guess") == [" the"]
    assert browser.texts("#early .bar") == browser.texts("#next .bar")


def test_negative_scores_point_down(browser, inspect, page):
    inspect(*STORY, "--layers", "1", "--positions", "144")
    browser.open(page)
    blocks = recorded(browser)["recorded"][0]["cells"][0]["attention"]["sources"][1]
    scores = blocks["index"]["scores"]
    width = browser.box("#indexer-chart")["width"]
    zero = (8 + 84 * max(scores) / (max(scores) - min(scores))) / 114
    for pick, colours in ((max, ["orange", None]), (min, [None, "orange"])):
        block = pick(blocks["chosen"], key=scores.__getitem__)
        across = (44 + (block + 0.4) * (width - 44) / len(scores)) / width
        assert [
            coloured(browser, "#indexer-chart", across, zero + d) for d in (-0.1, 0.1)
        ] == colours


def test_clicks_change_the_view(browser, inspect, page):
    inspect(*STORY)
    browser.open(page)

    def views():
        drawn = browser.evaluate("document.querySelector('#attention-map').toDataURL()")
        lists = ("#strongest", "#indexer-best", "#experts-chosen", "#matrices", "#guesses")
        return [drawn, *(browser.texts(selector) for selector in lists)]

    before = views()
    browser.click("#token-140")
    assert address(browser) == "#position=140&layer=1"
    assert all(old != new for old, new in zip(before, views(), strict=True))
    assert browser.texts("#indexer-kind") == ["chose 32 of 35 blocks"]

    browser.click("#layer-2")
    assert browser.texts("#attention-kind")[0].startswith("HCA")
    assert browser.texts("#indexer-view") == []
    mean = shares(browser)
    browser.click("#attention-map", across=0.9, down=0.15)
    assert address(browser) == "#position=140&layer=2&head=0"
    assert browser.texts("#attention-readout")[0].startswith("Head 0 gives")
    assert shares(browser) != mean


def test_attention_sums_to_one_with_the_sink(browser, inspect, page):
    inspect(*STORY)
    browser.open(page, "position=140&layer=3")
    sinks = []
    for _ in range(4):
        browser.press(".")
        window, blocks, sink = shares(browser)
        sinks.append(sink)
    assert max(sinks) > 1
    assert browser.texts("#matrices .total")[4:8] == ["1.00"] * 4  # the columns' sums


def test_keys_move_through_tokens_layers_and_heads(browser, inspect, page):
    inspect(*STORY, "--positions", "3,9-10", "--layers", "0,2-")
    browser.open(page, "position=4&layer=1&head=<b>")
    assert address(browser) == "#position=10&layer=3"
    browser.click("#token-10")
    for key in ["ArrowLeft"] * 3 + ["[", ".", ".", ","]:
        browser.press(key)
    assert address(browser) == "#position=3&layer=2&head=0"
    assert browser.evaluate("document.activeElement.id") == "token-3"
    assert re.search(r"3 of 4 layers and 3 of \d+ tokens", browser.texts("#scope")[0])


def test_the_likeliest_tokens_are_those_generated(browser, inspect, kogia, page):
    prompt = ["models/stories", "-p", "Once upon a time, there was"]
    inspect(*prompt)
    browser.open(page)
    first, second = (browser.texts(f"#{part} .piece")[0] for part in ("next", "after-next"))
    assert first + second == kogia("generate", *prompt, "-n", "2", "--temperature", "0").stdout[:-1]


@pytest.mark.parametrize(
    ("name", "views"),
    [
        ("mha", {"MHA"}),
        ("mqa", {"MQA"}),
        ("qwen2", {"GQA"}),
        ("v2", {"MLA", "experts"}),
        ("v32", {"DSA", "indexer", "experts"}),
        ("v4", {"sliding", "CSA", "HCA", "indexer", "experts", "mixing"}),
    ],
)
def test_each_family_shows_what_it_has(browser, inspect, golden, page, name, views):
    layers = inspect(*golden(name, 80))["layers"]
    browser.open(page, width=360, dark=True)
    seen = set()
    for layer in layers:
        browser.click(f"#layer-{layer}")
        for position in (0, 79):
            browser.click(f"#token-{position}")
            shares(browser)
            text = browser.evaluate("document.body.innerText")
            assert not re.search("undefined|NaN|null", text)
            assert browser.evaluate("document.documentElement.scrollWidth") == 360
        seen.add(browser.texts("#attention-kind")[0].split(",")[0])
        seen |= {
            view for view in ("indexer", "experts", "mixing") if browser.texts(f"#{view}-view")
        }
    assert seen == views
    assert browser.texts("#after-next") == []
    assert re.fullmatch(r" #\d+", browser.texts("#token-0")[0])


def test_every_layer_of_v41_is_explained(browser, inspect, golden, page):
    layers = inspect(*golden("v41", 80))["layers"]
    browser.open(page)
    seen = set()
    for layer in layers:
        browser.click(f"#layer-{layer}")
        assert "undefined" not in browser.texts("#attention-note")[0]
        seen.add(browser.texts("#attention-kind")[0].split(",")[0])
    assert seen == {"sliding", "CSA2"}


def test_hostile_text_stays_text(browser, inspect, root, tmp_path, page):
    markup = "</script><!--<script><img src=x onerror=alert(1)>&amp;'\"`${1}"
    model = tmp_path / "<b>" / "<" / "title><!--"
    model.parent.mkdir(parents=True)
    model.symlink_to(root / "models/stories")
    inspect(model, "-p", markup + "\u202e中\x01\nend")
    browser.open(page)
    spelled = r"\xE2\x80\xAE\xE4\xB8\xAD‹U+0001›↵end"  # this vocabulary has their bytes alone
    assert "".join(browser.texts(".token")[1:]) == markup + spelled
    assert browser.texts("h1") == [f"Inside {model}"]
    assert browser.evaluate("document.querySelectorAll('img, b, script').length") == 2

    # Within a block, the bytes are whole characters again.
    for invisible in "\u202e\ufe0f":
        inspect(model, "-p", "abc" + f"{invisible}." * 40)
        browser.open(page)
        name = f"‹U+{ord(invisible):X}›"
        assert any(name in text for text in browser.texts("#indexer-best .piece"))
        assert invisible not in browser.evaluate("document.body.textContent")


def test_a_long_input_gets_a_bounded_page(browser, inspect, golden, page):
    result = inspect(*golden("llama-long", 2300))
    assert result["bytes"] < 16_000_000
    assert 16 <= len(result["positions"]) <= 512
    browser.open(page)
    assert f"{len(result['positions'])} of 2,300 tokens" in browser.texts("#scope")[0]
    assert len(browser.texts(".token")) < 1000
    assert "share a column" in browser.texts("#attention-readout")[0]
    shares(browser)


def test_a_recipe_is_described_and_planned_as_the_model_that_it_trains(kogia, page):
    def result(*arguments):
        return json.loads(kogia(*arguments, "--json").stdout)

    trained, recipe = result("inspect", "models/stories"), result("inspect", "recipes/stories.toml")
    for key in ("family", "parameters", "active_parameters", "layers"):
        assert recipe[key] == trained[key]
    assert len(result("inspect", "stories,model.layers=6")["layers"]) == 6
    plans = result("plan", "stories", "models/stories", "--threads", "1")["models"]
    assert [plan["model"] for plan in plans] == ["stories", "models/stories"]
    assert plans[0]["cache_bytes"] == plans[1]["cache_bytes"]
    assert "has no weights" in kogia("inspect", "v4", "-p", "a", "--html", page).stderr
    assert "did you mean model.layers?" in kogia("plan", "v4,model.layerz=2").stderr


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("-p a", 2, "--prompt requires --html"),
        ("-p a --html OUT --layers 4", 1, "--layers takes 0 to 3 for this model, not 4"),
        ("-p a --html OUT --positions 2-", 1, "--positions takes 0 to 1 for this input, not 2"),
        ("-p a --html OUT --layers 3-1", 2, "--layers takes all, or a list"),
        ("-p a --html OUT --layers 1,,2", 2, "--layers takes all, or a list"),
        ("-p a --html OUT --layers 1-2-", 2, "--layers takes all, or a list"),
        ("-p a --html models", 1, "'models' is not a regular file"),
    ],
)
def test_mistakes_are_named(kogia, page, flags, status, message):
    done = kogia("inspect", "models/stories", *(page if f == "OUT" else f for f in flags.split()))
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
    assert not page.exists()
