import re

import nbformat
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient


def test_the_notebook_trains_plots_inspects_and_fine_tunes(root, tmp_path):
    notebook = nbformat.read(root / "examples/tiny_v4.ipynb", as_version=4)
    kernels = AsyncKernelManager(transport="ipc", ip=str(tmp_path / "socket"))
    client = NotebookClient(notebook, kernels, timeout=300)
    client.execute(cwd=tmp_path, cleanup_kc=True)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output.text for output in outputs if output.get("name") == "stdout")
    shown = [output.data for output in outputs if "data" in output]

    assert float(re.search(r"validation loss ([\d.]+)", printed)[1]) < 0.5  # from 6
    assert "One day Cleo swam" in printed
    assert sum("image/png" in data for data in shown) == 3
    assert sum(data.get("text/html", "").startswith("<iframe") for data in shown) == 1
    assert "whale - It eats squid.\nseal - It eats fish.\n" in printed
