"""Takes docs/pictures/chat.png, in the middle of a prefill. It needs Chromium and pngquant.

usage: make_chat_picture.py build/kogia HuggingFaceTB/SmolLM2-135M-Instruct
"""

import sys
import time
from contextlib import closing
from pathlib import Path

from browser import Browser, save_picture
from serving import kogia_command, running

ROOT = Path(__file__).resolve().parent.parent


def take_picture(program: Path, model: Path) -> None:
    command = kogia_command(program, model, "--no-cache --temperature 0")
    with running(command) as server, closing(Browser()) as browser:
        browser.open(f"http://127.0.0.1:{server.port}", width=1100, height=790)
        browser.write("#message", "Write a short Python function that reverses a string.")
        browser.press("Enter")
        browser.wait_for(".reply", "Retry")
        browser.choose_files("#picker", ROOT / "docs/cache.md")
        browser.wait_for("#files", "cache.md")
        browser.write("#message", "What does the disk cache keep?")
        browser.press("Enter")
        browser.wait_for(".figures", " left")
        time.sleep(0.3)  # for the bar to grow
        save_picture(browser.picture(), ROOT / "docs/pictures/chat.png")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    take_picture(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
