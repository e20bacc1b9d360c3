"""Run the notebooks, or those named, and store them with small outputs: python notebooks/execute.py [NOTEBOOK...]"""

import base64
import io
import os
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

FOLDER = Path(__file__).resolve().parent
LARGE_PICTURE = 80_000  # bytes


def executed(path: Path) -> nbformat.NotebookNode:
    """The notebook with fresh outputs, made with this checkout's `lrp`. A cell that fails raises."""
    notebook = nbformat.read(path, as_version=4)
    # Without an outer choice of backend, the kernel shows figures inline.
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    environment |= {"PYTHONPATH": str(FOLDER.parent), "TF_CPP_MIN_LOG_LEVEL": "3"}
    client = NotebookClient(
        notebook, timeout=900, record_timing=False, coalesce_streams=True, resources={"metadata": {"path": FOLDER}}
    )
    return client.execute(env=environment)


def tidy(notebook: nbformat.NotebookNode) -> None:
    """Drop progress bars, send logs and warnings to the terminal, and store photographs as JPEG."""
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type != "code":
            continue
        log = "".join(output.text for output in cell.outputs if output.get("name") == "stderr")
        sys.stderr.writelines(line for line in log.splitlines(keepends=True) if "\x1b" not in line)
        cell.outputs = [output for output in cell.outputs if _worth_keeping(output)]
        for data in (output.get("data", {}) for output in cell.outputs):
            if len(picture := base64.b64decode(data.get("image/png", ""))) > LARGE_PICTURE:
                smaller = io.BytesIO()
                Image.open(io.BytesIO(picture)).convert("RGB").save(smaller, "jpeg", quality=80, subsampling=0)
                data["image/jpeg"] = base64.b64encode(smaller.getvalue()).decode()
                del data["image/png"]


def _worth_keeping(output: nbformat.NotebookNode) -> bool:
    data = output.get("data", {})
    is_progress = output.output_type == "display_data" and not any(kind.startswith("image/") for kind in data)
    return output.get("name") != "stderr" and not is_progress


if __name__ == "__main__":
    for path in [Path(name) for name in sys.argv[1:]] or sorted(FOLDER.glob("*.ipynb")):
        started = time.monotonic()
        notebook = executed(path)
        tidy(notebook)
        nbformat.write(notebook, path)
        print(f"{path.name}: {time.monotonic() - started:.0f} s, {path.stat().st_size // 1000} kB", flush=True)
