"""Make the layer of Keras 3 that computes what a layer of Keras 2 did."""

import re
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from lrp._base.errors import Error
from lrp._io.models.advice import CUSTOM_OBJECTS, REBUILD
from lrp._io.models.allow_list import AllowList
from lrp._io.models.bytecode import stored_function
from lrp._io.models.config import ConfigEntry, entries
from lrp._io.models.files import ModelFile
from lrp._io.models.masks import Unmask, UnmaskingLambda, hand_on_masks
from lrp._io.models.settings import as_resizing, with_same_attention_axes

# Settings that have no effect on a trained model's output.
_TRAINING_ONLY_ENDINGS = ("_initializer", "_regularizer", "_constraint")
_UNUSED_SETTINGS = (
    *("batch_input_shape", "input_length", "implementation", "fused", "query_shape", "key_shape", "value_shape"),
    *("rng_type", "robust_masking", "softmax_robust_masking", "has_input_vocabulary"),  # Keras 3 always masks robustly
)
# Settings that Keras 3 has dropped, with the one value at which nothing changes.
_NEUTRAL_VALUES = {
    "time_major": False,
    "ragged": False,
    "causal": False,
    "optional": False,
    "renorm": False,
    "virtual_batch_size": None,
}
# The layers that no longer take `groups`, by the beginnings of their names.
_WITHOUT_GROUPS = ("DepthwiseConv", "SeparableConv", "Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose")


@keras.saving.register_keras_serializable("lrp")
def keras2_hard_sigmoid(x: tf.Tensor) -> tf.Tensor:
    """Compute Keras 2's hard sigmoid, which has a slope of 1/5 where that of Keras 3 has one of 1/6."""
    return keras.ops.hard_sigmoid(x * 1.2)


_ACTIVATIONS = {"hard_sigmoid": keras2_hard_sigmoid, "softmax_v2": "softmax"}


@keras.saving.register_keras_serializable("lrp")
class CornerUpSampling(keras.layers.UpSampling2D):
    """A CornerUpSampling interpolates bilinearly as TensorFlow 1 did.

    That lines up the corners of the first pixels, where later releases line up their centres.
    """

    def call(self, x: tf.Tensor) -> tf.Tensor:
        channels_first = self.data_format == "channels_first"
        if channels_first:
            x = tf.transpose(x, (0, 2, 3, 1))
        size = [side * factor for side, factor in zip(keras.ops.shape(x)[1:3], self.size, strict=True)]
        y = tf.cast(tf.raw_ops.ResizeBilinear(images=x, size=size, half_pixel_centers=False), x.dtype)
        return tf.transpose(y, (0, 3, 1, 2)) if channels_first else y


def make_layer(
    entry: ConfigEntry, file: ModelFile, allow_list: AllowList, make_inner: Callable[[ConfigEntry], keras.Layer]
) -> keras.Layer:
    """Make a layer from its entry. `make_inner` makes the layers that it wraps."""
    class_name = entry.get("registered_name") or entry["class_name"]
    settings = _common_settings(entry, class_name, allow_list)
    custom_class = allow_list.find_registered(class_name)
    if custom_class is not None:
        return _make_custom_layer(custom_class, settings, file, allow_list)
    substitute = _make_substitute(class_name, settings, file, allow_list)
    if substitute is not None:
        return substitute

    if class_name == "SyncBatchNormalization":
        class_name = "BatchNormalization"
    layer_class = _keras3_class(class_name, settings, file)
    settings = with_same_attention_axes(layer_class, _keras3_settings(class_name, settings), file)
    _make_inner_layers(settings, make_inner)
    trainable = settings.pop("trainable", True)  # which not every class takes
    layer = layer_class(**allow_list.checked_settings(layer_class, settings))
    if not trainable:
        layer.trainable = False
    _restore_masking(layer, class_name, entry, file.release)
    return layer


