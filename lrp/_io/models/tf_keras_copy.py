"""Help to copy a live tf-keras model into Keras 3, and check the copy.

The user's own layers cannot be copied. They run as they are, inside the copy.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator
from inspect import isfunction
from types import FunctionType
from typing import TYPE_CHECKING

import keras
import numpy as np
import tensorflow as tf

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest

if TYPE_CHECKING:
    import tf_keras

# For the sizes that a model leaves open, in the order in which they are tried.
_TRIAL_SIZES = (64, 8, 256)


class Foreign(keras.Layer):
    """A Foreign is a layer of Keras 3 that runs a layer of tf-keras, for inference."""

    def __init__(self, layer: tf_keras.layers.Layer) -> None:
        super().__init__(name=layer.name, autocast=False)
        self.run = lambda *args, **kwargs: layer(*args, **kwargs | {"training": False})
        self.supports_masking = True

    def call(self, *args: Nest, **kwargs: Nest) -> Nest:
        return self.run(*args, **kwargs)

    def compute_mask(self, inputs: Nest, mask: Nest) -> None:
        """Add no mask, because the layer of tf-keras has already put its own on the output."""


class _ForeignFactory:
    """A _ForeignFactory stands in for one of the user's classes, and wraps that class's live layers one by one."""

    def __init__(self) -> None:
        self.layers: deque[tf_keras.layers.Layer] = deque()  # in the order in which the model's file lists them

    def from_config(self, config: dict[str, object]) -> Foreign:
        return Foreign(self.layers.popleft())


def stand_ins(model: tf_keras.Model) -> dict[str, object]:
    """Return the custom objects with which the saved model loads.

    They are the user's activation functions, and for each class with code of the user's, a maker of `Foreign` layers.
    """
    if not _is_built_in(type(model)):
        raise Error("A subclassed tf_keras model has no graph. Pass tf_keras.Sequential([Input(shape), model]).")
    registered_name = sys.modules["tf_keras"].utils.get_registered_name
    factories: dict[str, _ForeignFactory] = {}
    activations = {}
    for layer in _saved_layers(model):
        if _is_built_in(type(layer)):
            activation = getattr(layer, "activation", None)
            if isfunction(activation) and not _is_built_in(activation):
                activations[registered_name(activation)] = activation
        else:
            factory = factories.setdefault(registered_name(type(layer)), _ForeignFactory())
            factory.layers.append(layer)
    return {**factories, **activations}


def _saved_layers(layer: tf_keras.layers.Layer) -> Iterator[tf_keras.layers.Layer]:
    """Yield a layer and those inside it, in the order of the model's file. The user's own layers are not entered."""
    yield layer
    if not _is_built_in(type(layer)):
        return
    inner_layers = [layer.layer] if hasattr(layer, "layer") else getattr(layer, "layers", ())
    for inner in inner_layers:
        yield from _saved_layers(inner)


def _is_built_in(code: type | FunctionType) -> bool:
    """Tell whether a class or a function is part of tf-keras, and runs no code of the user's."""
    return code.__module__.startswith("tf_keras.") and code.__name__ != "Lambda"


def check_copy(model: tf_keras.Model, copy: keras.Model) -> None:
    """Refuse a copy that gives other outputs than the model on a made-up sample."""
    x, model_outputs = _sample_and_outputs(model, copy)
    copy_outputs = copy(x, training=False)
    has_half_precision = any("16" in layer.compute_dtype for layer in copy.layers)
    tolerance = 0.1 if has_half_precision else 3e-3  # which allows for TF32 too
    for copy_output, model_output in zip(nest.leaves(copy_outputs), nest.leaves(model_outputs), strict=True):
        if not _is_close(np.asarray(copy_output, float), np.asarray(model_output, float), tolerance):
            raise Error("The tf_keras model's copy in Keras 3 gives other outputs. Port the model to Keras 3.")


def _is_close(found: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    """Tell whether two arrays differ by no more than this share of the largest expected value."""
    if found.shape != expected.shape:
        return False
    return np.allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max(), equal_nan=True)


def _sample_and_outputs(model: tf_keras.Model, copy: keras.Model) -> tuple[Nest, Nest]:
    """Return a made-up sample on which the model runs, and the model's outputs for it."""
    structure = copy.input if isinstance(copy, keras.Function) else 0  # a Sequential model takes one tensor
    for size in _TRIAL_SIZES:
        x = nest.filled(structure, (_made_up_input(symbol, size) for symbol in copy.inputs))
        try:
            return x, model(x, training=False)
        except (tf.errors.OpError, ValueError) as error:
            failure = error
    raise Error(
        "The tf_keras model does not run on a made-up sample, so its copy in Keras 3 cannot be checked. Give its "
        "inputs fixed sizes, as in tf_keras.Sequential([Input(shape), model]), or save it and use lrp.load_model."
    ) from failure


def _made_up_input(symbol: keras.KerasTensor, open_size: int) -> tf.Tensor:
    """Return values for one input that may also be read as ids, and that end in padding."""
    batch_size = symbol.shape[0] or 1
    sample_shape = [size or open_size for size in symbol.shape[1:]]
    x = np.random.default_rng(0).uniform(0, 2, [batch_size, *sample_shape])
    if x.ndim > 1 and x.shape[1] > 1:
        x[:, -1] = 0
    return tf.as_string(x) if symbol.dtype == "string" else tf.cast(x, symbol.dtype)
