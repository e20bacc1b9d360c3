"""Every use of private Keras and TensorFlow API, so that a new release breaks one small module and its test."""

from typing import Any

import keras


def all_layers(model: keras.Layer) -> list[keras.Layer]:
    """The model and every layer inside it, once each."""
    return model._flatten_layers()


def with_mask_of(source: Any, target: Any) -> Any:
    """Keras carries a tensor's mask as an attribute, which any operation loses."""
    mask = getattr(source, "_keras_mask", None)
    if mask is not None:
        target._keras_mask = mask
    return target


def is_optional(symbolic_input: keras.KerasTensor) -> bool:
    """Whether this was made by `keras.Input(optional=True)`."""
    return getattr(symbolic_input._keras_history.operation, "optional", False)
