"""Rebuild a model of Keras 1 or 2 layer by layer, since Keras 3 reads their graphs only in part."""

import keras

from lrp._base.errors import Error
from lrp._base.private_api import safe_mode
from lrp._io.models import keras1
from lrp._io.models.advice import REBUILD
from lrp._io.models.allow_list import AllowList
from lrp._io.models.config import ConfigEntry, decode
from lrp._io.models.files import ModelFile
from lrp._io.models.keras2_graph import connect_layers
from lrp._io.models.keras2_layers import make_layer
from lrp._io.models.keras2_operations import OPERATION_LAYERS, TensorFunction, make_operation
from lrp._io.models.keras2_weights import Keras2Structure, load_weights
from lrp._io.models.masks import check_inner_attention

_MODEL_CLASSES = ("Sequential", "Functional", "Model")


def load_keras2(file: ModelFile, allow_list: AllowList) -> keras.Model:
    """Build the model that a file of Keras 1 or 2 describes, and load its weights."""
    config = decode(file.config)
    if file.release < (2,):
        config = keras1.as_keras2(config)
    builder = _Keras2Builder(file, allow_list)
    with safe_mode(not allow_list.trust), keras.saving.custom_object_scope(allow_list.custom_objects):
        model: keras.Model = builder.make(config)

    structure = builder.structure
    if model not in structure.layers_of or not model.built:
        raise Error(f"the file does not give the model's layers and input shape. {REBUILD}")
    if file.release < (2, 10):
        for layer in structure.class_names:
            if isinstance(layer, keras.Layer) and layer not in structure.layers_of:
                check_inner_attention(layer)
    load_weights(model, file, structure)
    return model


class _Keras2Builder:
    """A _Keras2Builder makes layers and models from their entries, and notes what is needed to find their weights."""

    def __init__(self, file: ModelFile, allow_list: AllowList) -> None:
        self.file = file
        self.allow_list = allow_list
        self.structure = Keras2Structure()

    def make(self, entry: ConfigEntry) -> keras.Layer | TensorFunction:
        """Make the layer, the model or the TensorFlow operation that an entry describes."""
        class_name = entry["class_name"]
        if class_name in OPERATION_LAYERS:
            return make_operation(entry["config"])
        if class_name in _MODEL_CLASSES:
            layer = self._make_model(entry)
        else:
            layer = make_layer(entry, self.file, self.allow_list, make_inner=self.make)
        self.structure.class_names[layer] = class_name
        return layer

    def _make_model(self, entry: ConfigEntry) -> keras.Model:
        if isinstance(entry["config"], list):  # a Sequential model before Keras 2.2.3
            entry = entry | {"config": {"layers": entry["config"], "name": entry.get("name")}}
        settings = entry["config"]
        layers = [self.make(layer_entry) for layer_entry in settings["layers"]]
        if entry["class_name"] == "Sequential":
            model = _make_sequential(entry, layers)
        else:
            model = connect_layers(entry, layers, self.file.release)
        self.structure.layers_of[model] = [layer for layer in layers if isinstance(layer, keras.Layer)]
        if not settings.get("trainable", True):
            self.structure.frozen.add(model)
        return model


def _make_sequential(entry: ConfigEntry, layers: list[keras.Layer | TensorFunction]) -> keras.Model:
    """Make a Sequential model, with an input in front if the file tells its shape."""
    settings = entry["config"]
    first_entry = settings["layers"][0]
    shape = _input_shape(first_entry) or settings.get("build_input_shape")
    if shape and not isinstance(layers[0], keras.layers.InputLayer):
        dtype = first_entry["config"].get("dtype")
        model_input = keras.Input(batch_shape=shape, dtype=dtype if isinstance(dtype, str) else None)
        layers = [model_input, *layers]
    return keras.Sequential(layers, name=settings.get("name"))


def _input_shape(entry: ConfigEntry) -> list[int | None] | None:
    """Return the input shape that a layer notes, or for a nested model the one that its first layer notes."""
    settings = entry["config"]
    if entry["class_name"] not in _MODEL_CLASSES:
        return settings.get("batch_input_shape")
    layer_entries = settings if isinstance(settings, list) else settings["layers"]
    return _input_shape(layer_entries[0])