def _common_settings(entry: ConfigEntry, class_name: str, allow_list: AllowList) -> dict[str, object]:
    """Return a copy of a layer's settings, with those translated that any layer may have, also the user's own."""
    settings = {**entry["config"]}
    if class_name != "InputLayer":
        settings.pop("batch_input_shape", None)
    if isinstance(settings.get("dtype"), dict):  # a policy, such as mixed precision
        settings["dtype"] = settings["dtype"]["config"]["name"]
    for key in ("activation", "recurrent_activation"):
        name = settings.get(key)
        if isinstance(name, str):
            settings[key] = allow_list.find_function(name) or _ACTIVATIONS.get(name, name)
    return settings


def _make_inner_layers(settings: dict[str, Any], make_inner: Callable[[ConfigEntry], keras.Layer]) -> None:
    """Replace the entries of layers among the settings with those layers."""
    for key in ("layer", "backward_layer", "cell", "activation"):
        if isinstance(settings.get(key), dict):
            settings[key] = make_inner(settings[key])
    if "cells" in settings:
        settings["cells"] = [make_inner(cell) for cell in settings["cells"]]


def _make_custom_layer(
    custom_class: type[keras.Layer], settings: dict[str, object], file: ModelFile, allow_list: AllowList
) -> keras.Layer:
    settings = with_same_attention_axes(custom_class, settings, file)
    layer = custom_class.from_config(allow_list.checked_settings(custom_class, settings))
    if not isinstance(layer, keras.Layer):
        raise Error(f"the class of layer '{settings.get('name')}' is not from Keras 3. Derive it from keras.Layer.")
    return layer


def _make_substitute(
    class_name: str, settings: dict[str, object], file: ModelFile, allow_list: AllowList
) -> keras.Layer | None:
    """Make a layer whose class Keras 3 lacks, or has with another meaning. Return None for any other class."""
    name_and_dtype = allow_list.checked_dict({"name": settings.get("name"), "dtype": settings.get("dtype")})
    match class_name:
        case "RandomCrop":
            if file.release < (2, 7):
                raise Error(
                    f"layer '{settings['name']}' resizes and then crops, as no layer of Keras 3 does. {REBUILD}"
                )
            resizing = as_resizing(_keras3_settings(class_name, settings))
            return keras.layers.Resizing(**allow_list.checked_dict(resizing))
        case "RandomHeight" | "RandomWidth":
            return keras.layers.Identity(**name_and_dtype)
        case "Identity":
            return Unmask(**name_and_dtype)
        case "ThresholdedReLU":
            return keras.layers.ReLU(threshold=settings["theta"], **name_and_dtype)
        case "Lambda":
            lambda_class = UnmaskingLambda if _is_standalone(file) else keras.layers.Lambda
            function = _lambda_function(settings, "function", allow_list)
            mask = None if settings.get("mask") is None else _lambda_function(settings, "mask", allow_list)
            return lambda_class(function, mask=mask, arguments=settings.get("arguments"), **name_and_dtype)
    return None


def _lambda_function(settings: dict[str, Any], setting: str, allow_list: AllowList) -> Callable:
    """Return a Lambda layer's "function" or "mask", which is stored as bytecode or by its name."""
    layer_name = settings["name"]
    stored = settings[setting]
    if settings[f"{setting}_type"] == "lambda":
        return stored_function(stored, allow_list, layer_name, setting)
    stand_in = allow_list.custom_objects.get(layer_name) if setting == "function" else None
    function = stand_in or allow_list.find_function(stored)
    if function is None:
        raise Error(f"layer '{layer_name}' uses '{stored}', which is not part of Keras. {CUSTOM_OBJECTS}")
    return function


def _keras3_class(class_name: str, settings: dict[str, object], file: ModelFile) -> type[keras.Layer]:
    """Return the class for one of Keras 2's own layers. It has yet to be checked against the allow-list."""
    layer_class = getattr(keras.layers, class_name, None)
    if not isinstance(layer_class, type):
        raise Error(
            f"layer '{settings.get('name')}' is a '{class_name}', which is not part of Keras 3. {CUSTOM_OBJECTS}"
        )
    if class_name == "UpSampling2D" and settings.get("interpolation") == "bilinear":
        return _bilinear_upsampling_class(str(settings["name"]), file)
    return layer_class


