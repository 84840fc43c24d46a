"""The chat page against the real server."""

import json
import re
import shutil
from contextlib import closing, contextmanager

import pytest
from browser import Browser
from serving import kogia_command, running

HELLO = "Hello from the deep 🐋, où il fait frais."
SCRIPT = "<script>window.hacked = 1</script>"
PICTURE = '<img src="/lost" onerror="window.hacked = 1">'
MARKUP = f"""

# Title

Some **bold** text, {PICTURE} and [a link](javascript:window.hacked=1).
![picture](/lost.png) and [another link](https://whale.example/)

{SCRIPT}

| a | b |
|---|---|
| 1 | {"2" * 200} |

```python
print("<b>{"wide " * 100}</b>")
```

The end"""
LAST = "article:last-child"


@pytest.fixture(scope="module")
def serve(program, root, tmp_path_factory):
    """The tiny chat model with a longer context, and with MARKUP for the "two" that it counts."""
    model = shutil.copytree(root / "tests/data/chat", tmp_path_factory.mktemp("chat") / "whale")
    words = json.loads((model / "tokenizer.json").read_text())
    bpe, added = words["model"], words["added_tokens"]
    bpe["vocab"][MARKUP] = bpe["vocab"].pop("Ġtwo")
    bpe["merges"] = [pair for pair in bpe["merges"] if "".join(pair) != "Ġtwo"]
    added.insert(0, added[-1] | {"id": bpe["vocab"][MARKUP], "content": MARKUP})
    (model / "tokenizer.json").write_text(json.dumps(words))
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 1 << 20}))

    @contextmanager
    def start(flags=""):
        flags += " --threads 1 --no-cache --max-tokens 80"
        with running(kogia_command(program, model, flags)) as server:
            yield f"http://127.0.0.1:{server.port}"

    return start


@pytest.fixture(scope="module")
def url(serve):
    with serve() as address:
        yield address


@pytest.fixture(scope="module")
def tab():
    with closing(Browser()) as started:
        yield started


@pytest.fixture
def page(tab, url):
    tab.call("Page.navigate", url="about:blank")
    tab.call("Storage.clearDataForOrigin", origin=url, storageTypes="all")
    tab.open(url)
    tab.wait_for("#model", "whale")
    tab.problems.clear()
    yield tab
    assert tab.problems == []


def send(page, text, answer):
    page.write("#message", text)
    page.press("Enter")
    return finished(page, answer)


def finished(page, answer):
    """The figures under the last reply."""
    page.wait_for(f"{LAST} .answer", answer)
    page.wait_for(LAST, "Retry")
    return page.texts(".figures")[-1]


def act(page, turn, label):
    """Presses one of the buttons under a turn, counted from 1."""
    buttons = f"article:nth-child({turn}) > .row button"
    page.click(f"{buttons}:nth-of-type({page.texts(buttons).index(label) + 1})")


def reopen(page, url):
    page.open(url, page.evaluate("location.hash")[1:])


