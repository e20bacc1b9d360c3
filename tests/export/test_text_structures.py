"""A text's map is one array, in whatever structure the model takes its only input."""

import keras
import numpy as np
import pytest

import lrp
from tests.support.tiny import assert_same, dense


@pytest.mark.thorough
@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: {"note": x}], ids=["list", "dict"])
def test_a_text_in_a_container_of_one_is_exported(wrap, tmp_path):
    text = keras.Input((), dtype="string", name="note")
    counts = keras.layers.TextVectorization(vocabulary=["dull", "film"], output_mode="count")(text)
    model = keras.Model(wrap(text), dense([0, -2, 3])(counts))
    maps = lrp.export(model, wrap(np.array(["dull film", "film dull"])), tmp_path / "maps")
    assert_same(maps[:].relevance, [[-2, 3], [3, -2]])
