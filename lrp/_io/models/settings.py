"""Translate the settings of layers that other releases of Keras understood in another way."""

import keras

from lrp._base.errors import Error
from lrp._io.models.config import decode
from lrp._io.models.files import ModelFile, release


def as_resizing(crop_settings: dict[str, object]) -> dict[str, object]:
    """Return the settings of a `Resizing` that does what `RandomCrop` did at inference, from Keras 2.7 to 3.5."""
    without_seed = {key: value for key, value in crop_settings.items() if key != "seed"}
    return without_seed | {"crop_to_aspect_ratio": True}


def with_same_attention_axes(layer_class: object, settings: dict[str, object], file: ModelFile) -> dict[str, object]:
    """Return the settings with which attention runs over the axes that it took in the file's release.

    Before 3.12, Keras counted negative axes after it had split the last axis into heads and their features.
    """
    is_attention = isinstance(layer_class, type) and issubclass(layer_class, keras.layers.MultiHeadAttention)
    if not is_attention or settings.get("attention_axes") is None:
        return settings
    axes = keras.tree.flatten(decode(settings["attention_axes"]))
    file_counts_heads = file.release < (3, 12)
    keras_counts_heads = release(keras.__version__) < (3, 12)
    if file_counts_heads and (-1 in axes or -2 in axes):
        raise Error(
            f"layer '{settings.get('name')}' has attention_axes={axes}, which in that release attended over the "
            "heads or their features, and not over the input. Train the model again with positive attention_axes."
        )
    shift = int(file_counts_heads) - int(keras_counts_heads)
    return settings | {"attention_axes": [axis + shift if axis < 0 else axis for axis in axes]}