def _bilinear_upsampling_class(layer_name: str, file: ModelFile) -> type[keras.Layer]:
    """Return the class that interpolates as the file's backend did, and refuse the layer if that is not known."""
    if file.weights.backend == "theano":
        raise Error(f"layer '{layer_name}' ran on Theano, which interpolates in another way. Port it to Keras 3.")
    if file.version == "2.2.4-tf" and not _is_from_tensorflow_2(file):
        raise Error(
            f"layer '{layer_name}' interpolates, which TensorFlow 1 and 2 did in different ways, and the file does not "
            "tell that TensorFlow 2 saved it. If it did, pass "
            "custom_objects={'UpSampling2D': keras.layers.UpSampling2D}. Otherwise, port the model to Keras 3."
        )
    return CornerUpSampling if _is_standalone(file) else keras.layers.UpSampling2D


def _is_from_tensorflow_2(file: ModelFile) -> bool:
    """Tell whether a file from Keras 2.2.4-tf is known to be from TensorFlow 2.

    TensorFlow 1.13 to 2.1 all give their Keras that version, but the initialisers of TensorFlow 1 note a dtype.
    """
    initializers = [entry for entry in entries(file.config) if entry["class_name"] in ("GlorotUniform", "Zeros")]
    return bool(initializers) and not any("dtype" in entry["config"] for entry in initializers)


def _is_standalone(file: ModelFile) -> bool:
    """Tell whether the file is from the Keras that ran on several backends, and not from the one inside TensorFlow."""
    return file.release < (2, 4) and not file.version.endswith("-tf")


def _keras3_settings(class_name: str, old: dict[str, object]) -> dict[str, object]:
    """Translate the settings of one of Keras 2's own layers, and refuse those that Keras 3 cannot follow."""
    neutral_values: dict[str, object] = dict(_NEUTRAL_VALUES)
    if class_name.startswith(_WITHOUT_GROUPS):
        neutral_values["groups"] = 1
    for key, neutral in neutral_values.items():
        if old.get(key, neutral) != neutral:
            raise Error(f"layer '{old.get('name')}' has {key}={old[key]}, which Keras 3 lacks. {REBUILD}")
    dropped = {*neutral_values, *_UNUSED_SETTINGS}
    new = {key: value for key, value in old.items() if key not in dropped and not key.endswith(_TRAINING_ONLY_ENDINGS)}

    if class_name == "InputLayer":
        new["batch_shape"] = old["batch_input_shape"]
    elif class_name == "LeakyReLU":
        new["negative_slope"] = new.pop("alpha")
    elif class_name == "BatchNormalization":
        axes = old["axis"]
        if isinstance(axes, list | tuple):
            if len(axes) > 1:
                raise Error(f"layer '{old.get('name')}' normalises several axes, which Keras 3 cannot. {REBUILD}")
            new["axis"] = axes[0]
    elif class_name in ("GRU", "GRUCell"):
        new.setdefault("reset_after", False)
    elif class_name == "Flatten":
        new.setdefault("data_format", "channels_last")
    elif re.fullmatch("SpatialDropout.D", class_name):
        new.pop("noise_shape", None)
    return new


def _restore_masking(layer: keras.Layer, class_name: str, entry: ConfigEntry, release: tuple[int, ...]) -> None:
    """Let one of Keras's own layers treat masks as it did in the file's release."""
    hand_on_masks(layer)
    if class_name in ("Normalization", "Rescaling"):
        layer.supports_masking = False
    if class_name == "Bidirectional" and release < (2, 4) and "time_major" not in entry["config"]["layer"]["config"]:
        # Only TensorFlow's own Keras, which has that setting, put zeros at the masked steps.
        layer.forward_layer.zero_output_for_mask = False
        layer.backward_layer.zero_output_for_mask = False
