"""Translate the class names, settings and weights of Keras 1 into those of Keras 2."""

import re
from typing import Any

import keras
import numpy as np

from lrp._base.errors import Error
from lrp._io.models.config import ConfigEntry, entries

_RENAMED_SETTINGS = {
    "nb_filter": "filters",
    "filter_length": "kernel_size",
    "border_mode": "padding",
    "subsample": "strides",
    "subsample_length": "strides",
    "stride": "strides",
    "atrous_rate": "dilation_rate",
    "pool_length": "pool_size",
    "length": "size",
    "bias": "use_bias",
    "output_dim": "units",
    "inner_activation": "recurrent_activation",
    "p": "rate",
    "sigma": "stddev",
    "input_dtype": "dtype",
}
_KERNEL_SIDES = ("nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3")
_DROPPED_SETTINGS = re.compile(r".*init|dropout.*|consume_less|input_dim|dim_ordering|mode|nb_row|nb_col|kernel_dim.")
_MERGES = {"sum": "Add", "mul": "Multiply", "ave": "Average", "max": "Maximum", "concat": "Concatenate", "dot": "Dot"}
_DATA_FORMATS = {"tf": "channels_last", "th": "channels_first"}  # by Keras 1's `dim_ordering`


def as_keras2(model: ConfigEntry) -> ConfigEntry:
    """Rewrite a model's config in place, as Keras 2 would have written it, and return it."""
    all_entries = list(entries(model))
    dim_orderings = {entry["config"]["dim_ordering"] for entry in all_entries if "dim_ordering" in entry["config"]}
    for entry in all_entries:
        if entry["class_name"] == "Merge":
            entry.update(_translate_merge(entry["config"]))
        elif entry["class_name"] not in ("Sequential", "Model"):
            entry.update(_translate_layer(entry, dim_orderings))
    return model


def _translate_merge(old: dict[str, Any]) -> ConfigEntry:
    """Return the layer that does what Keras 1's `Merge` did with these settings."""
    if "layers" in old or old["mode_type"] != "raw" or old["mode"] not in _MERGES:
        raise _refusal(
            old["name"], "merges in a way that Keras 3 lacks: inside a Sequential, by cosine, or with a function"
        )
    new = {"name": old["name"]}
    if old["mode"] == "concat":
        new["axis"] = old["concat_axis"]
    elif old["mode"] == "dot":
        new["axes"] = old["dot_axes"]
    return {"class_name": _MERGES[old["mode"]], "config": new}


def _translate_layer(entry: ConfigEntry, dim_orderings: set[str]) -> ConfigEntry:
    """Return a layer's class name and settings in Keras 2.

    Only some layers note where their channels are. The others go by the `dim_orderings` found in the whole model.
    """
    class_name = entry["class_name"]
    old = entry["config"]
    if class_name == "ConvLSTM2D" or (class_name == "BatchNormalization" and old["mode"]):
        raise _refusal(old["name"], f"is a {class_name} of a kind that Keras 3 lacks")
    class_name = re.sub("^(Atrous)?Convolution", "Conv", class_name)
    class_name = re.sub("^SeparableConvolution", "SeparableConv", class_name)
    class_name = class_name.replace("TimeDistributedDense", "Dense")
    if not hasattr(keras.layers, class_name):  # perhaps the user's own
        return {"class_name": class_name, "config": old}

    new = {_RENAMED_SETTINGS.get(key, key): value for key, value in old.items() if not _DROPPED_SETTINGS.fullmatch(key)}
    if class_name == "Embedding":
        new |= {"input_dim": old["input_dim"], "output_dim": new.pop("units"), "dtype": None}
    kernel_size = [old[side] for side in _KERNEL_SIDES if side in old]
    if kernel_size:
        new["kernel_size"] = kernel_size
    if re.search("[23]D", class_name):
        candidates = [old["dim_ordering"]] if "dim_ordering" in old else list(dim_orderings)
        if len(candidates) != 1:
            raise _refusal(old["name"], "does not say where its channels are")
        new["data_format"] = _DATA_FORMATS[candidates[0]]
    if class_name == "ZeroPadding2D" and len(old["padding"]) == 4:
        top, bottom, left, right = old["padding"]
        new["padding"] = ((top, bottom), (left, right))
    return {"class_name": class_name, "config": new}


def _refusal(layer_name: str, reason: str) -> Error:
    return Error(f"layer '{layer_name}' {reason}. Port the model to Keras 3.")


def translate_weights(values: list[np.ndarray], variables: list[keras.Variable], layers: list[keras.Layer]) -> None:
    """Rewrite stored values in place, so that there is one for each variable, in that variable's layout.

    Keras 1 kept separate weights for each gate of a recurrent layer, and ordered the axes of kernels in other ways.
    """
    layer_by_kernel = {id(layer.kernel): layer for layer in layers if hasattr(layer, "kernel")}
    for index, variable in enumerate(variables):
        if index >= len(values):  # too few, which is reported when they are assigned
            break
        layer = layer_by_kernel.get(id(variable))
        kernel = values[index]
        if isinstance(layer, keras.layers.LSTMCell | keras.layers.GRUCell) and kernel.shape[-1] == layer.units:
            gate_order = (0, 2, 1, 3) if isinstance(layer, keras.layers.LSTMCell) else (0, 1, 2)
            cell_values = slice(index, index + 3 * len(gate_order))
            values[cell_values] = _join_gates(values[cell_values], gate_order)
        elif isinstance(layer, keras.layers.Conv1D):
            is_from_keras_1_1 = kernel.shape == (variable.shape[0], 1, *variable.shape[1:])
            values[index] = kernel[:, 0] if is_from_keras_1_1 else kernel[..., 0].T
        elif isinstance(layer, keras.layers.Conv2D | keras.layers.Conv3D) and layer.data_format == "channels_first":
            values[index] = np.moveaxis(kernel, (0, 1), (-1, -2))


def _join_gates(values: list[np.ndarray], gate_order: tuple[int, ...]) -> list[np.ndarray]:
    """Join the kernel, the recurrent kernel and the bias of each gate into those of the whole cell."""
    joined = []
    for part in range(3):
        joined.append(np.hstack([values[3 * gate + part] for gate in gate_order]))
    return joined


def correct_variance(layer: keras.layers.BatchNormalization, release: tuple[int, ...], backend: str) -> None:
    """Give a batch normalisation from before Keras 1.0.8 the variance with which it computes what it did then.

    Those releases often added epsilon to the standard deviation, and at first they stored that deviation.
    """
    if release >= (1, 0, 6) and backend != "theano":
        return
    stored = np.asarray(layer.moving_variance, "float64")
    deviation = np.sqrt(stored) if release >= (1, 0, 7) else stored
    layer.moving_variance.assign((deviation + layer.epsilon) ** 2 - layer.epsilon)
