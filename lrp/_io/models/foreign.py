"""The user's own layers in a live tf-keras model, which run as they are inside its copy in Keras 3."""

import sys
from inspect import isfunction
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest

# For the sizes that a model leaves open, in the order in which they are tried.
_SIZES = (64, 8, 256)


class Foreign(keras.Layer):
    def __init__(self, layer: Any) -> None:
        super().__init__(name=layer.name, autocast=False)
        self.run = lambda *args, **kwargs: layer(*args, **kwargs | {"training": False})
        self.supports_masking = True

    def call(self, *args: Nest, **kwargs: Nest) -> Nest:
        return self.run(*args, **kwargs)

    def compute_mask(self, inputs: Nest, mask: Nest) -> None:
        """The layer itself has put the mask on its output."""


def stand_ins(model: Any) -> dict[str, Any]:
    """Custom objects that make a `Foreign` for each layer with code of the user's, in the order of the model's file."""
    name_of, objects = sys.modules["tf_keras"].utils.get_registered_name, dict[str, Any]()

    def search(layer: Any) -> None:
        if not _is_stock(type(layer)):
            objects.setdefault(name_of(type(layer)), _Waiting()).append(layer)
            return
        if isfunction(function := getattr(layer, "activation", None)) and not _is_stock(function):
            objects[name_of(function)] = function
        for inner in [layer.layer] if hasattr(layer, "layer") else getattr(layer, "layers", ()):
            search(inner)

    if not _is_stock(type(model)):
        raise Error("A subclassed tf_keras model has no graph. Pass tf_keras.Sequential([Input(shape), model]).")
    search(model)
    return objects


def check_copy(model: Any, copy: keras.Model) -> None:
    """Refuse a copy that gives other outputs than the model on a made-up sample."""
    x, theirs = _sample_and_outputs(model, copy)
    tolerance = 0.1 if any("16" in layer.compute_dtype for layer in copy.layers) else 3e-3  # TF32 too
    for ours, y in zip(nest.leaves(copy(x, training=False)), nest.leaves(theirs), strict=True):
        ours, y = np.asarray(ours, float), np.asarray(y, float)
        if ours.shape != y.shape or not np.allclose(ours, y, 0, tolerance * np.abs(y).max(), equal_nan=True):
            raise Error("The tf_keras model's copy in Keras 3 gives other outputs. Port the model to Keras 3.")


def _sample_and_outputs(model: Any, copy: keras.Model) -> tuple[Nest, Nest]:
    structure = copy.input if isinstance(copy, keras.Function) else 0
    for size in _SIZES:
        x = nest.filled(structure, (_sample(symbol, size) for symbol in copy.inputs))
        try:
            return x, model(x, training=False)
        except (tf.errors.OpError, ValueError) as error:
            failure = error
    raise Error(
        "The tf_keras model does not run on a made-up sample, so its copy in Keras 3 cannot be checked. Give its "
        "inputs fixed sizes, as in tf_keras.Sequential([Input(shape), model]), or save it and use lrp.load_model."
    ) from failure


def _sample(symbol: keras.KerasTensor, size: int) -> tf.Tensor:
    """Values that may be read as ids, and that end in padding."""
    x = np.random.default_rng(0).uniform(0, 2, [symbol.shape[0] or 1, *(n or size for n in symbol.shape[1:])])
    if x.ndim > 1 and x.shape[1] > 1:
        x[:, -1] = 0
    return tf.as_string(x) if symbol.dtype == "string" else tf.cast(x, symbol.dtype)


class _Waiting(list):
    def from_config(self, config: dict[str, Any]) -> Foreign:
        return Foreign(self.pop(0))


def _is_stock(code: Any) -> bool:
    return code.__module__.startswith("tf_keras.") and code.__name__ != "Lambda"
