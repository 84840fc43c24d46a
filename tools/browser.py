"""Drives headless Chromium through its DevTools protocol, on a pair of pipes."""

import base64
import json
import os
import select
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

PATIENCE = 60  # seconds for any one answer


class Browser:
    """One tab. `problems` has its errors, console messages and requests to other servers."""

    def __init__(self) -> None:
        program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        if program is None:
            raise SystemExit("Chromium is missing: run scripts/dependencies browser")
        self.problems: list[Any] = []
        self._events: list[str] = []
        self._unread = b""
        self._server: tuple[str, ...] = ()
        self._session: dict[str, str] = {}
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        flags = ["--headless", "--remote-debugging-pipe", "--disable-gpu", "--hide-scrollbars"]
        flags += ["--disable-background-networking", f"--user-data-dir={self._profile.name}"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)  # it does not start as root otherwise
        # The protocol's pipes are descriptors 3 and 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", program, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self) -> None:
        try:
            self._process.communicate(timeout=PATIENCE)  # it ends with its input
        finally:
            self._process.kill()
            self._profile.cleanup()

    def _receive(self) -> Any:
        assert self._process.stdout
        while b"\0" not in self._unread:
            ready, _, _ = select.select([self._process.stdout], [], [], PATIENCE)
            if not ready or not (more := self._process.stdout.read(1 << 20)):
                raise RuntimeError("Chromium has ended, or does not answer")
            self._unread += more
        text, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(text)
        event = message.get("method", "")
        self._events.append(event)
        if event in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded") or (
            event == "Network.requestWillBeSent"
            and message["params"]["type"] != "Document"
            and not message["params"]["request"]["url"].startswith(self._server)
        ):
            self.problems.append(message["params"])
        return message

    def call(self, method: str, **parameters: Any) -> Any:
        assert self._process.stdin
        request = {"id": 1, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while "id" not in (message := self._receive()):
            pass
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def open(
        self,
        page: Path | str,
        view: str = "",
        width: int = 1280,
        height: int = 800,
        dark: bool = False,
    ) -> None:
        """`page` is a file, or a server's address. `view` is the address's part after #."""
        self._server = (f"{page}/",) if isinstance(page, str) else ()
        address = page if isinstance(page, str) else page.resolve().as_uri()
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **screen)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", features=[scheme])
        for url in ("about:blank", f"{address}#{view}"):
            self._events.clear()
            self.call("Page.navigate", url=url)
            while "Page.loadEventFired" not in self._events:
                self._receive()

    def evaluate(self, script: str) -> Any:
        how = {"returnByValue": True, "awaitPromise": True}
        result = self.call("Runtime.evaluate", expression=script, **how)
        if "exceptionDetails" in result:
            raise RuntimeError(f"{script}: {result['result']['description']}")
        return result["result"].get("value")

    def texts(self, selector: str) -> list[str]:
        """Of the visible elements that match."""
        found = f"[...document.querySelectorAll({selector!r})].filter(e => e.checkVisibility())"
        return list(self.evaluate(f"{found}.map(e => e.textContent)"))

    def wait_for(self, selector: str, text: str = "") -> str:
        """The text of the last visible element that matches, once it holds `text`."""
        deadline = time.monotonic() + PATIENCE
        while not (found := self.texts(selector)) or text not in found[-1]:
            if time.monotonic() > deadline:
                raise RuntimeError(f"{selector} stays at {found}, without {text!r}")
            time.sleep(0.02)
        return found[-1]

    def box(self, selector: str) -> dict[str, float]:
        """Within the window."""
        box = self.evaluate(
            f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()"
        )
        return {key: box[key] for key in ("x", "y", "width", "height")}

    def click(self, selector: str, across: float = 0.5, down: float = 0.5) -> None:
        self.evaluate(f"document.querySelector({selector!r}).scrollIntoView({{block: 'center'}})")
        box = self.box(selector)
        place = {"x": box["x"] + across * box["width"], "y": box["y"] + down * box["height"]}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def press(self, key: str) -> None:
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key)

    def write(self, selector: str, text: str) -> None:
        """In place of what the field holds."""
        self.click(selector)
        self.evaluate(f"document.querySelector({selector!r}).select()")
        self.call("Input.insertText", text=text)

    def choose_files(self, selector: str, *files: Path) -> None:
        field = self.call("Runtime.evaluate", expression=f"document.querySelector({selector!r})")
        paths = [str(file) for file in files]
        self.call("DOM.setFileInputFiles", files=paths, objectId=field["result"]["objectId"])

    def picture(self, selector: str = "") -> bytes:
        """A PNG of the window, or of one element that it shows without scrolling."""
        part = {}
        if selector:
            box, margin = self.box(selector), 12
            box |= {"x": box["x"] - margin, "width": box["width"] + 2 * margin}
            part = {"clip": box | {"height": box["height"] + margin, "scale": 1}}
        return base64.b64decode(self.call("Page.captureScreenshot", **part)["data"])


def save_picture(picture: bytes, file: Path) -> None:
    """In few colours, which keeps the repository small."""
    shrink = ["pngquant", "--force", "--nofs", "--output", str(file), "128", "-"]
    subprocess.run(shrink, input=picture, check=True)
