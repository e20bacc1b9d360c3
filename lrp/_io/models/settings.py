"""Settings that other releases of Keras stored or understood in another way."""

from typing import Any

import keras

from lrp._base.errors import Error
from lrp._io.models.files import ModelFile, release


def decode(config: object) -> Any:
    """Undo what Keras did to tuples, ellipses, shapes, arrays and functions to fit them into JSON."""
    if isinstance(config, list):
        return [decode(item) for item in config]
    if not isinstance(config, dict):
        return config
    match config:
        case {"class_name": "__tuple__" | "TensorShape"}:
            return None if (items := config.get("items", config.get("config"))) is None else tuple(decode(items))
        case {"class_name": "__ellipsis__"}:
            return ...
        case {"class_name": "__numpy__" | "__tensor__" | "__lambda__", "config": {"value": value}}:
            return decode(value)
        case {"class_name": "function", "config": name}:
            return name
    return {key: decode(value) for key, value in config.items()}


def as_resizing(crop: dict[str, Any]) -> dict[str, Any]:
    """The settings of a `Resizing` that does what `RandomCrop` did at inference, from Keras 2.7 to 3.5."""
    return {key: value for key, value in crop.items() if key != "seed"} | {"crop_to_aspect_ratio": True}


def with_same_attention_axes(kind: object, settings: dict[str, Any], file: ModelFile) -> dict[str, Any]:
    """The settings with which attention runs over the axes that the file's release took.

    Before 3.12, Keras counted negative axes after it had split the last axis into heads and their features.
    """
    is_attention = isinstance(kind, type) and issubclass(kind, keras.layers.MultiHeadAttention)
    if not is_attention or settings.get("attention_axes") is None:
        return settings
    axes = keras.tree.flatten(decode(settings["attention_axes"]))
    counted_heads, counts_heads = file.release < (3, 12), release(keras.__version__) < (3, 12)
    if counted_heads and (-1 in axes or -2 in axes):
        raise Error(
            f"layer '{settings.get('name')}' has attention_axes={axes}, which in that release attended over the "
            "heads or their features, and not over the input. Train the model again with positive attention_axes."
        )
    shift = int(counted_heads) - int(counts_heads)
    return settings | {"attention_axes": [axis + shift if axis < 0 else axis for axis in axes]}
