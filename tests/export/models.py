"""Small models, and checks on what was exported from them."""

from pathlib import Path

import keras
import numpy as np
from keras import layers

from lrp._base import nest
from lrp._export.explainer import Explainer


def seeded(model, seed=0):
    random = np.random.default_rng(seed)
    model.set_weights([random.normal(0, 0.3, weight.shape) for weight in model.get_weights()])
    return model


def image_model(shape=(6, 6, 3), activation="relu", seed=0):
    stack = [layers.Rescaling(1 / 255), layers.Conv2D(4, 3, activation=activation), layers.GlobalMaxPooling2D()]
    return seeded(keras.Sequential([keras.Input(shape), *stack, layers.Dense(3, activation="softmax")]), seed)


def two_inputs():
    signal, ids = keras.Input((4,), name="signal"), keras.Input((3,), dtype="int32", name="ids")
    joined = layers.Concatenate()([signal, layers.Flatten()(layers.Embedding(5, 2)(ids))])
    return seeded(keras.Model([signal, ids], layers.Dense(3)(joined)))


def assert_same(found, expected):
    """Up to the rounding that another batch size or processor brings."""
    np.testing.assert_array_equal(found.target, expected.target)
    np.testing.assert_allclose(found.score, expected.score, rtol=1e-4, atol=1e-5)
    for ours, theirs in zip(nest.leaves(found.relevance), nest.leaves(expected.relevance), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def snapshot(folder):
    files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def watch_inputs(monkeypatch, see):
    """Call `see` with each batch of the only input that an export explains."""
    attempt = Explainer.attempt

    def watched(explainer, batch):
        see(batch.inputs[""])
        return attempt(explainer, batch)

    monkeypatch.setattr(Explainer, "attempt", watched)
