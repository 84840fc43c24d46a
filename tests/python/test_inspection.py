import json

import kogia
import numpy as np
import pytest
from browser import Browser


@pytest.mark.parametrize("case", ["gqa", "v32", "v4"])
def test_arrays_are_transformers(root, case):
    golden = json.loads((root / f"tests/data/inspection/{case}.json").read_text())
    model = kogia.Model(root / "tests/data/models" / case, precision="exact")
    inside = model.inspect(golden["ids"], positions=golden["positions"])

    def check(ours, theirs):
        np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=1e-4)

    assert inside.layers == list(range(len(golden["cells"])))
    for layer, cells in enumerate(golden["cells"]):
        attention = inside.attention(layer)
        for row, cell in enumerate(cells):
            for weights, source in zip(attention[:2], cell["sources"], strict=False):
                expected = np.zeros_like(weights[:, row])
                expected[:, source["rows"]] = source["weights"]
                check(weights[:, row], expected)
            check(sum(np.atleast_3d(part).sum(2) for part in attention if part is not None), 1)
            lens = inside.predictions(layer)
            assert lens.ids[row, :3].tolist() == cell["lens"]["ids"]
            check(lens.logprobs[row, :3], cell["lens"]["logprobs"])
            if cell.get("index"):
                scores = inside.index_scores(layer)[row]
                check(scores[np.isfinite(scores)], cell["index"])
            if "experts" in cell:
                routes = inside.routes(layer)
                order = routes.experts[row].argsort()
                assert routes.experts[row, order].tolist() == cell["experts"]
                check(routes.weights[row, order], cell["expert_weights"])
            for side, mixing in enumerate(cell.get("mixings", [])):
                for key, values in inside.mixing(layer)._asdict().items():
                    check(values[row, side].ravel(), mixing[key])


def test_pooled_columns_still_add_up(stories, story):
    inside = stories.inspect(story * 60, layers=range(stories.layers), positions=[9000])
    scores = [
        inside.index_scores(layer)
        for layer, facts in enumerate(inside.data["model"]["layers"])
        if facts["indexed"]
    ]
    assert np.isfinite(scores[0]).sum() == 9001 // 4
    assert inside.predictions().ids[0, 0] == stories.logits(inside.ids[:9001], last=1).argmax()
    with pytest.raises(ValueError, match="layers"):
        inside.attention(99)


def test_the_page_works_inside_a_notebooks(stories, tmp_path):
    frame = stories.inspect('Once "upon" </script> &amp; a time')._repr_html_()
    # The tab cannot look into a frame of another origin, which the sandbox makes it.
    frame = frame.replace('sandbox="allow-scripts"', "", 1)
    (tmp_path / "notebook.html").write_text(f"<!DOCTYPE html><meta charset=utf-8>{frame}")
    browser = Browser()
    try:
        browser.open(tmp_path / "notebook.html")
        assert "</script> &amp; a time" in browser.evaluate("frames[0].document.body.innerText")
        assert "layer=" in browser.evaluate("frames[0].location.hash")
        assert browser.problems == []
    finally:
        browser.close()
