"""Write what users keep, in every format, into a folder named after the release. These files are kept for good.

Run it once for each release, with that release on the path: `python tests/io/store/stores/make.py`. The two stores
beside this file come from an earlier commit that also called itself 0.1.0.
"""

import contextlib
import pickle
import tempfile
from pathlib import Path

import keras
import numpy as np
from PIL import Image

import lrp

SAMPLES = {"ant/1.npy": [2.0, 3.0], "ant/2.npy": [-4.0, 2.0], "bee/3.npy": [3.0, 1.0]}
PIXELS = np.random.default_rng(0).uniform(size=(2, 4, 4, 3))


def table_model():
    """The hidden layer doubles the second value, so that z = x W with W = [[1, -1], [2, 0.5]]."""
    stack = [keras.layers.Dense(2, use_bias=False, name=name) for name in ("hidden", "scores")]
    model = keras.Sequential([keras.Input((2,)), *stack])
    model.set_weights([np.diag([1, 2]), np.array([[1, -1], [1, 0.25]])])
    return model


def image_model():
    """Its score is the sum of its four pixels."""
    scores = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones", name="scores")
    return keras.Sequential([keras.Input((2, 2, 1)), keras.layers.Flatten(), scores])


def deeper_model():
    """It has no biases, so its maps add up to its scores."""
    stack = [keras.layers.Conv2D(3, 2, activation="relu", use_bias=False, name=name) for name in ("first", "second")]
    stack += [keras.layers.Flatten(), keras.layers.Dense(2, use_bias=False, name="scores")]
    model, random = keras.Sequential([keras.Input((4, 4, 3)), *stack]), np.random.default_rng(0)
    model.set_weights([random.uniform(-0.5, 1, weight.shape) for weight in model.weights])
    return model


def write_inputs():
    for name, values in SAMPLES.items():
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        np.save(Path("data", name), values)
    Path("photos").mkdir()
    Image.fromarray(np.full((2, 2), 10, "uint8")).save("photos/1.png")
    Image.fromarray(np.arange(64, dtype="uint8").reshape(8, 8) ** 2).save("photos/2.png")


def write_results(folder):
    model, summary = table_model(), {"layers": "hidden", "labels": "folders"}
    lrp.export(model, "data", folder / "references.zarr", baseline=1, **summary)
    lrp.export(model, "data", folder / "references_npy", baseline=1, format="npy", **summary)
    lrp.export(image_model(), "photos", folder / "photos.zarr", rules=lrp.rules.Z())
    lrp.export(deeper_model(), PIXELS, folder / "default.zarr")
    x = np.array(list(SAMPLES.values()))
    analyzer = lrp.Analyzer(model, {"hidden": lrp.rules.Z(), "scores": lrp.rules.AlphaBeta(2, 1)})
    (folder / "rules.json").write_text(analyzer.plan(x).to_json())
    explanations = {
        "rules": lrp.explain(model, x, rules=lrp.rules.Z(), layers=["hidden"]),
        "references": lrp.explain(model, x, baseline=1),
    }
    (folder / "explanations.pickle").write_bytes(pickle.dumps(explanations))


def interrupted(samples):
    yield from samples
    raise KeyboardInterrupt


def questions():
    """Return a model, its inputs and the options of an export, for each way to say what is explained."""
    steps = keras.Sequential([keras.Input((2, 2)), keras.layers.Dense(3, use_bias=False, name="scores")])
    steps.set_weights([np.array([[1, -1, 2], [2, 0.5, -1]])])
    x = np.arange(-5, 7, dtype="float32").reshape(3, 2, 2)
    return (
        steps,
        x,
        {
            "position": {"target": [2, 0, 1], "contrast": True, "position": -1, "rules": lrp.rules.Z()},
            "region": {"target": 0, "region": np.array([0, 1]), "background": x[:2] / 2},
        },
    )


def write_unfinished(folder):
    model, x, options = questions()
    for name in options:
        with contextlib.suppress(KeyboardInterrupt):
            lrp.export(model, interrupted(x[:2]), folder / f"unfinished_{name}.zarr", **options[name])


def write_more_pickles(folder):
    x = np.array(list(SAMPLES.values()))
    analyzer = lrp.Analyzer(table_model(), lrp.rules.Z())
    unread, read = (lrp.export(analyzer, x, "pickled.zarr")[0] for _ in range(2))
    dict(read.rules)  # A store's rules are made on first use, and are then pickled too.
    (folder / "results.pickle").write_bytes(pickle.dumps({"unread": unread, "read": read, "ledger": analyzer.audit(x)}))


if __name__ == "__main__":
    release = Path(__file__).parent.resolve() / lrp.__version__
    release.mkdir()
    with tempfile.TemporaryDirectory() as inputs, contextlib.chdir(inputs):
        write_inputs()
        write_results(release)
        write_unfinished(release)
        write_more_pickles(release)