def numbers(text):
    return [int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", text)]


def expect_refusals(page, status):
    assert page.problems
    assert all(f"status of {status}" in problem["entry"]["text"] for problem in page.problems)
    page.problems.clear()


@pytest.mark.parametrize("width", [1280, 360])
def test_markdown_is_shown_and_markup_stays_text(page, url, width):
    page.open(url, width=width)
    send(page, f"{PICTURE} **a**\n\nCount to six.", "five, six.")
    assert page.texts(".user .text") == [f"{PICTURE} **a**\n\nCount to six."]
    assert page.texts(".answer :is(h1, strong, th)") == ["Title", "bold", "a", "b"]
    assert PICTURE in page.texts(".answer")[0]
    assert page.texts(".answer pre") == [SCRIPT + "\n", f'print("<b>{"wide " * 100}</b>")\n']
    assert page.texts(".answer a[href]") == ["another link"]
    assert page.evaluate("document.querySelectorAll('body :is(img, script, b)').length") == 0
    assert page.evaluate("window.hacked") is None
    assert page.evaluate("scroller.scrollWidth <= scroller.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_thinking_is_folded_and_settings_reach_the_prompt(page):
    page.evaluate("think.value = 'on'; think.dispatchEvent(new Event('change'))")
    plain = numbers(send(page, "Say hello.", HELLO))[0]
    assert page.texts(".thought div") == []
    page.click(".thought summary")
    assert page.texts(".thought div") == ["A greeting will do."]
    page.click("#open-settings")
    page.write("#system", "#" * 7)
    act(page, 2, "Retry")
    page.wait_for(".figures", f"{plain + 7} prompt tokens")
    finished(page, HELLO)


def test_turns_are_edited_and_retried_and_outlast_the_page(page, url):
    send(page, "Count to six.", "five, six.")
    act(page, 1, "Edit")
    page.write(".editor textarea", "Say hello.")
    page.click(".editor .main")
    finished(page, HELLO)
    act(page, 2, "Edit")
    page.write(".editor textarea", "*Hi.*")
    page.click(".editor .main")
    send(page, "Count to six.", "five, six.")
    reopen(page, url)
    page.wait_for(".answer em", "Hi.")
    assert page.texts(".user .text") == ["Say hello.", "Count to six."]

    # Going back to an earlier turn leaves the longer conversation as it is.
    act(page, 2, "Retry")
    finished(page, HELLO)
    assert page.texts(".user .text") == ["Say hello."]
    page.wait_for("#chats li:nth-child(2)")
    page.click("#chats li:nth-child(2) .cut")
    page.wait_for(".user .text", "Count to six.")
    page.evaluate("window.confirm = () => true")
    page.click("#chats li:nth-child(2) button:last-child")
    page.wait_for("#welcome")
    reopen(page, url)
    page.wait_for("#chats", "Say hello.")
    assert len(page.texts("#chats li")) == 1


def test_a_retry_that_fails_keeps_the_earlier_answer(page, url):
    send(page, "Say hello.", HELLO)
    page.evaluate("void (window.fetch = () => Promise.reject(new TypeError('down')))")
    act(page, 2, "Retry")
    page.wait_for("#notice", "The connection failed (down). The earlier answer is kept.")
    finished(page, HELLO)
    reopen(page, url)
    finished(page, HELLO)


def test_a_file_of_5_mb_is_read_kept_and_then_cached(page, url, tmp_path):
    copies = 5_000_000 // len(MARKUP) + 1  # each is one token
    (tmp_path / "<b>.md").write_text(MARKUP * copies)
    page.choose_files("#picker", tmp_path / "<b>.md")
    page.wait_for("#files", "<b>.md5.0 MB")
    # After so long a text the tiny model may say anything.
    tokens, cached, *_ = numbers(send(page, "Say hello.", ""))
    assert copies < tokens < copies + 50
    assert cached < 10
    reopen(page, url)
    page.wait_for(".user .file", "<b>.md5.0 MB")
    tokens, cached, *_ = numbers(send(page, "Count to six.", ""))
    assert copies < cached < tokens


def test_a_file_from_windows_reads_as_a_clean_one(page, url, tmp_path):
    tokens = []
    for text in (b"one\n\nsix\n", b"\xef\xbb\xbfone\r\n\r\nsix\r\n"):
        (tmp_path / "a.txt").write_bytes(text)
        page.open(url)
        page.wait_for("#model", "whale")
        page.choose_files("#picker", tmp_path / "a.txt")
        page.wait_for("#files", "a.txt")
        tokens.append(numbers(send(page, "Say hello.", ""))[0])
    assert tokens[0] == tokens[1]


def test_a_long_prefill_shows_its_progress_and_resumes_after_a_stop(page, tmp_path):
    (tmp_path / "long.txt").write_text("#" * 1_000_000)
    page.choose_files("#picker", tmp_path / "long.txt")
    page.wait_for("#files", "long.txt")
    page.click("#send")
    read, total, *_ = numbers(page.wait_for(".figures", " left"))
    assert 0 < read < 1_000_000 < total
    assert page.texts(".bar") == [""]
    page.click("#stop")
    page.wait_for(LAST, "Retry")
    assert page.texts(".figures")[0].endswith("Stopped")
    act(page, 2, "Retry")
    assert numbers(page.wait_for(".figures", " left"))[2] >= read - 128
    page.click("#stop")
    page.wait_for(LAST, "Retry")


def test_bad_files_and_long_messages_are_refused_in_words(page, tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n")
    (tmp_path / "long.txt").write_text("#" * 1_100_000)
    with open(tmp_path / "huge.txt", "wb") as huge:
        huge.truncate(33_000_000)
    page.choose_files("#picker", *sorted(tmp_path.iterdir()))
    assert "huge.txt is over 32.0 MB" in page.wait_for("#notice", "a.png is not UTF-8 text")
    page.click("#send")
    page.wait_for(".reply .error", "Prompt is too long")
    page.wait_for(LAST, "Retry")
    expect_refusals(page, 400)
    assert numbers(send(page, "Say hello.", HELLO))[0] < 20


def test_what_another_tab_has_changed_is_kept_beside(page):
    send(page, "Say hello.", HELLO)
    page.evaluate("""new Promise((done) => indexedDB.open("kogia").onsuccess = ({target}) => {
      const headings = target.result.transaction("headings", "readwrite").objectStore("headings");
      const changed = {id: location.hash.slice(1), title: "Other", updated: 0, revision: 99};
      headings.put(changed).onsuccess = () => done(target.result.close());
    })""")
    send(page, "Count to six.", "five, six.")
    page.wait_for("#chats", "Other")
    assert page.texts("#chats .cut") == ["Say hello.", "Other"]


def test_a_newer_format_is_left_alone(page, url):
    newer = "indexedDB.open('kogia', 2).onsuccess = (event) => done(event.target.result.close())"
    page.evaluate(f"new Promise((done) => {{ {newer} }})")
    page.open(url)
    send(page, "Say hello.", HELLO)
    page.wait_for("#notice", "newer kogia")


def test_a_key_is_asked_for_and_an_allowed_origin_may_use_it(page, url, serve):
    with serve(f"--api-key secret --allow-origin {url}") as locked:
        # Unlike the page, this address has no policy against other servers.
        page.call("Page.navigate", url=f"{url}/health")
        page.wait_for("body", "ok")
        asked = f"fetch('{locked}/v1/models', {{headers: {{'x-api-key': 'secret'}}}})"
        assert page.evaluate(f"{asked}.then((answer) => answer.json())")["first_id"] == "whale"

        page.open(locked)
        page.wait_for("#login")
        page.problems.clear()
        page.write("#key", "wrong")
        page.click("#login button")
        page.wait_for("#notice", "did not accept")
        page.write("#key", "secret")
        page.click("#login button")
        send(page, "Say hello.", HELLO)
        expect_refusals(page, 401)
