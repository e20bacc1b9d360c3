"""Keras 1's names and layouts, as those of Keras 2."""

import re
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from lrp._base.errors import Error

Entry = dict[str, Any]

_NAMES = {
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
_SIDES = ("nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3")
_UNUSED = re.compile(r".*init|dropout.*|consume_less|input_dim|dim_ordering|mode|nb_row|nb_col|kernel_dim.")
_MERGES = {"sum": "Add", "mul": "Multiply", "ave": "Average", "max": "Maximum", "concat": "Concatenate", "dot": "Dot"}
_LAYOUTS = {"tf": "channels_last", "th": "channels_first"}
_PORT = "Port the model to Keras 3."


def as_keras2(model: Entry) -> Entry:
    layouts = {entry["config"]["dim_ordering"] for entry in entries(model) if "dim_ordering" in entry["config"]}
    for entry in list(entries(model)):
        if entry["class_name"] not in ("Sequential", "Model"):
            entry["class_name"], entry["config"] = _layer(entry["class_name"], entry["config"], layouts)
    return model


def entries(structure: object) -> Iterator[Entry]:
    """Every part of a description that names a class."""
    if isinstance(structure, dict) and "class_name" in structure:
        yield structure
    if isinstance(structure, dict | list):
        for part in structure.values() if isinstance(structure, dict) else structure:
            yield from entries(part)


def _layer(kind: str, old: Entry, layouts: set[str]) -> tuple[str, Entry]:
    def refuse(reason: str) -> Error:
        return Error(f"layer '{old['name']}' {reason}. {_PORT}")

    if kind == "Merge":
        if "layers" in old or old["mode_type"] != "raw" or old["mode"] not in _MERGES:
            raise refuse("merges in a way that Keras 3 lacks: inside a Sequential, by cosine, or with a function")
        axes = {"concat": {"axis": old["concat_axis"]}, "dot": {"axes": old["dot_axes"]}}.get(old["mode"], {})
        return _MERGES[old["mode"]], {"name": old["name"], **axes}
    if kind == "ConvLSTM2D" or (kind == "BatchNormalization" and old["mode"]):
        raise refuse(f"is a {kind} of a kind that Keras 3 lacks")
    kind = re.sub("^(Atrous|(Separable))?Convolution", r"\2Conv", kind).replace("TimeDistributedDense", "Dense")
    if not hasattr(keras.layers, kind):  # perhaps the user's own
        return kind, old
    new = {_NAMES.get(key, key): value for key, value in old.items() if not _UNUSED.fullmatch(key)}
    if kind == "Embedding":
        new |= {"input_dim": old["input_dim"], "output_dim": new.pop("units"), "dtype": None}
    if sides := [old[side] for side in _SIDES if side in old]:
        new["kernel_size"] = sides
    if re.search("[23]D", kind):
        layouts = {old["dim_ordering"]} if "dim_ordering" in old else layouts  # only some layers note theirs
        if len(layouts) != 1:
            raise refuse("does not say where its channels are")
        new["data_format"] = _LAYOUTS[next(iter(layouts))]
    if kind == "ZeroPadding2D" and len(old["padding"]) == 4:
        new["padding"] = old["padding"][:2], old["padding"][2:]
    return kind, new


def modern_values(values: list[np.ndarray], variables: list[keras.Variable], layers: list[keras.Layer]) -> None:
    """Join the weights that Keras 1 kept for each gate, and turn its kernels."""
    owners = {id(layer.kernel): layer for layer in layers if hasattr(layer, "kernel")}
    for at, variable in enumerate(variables):
        layer = owners.get(id(variable)) if at < len(values) else None
        if isinstance(layer, keras.layers.LSTMCell | keras.layers.GRUCell) and values[at].shape[-1] == layer.units:
            gates = (0, 2, 1, 3) if isinstance(layer, keras.layers.LSTMCell) else (0, 1, 2)
            parts = values[at : at + 3 * len(gates)]
            values[at : at + len(parts)] = [np.hstack([parts[3 * gate + n] for gate in gates]) for n in range(3)]
        elif isinstance(layer, keras.layers.Conv1D):
            is_late = values[at].shape == (variable.shape[0], 1, *variable.shape[1:])  # from Keras 1.1
            values[at] = values[at][:, 0] if is_late else values[at][..., 0].T
        elif isinstance(layer, keras.layers.Conv2D | keras.layers.Conv3D) and layer.data_format == "channels_first":
            values[at] = np.moveaxis(values[at], (0, 1), (-1, -2))


def modern_variance(layer: keras.layers.BatchNormalization, release: tuple[int, ...], backend: str) -> None:
    """Before 1.0.8, Keras often added epsilon to the standard deviation, and at first it stored that deviation."""
    if release >= (1, 0, 6) and backend != "theano":
        return
    stored = np.asarray(layer.moving_variance, "float64")
    deviation = np.sqrt(stored) if release >= (1, 0, 7) else stored
    layer.moving_variance.assign((deviation + layer.epsilon) ** 2 - layer.epsilon)
