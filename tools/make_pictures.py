"""Takes the pictures of the inspection page in docs/pictures. It needs Chromium and pngquant.

usage: make_pictures.py build/kogia
"""

import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from browser import Browser, save_picture

ROOT = Path(__file__).resolve().parent.parent
PICTURES = {  # name: (view, element)
    "page": ("position=144&layer=1&head=1", ""),
    "experts": ("position=144&layer=3", "#experts-view"),
    "mtp": ("position=3&layer=3", "#next-view"),
    "indexer": ("position=144&layer=3", "#indexer-view"),
    "csa": ("position=144&layer=1", "#attention-view"),
    "hca": ("position=144&layer=2", "#attention-view"),
    "matrix": ("position=144&layer=2", "#matrix-view"),
    "heads": ("position=144&layer=3&head=0", "#heads-view"),
    "lens": ("position=144&layer=3", "#lens-view"),
    "mhc": ("position=144&layer=3", "#mixing-view"),
}


def take_pictures(program: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, closing(Browser()) as browser:
        page = Path(folder) / "page.html"
        story = ["models/stories", "-f", "tests/data/story.txt"]
        subprocess.run([program, "inspect", *story, "--html", page], cwd=ROOT, check=True)
        for name, (view, element) in PICTURES.items():
            browser.open(page, view, width=1200, height=3200 if element else 560)
            out = ROOT / "docs/pictures" / f"{name}.png"
            save_picture(browser.picture(element), out)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    take_pictures(Path(sys.argv[1]).resolve())
