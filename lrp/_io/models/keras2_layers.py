"""The Keras 3 layer that computes what a Keras 2 layer did."""

import re
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from lrp._base.errors import Error
from lrp._io.models.bytecode import stored_function
from lrp._io.models.files import ModelFile
from lrp._io.models.fixes import CUSTOM_OBJECTS, REBUILD
from lrp._io.models.keras1 import entries
from lrp._io.models.masks import Unmask, UnmaskingLambda, hand_on_masks
from lrp._io.models.names import Names
from lrp._io.models.settings import as_resizing, with_same_attention_axes

# Settings that have no effect on a trained model's output.
_TRAINING_ONLY = ("_initializer", "_regularizer", "_constraint")
_UNUSED = (
    *("batch_input_shape", "input_length", "implementation", "fused", "query_shape", "key_shape", "value_shape"),
    *("rng_type", "robust_masking", "softmax_robust_masking", "has_input_vocabulary"),  # Keras 3 always masks robustly
)
# Settings that Keras 3 has dropped, with the one value at which nothing changes.
_DROPPED = {
    "time_major": False,
    "ragged": False,
    "causal": False,
    "optional": False,
    "renorm": False,
    "virtual_batch_size": None,
}
_UNGROUPED = ("DepthwiseConv", "SeparableConv", "Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose")


@keras.saving.register_keras_serializable("lrp")
def keras2_hard_sigmoid(x: tf.Tensor) -> tf.Tensor:
    """Keras 2's hard sigmoid has a slope of 1/5, and that of Keras 3 one of 1/6."""
    return keras.ops.hard_sigmoid(x * 1.2)


_ACTIVATIONS = {"hard_sigmoid": keras2_hard_sigmoid, "softmax_v2": "softmax"}


@keras.saving.register_keras_serializable("lrp")
class CornerUpSampling(keras.layers.UpSampling2D):
    """Bilinear as in TensorFlow 1, which lines up the first pixels' corners where later releases line up centres."""

    def call(self, x: tf.Tensor) -> tf.Tensor:
        channels_first = self.data_format == "channels_first"
        x = tf.transpose(x, (0, 2, 3, 1)) if channels_first else x
        size = [side * factor for side, factor in zip(keras.ops.shape(x)[1:3], self.size, strict=True)]
        y = tf.cast(tf.raw_ops.ResizeBilinear(images=x, size=size, half_pixel_centers=False), x.dtype)
        return tf.transpose(y, (0, 3, 1, 2)) if channels_first else y


def make_layer(entry: dict[str, Any], file: ModelFile, names: Names, make: Callable) -> keras.Layer:
    """Make a layer from its class name and settings; `make` makes the layers that it wraps."""
    kind, config = entry.get("registered_name") or entry["class_name"], entry["config"]
    config = {key: value for key, value in config.items() if key != "batch_input_shape" or kind == "InputLayer"}
    if isinstance(config.get("dtype"), dict):
        config["dtype"] = config["dtype"]["config"]["name"]
    for key in ("activation", "recurrent_activation"):
        if isinstance(name := config.get(key), str):
            config[key] = names.function(name) or _ACTIVATIONS.get(name, name)
    if (custom := names.registered(kind)) is not None:
        layer = custom.from_config(names.settings(custom, with_same_attention_axes(custom, config, file)))
        if not isinstance(layer, keras.Layer):
            raise Error(f"the class of layer '{config.get('name')}' is not from Keras 3. Derive it from keras.Layer.")
        return layer

    named = names.checked({"name": config.get("name"), "dtype": config.get("dtype")})
    if kind == "RandomCrop":
        if file.release < (2, 7):
            raise Error(f"layer '{config['name']}' resizes and then crops, as no layer of Keras 3 does. {REBUILD}")
        return keras.layers.Resizing(**names.checked(as_resizing(_modern(kind, config))))
    if kind in ("RandomHeight", "RandomWidth"):
        return keras.layers.Identity(**named)
    if kind == "Identity":
        return Unmask(**named)
    if kind == "ThresholdedReLU":
        return keras.layers.ReLU(threshold=config["theta"], **named)
    kind = {"SyncBatchNormalization": "BatchNormalization"}.get(kind, kind)
    layer_class = getattr(keras.layers, kind, None)
    if not isinstance(layer_class, type):
        raise Error(f"layer '{config.get('name')}' is a '{kind}', which is not part of Keras 3. {CUSTOM_OBJECTS}")
    if kind == "Lambda":
        return _lambda(config, file, names, named)
    if kind == "UpSampling2D" and config.get("interpolation") == "bilinear":
        layer_class = _bilinear_upsampling(config["name"], file)
    config = with_same_attention_axes(layer_class, _modern(kind, config), file)
    for key in ("layer", "backward_layer", "cell", "activation"):
        if isinstance(config.get(key), dict):
            config[key] = make(config[key])
    if "cells" in config:
        config["cells"] = [make(cell) for cell in config["cells"]]
    trainable = config.pop("trainable", True)  # which not every class takes
    layer = layer_class(**names.settings(layer_class, config))
    hand_on_masks(layer)
    if kind in ("Normalization", "Rescaling"):
        layer.supports_masking = False
    if not trainable:
        layer.trainable = False
    if kind == "Bidirectional" and file.release < (2, 4) and "time_major" not in entry["config"]["layer"]["config"]:
        # Only TensorFlow's own Keras, which has that setting, put zeros at the masked steps.
        layer.forward_layer.zero_output_for_mask = layer.backward_layer.zero_output_for_mask = False
    return layer


