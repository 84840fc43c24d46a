"""The inspection page, and the data in it as arrays. docs/inspect.md describes that data."""

import html
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._options import PathLike

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]


class Attention(NamedTuple):
    tokens: Floats  # [heads, positions, tokens]
    blocks: Floats | None  # [heads, positions, blocks], in V4's compressed layers
    sinks: Floats | None  # [heads, positions]


class Routes(NamedTuple):
    experts: Integers  # [positions, chosen]
    weights: Floats  # [positions, chosen]
    scores: Floats  # [positions, experts]


class Mixing(NamedTuple):
    """mHC's weights, around attention and then around the feed-forward network."""

    pre: Floats  # [positions, 2, streams]
    post: Floats  # [positions, 2, streams]
    matrix: Floats  # [positions, 2, streams, streams]


class Predictions(NamedTuple):
    ids: Integers  # [positions, 6], the likeliest first
    logprobs: Floats


class Inspection:
    """A notebook shows it as the page. Its arrays have a row for each of `positions`."""

    def __init__(self, page: str) -> None:
        self.html = page
        script = page.partition("<script id='data' type='application/json'>")[2]
        self.data: dict[str, Any] = json.loads(script.partition("</script>")[0])
        self.ids: Integers = np.array(self.data["ids"])
        self.layers: list[int] = self.data["layers"]
        self.positions: Integers = np.array(self.data["positions"])

    def save(self, path: PathLike) -> None:
        Path(path).write_text(self.html, "utf-8")

    def _repr_html_(self) -> str:
        # Without a base of its own, the page's links would lead to the notebook.
        page = html.escape(self.html.replace("<head>", '<head><base href="about:srcdoc">', 1))
        style = "width: 100%; height: 720px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

    def attention(self, layer: int) -> Attention:
        """Where the page pools entries into a column, each gets an equal share."""
        cells = [cell["attention"] for cell in self._cells(layer)]
        heads = len(cells[0]["sources"][0]["weights"])

        def weights(kind: int) -> Floats:
            sources = [cell["sources"][kind] for cell in cells]
            result = np.zeros(
                (heads, len(cells), len(self.ids) // sources[0]["stride"]), np.float32
            )
            for row, source in enumerate(sources):
                widths = np.diff(source["edges"])
                entries = source.get("chosen", source["first"] + np.arange(widths.sum()))
                shares = np.array(source["weights"]) * 1e-5 / widths
                result[:, row, entries] = np.repeat(shares, widths, axis=1)
            return result

        blocks = weights(1) if len(cells[0]["sources"]) > 1 else None
        sinks = _floats(cells, lambda cell: cell["sinks"]).T
        return Attention(weights(0), blocks, sinks if sinks.size else None)

    def index_scores(self, layer: int) -> Floats:
        """[positions, entries], and -inf outside the candidates. Pooled entries get their best."""
        sources = [cell["attention"]["sources"][-1] for cell in self._cells(layer)]
        if not self.data["model"]["layers"][layer]["indexed"]:
            raise ValueError(f"layer {layer} has no indexer")
        result = np.full((len(sources), len(self.ids) // sources[0]["stride"]), np.nan, np.float32)
        for row, source in zip(result, sources, strict=True):
            if index := source.get("index"):
                scores = np.array(index["scores"], np.float32)
                row[: index["edges"][-1]] = np.repeat(scores, np.diff(index["edges"]))
        return np.where(np.isnan(result), np.float32(-np.inf), result)

    def routes(self, layer: int) -> Routes:
        routes = [cell["routes"] for cell in self._cells(layer)]
        if not routes[0]:
            raise ValueError(f"layer {layer} has no experts")
        return Routes(
            np.array([route["experts"] for route in routes]),
            _floats(routes, lambda route: route["weights"]),
            _floats(routes, lambda route: route["scores"]),
        )

    def mixing(self, layer: int) -> Mixing:
        pairs = [cell["mixings"] for cell in self._cells(layer)]
        if not pairs[0]:
            raise ValueError("this model has one residual stream, and so no mixing")

        def part(key: str) -> Floats:
            return _floats(pairs, lambda pair: [mixing[key] for mixing in pair])

        pre = part("pre")
        return Mixing(pre, part("post"), part("matrix").reshape(*pre.shape, -1))

    def predictions(self, layer: int | None = None) -> Predictions:
        """Of each position's next token, or the logit lens's after a layer."""
        items = self.data["next"] if layer is None else self.data["lens"][self._place(layer)]
        pairs = np.array([item["likeliest"] for item in items])
        return Predictions(pairs[..., 0].astype(np.int64), pairs[..., 1].astype(np.float32))

    def _place(self, layer: int) -> int:
        if layer not in self.layers:
            raise ValueError(f"the page holds the layers {self.layers}, and not {layer}")
        return self.layers.index(layer)

    def _cells(self, layer: int) -> list[dict[str, Any]]:
        return list(self.data["recorded"][self._place(layer)]["cells"])


def _floats(items: list[Any], values_of: Callable[[Any], Any]) -> Floats:
    return np.array([values_of(item) for item in items], np.float32)
