"""The modules that define a model's own layers."""

from pathlib import Path

import pytest

import lrp

from .saved import KERAS2, assert_as_in_keras2

SCALE_MODULE = """
import keras
from keras.layers import Dense

class Scale(keras.layers.Layer):
    def build(self, shape):
        self.factor = self.add_weight(name="factor", shape=shape[-1:])

    def call(self, x):
        return x * self.factor
"""


def test_custom_objects_come_from_a_path_a_name_or_a_dict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scale_layer.py").write_text(SCALE_MODULE)
    model = lrp.load_model(KERAS2 / "custom.h5", custom_objects="scale_layer.py")
    assert_as_in_keras2(model, "custom")
    model.save("custom.keras")
    with pytest.raises(lrp.Error, match="'Scale'.*--custom-objects"):
        lrp.load_model("custom.keras")
    for objects in ("scale_layer", {"Scale": type(model.layers[1])}):
        assert_as_in_keras2(lrp.load_model("custom.keras", custom_objects=objects), "custom")
    with pytest.raises(lrp.Error, match="Importing no_such_module failed"):
        lrp.load_model("custom.keras", custom_objects="no_such_module")
