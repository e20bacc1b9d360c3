"""The expected outputs in `keras2/` are those of Keras 2.14 itself; `keras2/make.py` wrote them."""

from pathlib import Path

import keras
import numpy as np

KERAS2 = Path(__file__).parent / "keras2"


def assert_as_in_keras2(model, name):
    with np.load(KERAS2 / "expected.npz") as expected:
        x = [expected[key] for key in expected if key.startswith(f"{name}.x")]
        np.testing.assert_allclose(model(x if len(x) > 1 else x[0]), expected[f"{name}.y"], rtol=1e-4, atol=1e-5)


def dense(*layers):
    return keras.Sequential([keras.Input((3,)), *layers, keras.layers.Dense(2)])
