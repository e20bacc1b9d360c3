"""Decide whether x goes through the preprocessor that a keras-hub model applies in `predict`."""

from collections.abc import Mapping

import keras
import numpy as np

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.models import preprocessor_of
from lrp._base.nest import Nest
from lrp._explain.adapters.text import are_strings


def goes_through(model: keras.Layer, x: Nest, preprocess: bool | None) -> bool:
    """Tell whether x is raw. Strings and uint8 images are, token ids are not, and of the rest the user must say it."""
    preprocessor = preprocessor_of(model)
    if preprocess not in (None, True, False):
        raise Error(f"preprocess is {preprocess!r}. Pass True or False, or leave it out.")
    if preprocess and preprocessor is None:
        raise Error("preprocess=True needs a keras-hub model that has a preprocessor. Leave it out.")
    if preprocessor is None or preprocess is False:
        return False
    if are_strings(x):
        return True
    if not changes_numbers(preprocessor):
        return False
    arrays = [np.asarray(leaf) for leaf in nest.leaves(x)]
    if preprocess or any(array.dtype == np.uint8 and array.ndim >= 3 for array in arrays):
        return True
    if isinstance(x, Mapping) and any(str(name).endswith("token_ids") for name in x):
        return False  # only the preprocessor makes these
    raise Error(
        f"predict() puts x through the model's {type(preprocessor).__name__}, but x is neither strings nor uint8 "
        "images, so it may have been through that already. Pass preprocess=True if x is raw, or preprocess=False if "
        "it is preprocessed."
    )


def changes_numbers(preprocessor: keras.Layer) -> bool:
    """Tell whether a preprocessor does anything to images or sounds. Of a user's own, that must be assumed."""
    if any(getattr(preprocessor, part, None) is not None for part in ("image_converter", "audio_converter")):
        return True
    if getattr(preprocessor, "tokenizer", None) is not None:
        return False
    is_from_hub = type(preprocessor).__module__.startswith("keras_hub.")
    return not (is_from_hub and hasattr(preprocessor, "image_converter"))