def _bilinear_upsampling(name: str, file: ModelFile) -> type[keras.Layer]:
    if file.weights.backend == "theano":
        raise Error(f"layer '{name}' ran on Theano, which interpolates in another way. Port it to Keras 3.")
    if file.version == "2.2.4-tf" and not _is_from_tensorflow_2(file):
        raise Error(
            f"layer '{name}' interpolates, which TensorFlow 1 and 2 did in different ways, and the file does not tell "
            "that TensorFlow 2 saved it. If it did, pass custom_objects={'UpSampling2D': keras.layers.UpSampling2D}. "
            "Otherwise, port the model to Keras 3."
        )
    return CornerUpSampling if _is_standalone(file) else keras.layers.UpSampling2D


def _is_from_tensorflow_2(file: ModelFile) -> bool:
    """TensorFlow 1.13 to 2.1 all call their Keras 2.2.4-tf, but the initialisers of TensorFlow 1 note a dtype."""
    initializers = [entry for entry in entries(file.config) if entry["class_name"] in ("GlorotUniform", "Zeros")]
    return bool(initializers) and not any("dtype" in entry["config"] for entry in initializers)


def _is_standalone(file: ModelFile) -> bool:
    """Whether the file is from the Keras that ran on several backends, and not from the one inside TensorFlow."""
    return file.release < (2, 4) and not file.version.endswith("-tf")


def _modern(kind: str, config: dict[str, Any]) -> dict[str, Any]:
    dropped: dict[str, object] = _DROPPED | ({"groups": 1} if kind.startswith(_UNGROUPED) else {})
    for key, harmless in dropped.items():
        if config.get(key, harmless) != harmless:
            raise Error(f"layer '{config.get('name')}' has {key}={config[key]}, which Keras 3 lacks. {REBUILD}")
    modern = {
        key: value
        for key, value in config.items()
        if key not in dropped and key not in _UNUSED and not key.endswith(_TRAINING_ONLY)
    }
    if kind == "InputLayer":
        modern["batch_shape"] = config["batch_input_shape"]
    elif kind == "LeakyReLU":
        modern["negative_slope"] = modern.pop("alpha")
    elif kind == "BatchNormalization" and isinstance(config["axis"], list | tuple):
        if len(config["axis"]) > 1:
            raise Error(f"layer '{config.get('name')}' normalises several axes, which Keras 3 cannot. {REBUILD}")
        modern["axis"] = config["axis"][0]
    elif kind in ("GRU", "GRUCell"):
        modern.setdefault("reset_after", False)
    elif kind == "Flatten":
        modern.setdefault("data_format", "channels_last")
    elif re.fullmatch("SpatialDropout.D", kind):
        modern.pop("noise_shape", None)
    return modern


def _lambda(config: dict[str, Any], file: ModelFile, names: Names, named: dict[str, Any]) -> keras.Layer:
    kind = UnmaskingLambda if _is_standalone(file) else keras.layers.Lambda
    function = _function(config, "function", names)
    mask = None if config.get("mask") is None else _function(config, "mask", names)
    return kind(function, mask=mask, arguments=config.get("arguments"), **named)


def _function(config: dict[str, Any], setting: str, names: Names) -> Callable:
    """A Lambda layer's "function" or "mask", which is stored as bytecode or by its name."""
    layer, stored = config["name"], config[setting]
    if config[f"{setting}_type"] == "lambda":
        return stored_function(stored, names, layer, setting)
    function = names.custom_objects.get(layer) if setting == "function" else None
    function = function or names.function(stored)
    if function is None:
        raise Error(f"layer '{layer}' uses '{stored}', which is not part of Keras. {CUSTOM_OBJECTS}")
    return function
