"""`lrp demo`: a small trained model explains digits that it has never seen. See README.md for their origin."""

from pathlib import Path
from tempfile import TemporaryDirectory

import keras
import numpy as np
from matplotlib import pyplot

from lrp._base.errors import Error
from lrp._explain import explain
from lrp._export import export
from lrp._report import report

HERE = Path(__file__).parent
SHOWN = [0, 2, 3, 4, 7, 8]


def run(folder: Path) -> tuple[Path, Path]:
    """Write a picture of a few heatmaps and a report of all into `folder`, and return their paths."""
    model = keras.saving.load_model(HERE / "mnist.keras", compile=False)
    with np.load(HERE / "digits.npz") as samples:
        digits = samples["digits"]
        labels = samples["labels"]

    figure = explain(model, digits[[np.argmax(labels == label) for label in SHOWN]]).plot()

    picture = folder / "lrp-demo.png"
    try:
        figure.savefig(picture, dpi=120, metadata={"Software": "lrp"})
    except OSError as error:
        raise Error(f"Cannot write {picture}: {error.strerror}. Run the demo in a writable folder.") from error
    finally:
        pyplot.close(figure)
    with TemporaryDirectory() as scratch:
        maps = export(model, digits, Path(scratch, "maps.zarr"), layers="auto", labels=labels, progress=False)
        return picture, report(maps, folder / "lrp-demo.html", model, class_names=[f"digit {n}" for n in range(10)])
