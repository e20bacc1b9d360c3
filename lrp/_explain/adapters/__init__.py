"""From what users have, such as tables, strings and raw images, to what the model takes, and the maps back again."""

from dataclasses import replace

import keras

from lrp._base import nest
from lrp._base.models import preprocessor_of
from lrp._explain.adapters import frames, images, text
from lrp._explain.adapters.preprocessors import goes_through
from lrp._explain.adapters.translation import Translation

__all__ = ["Translation", "translate"]


def translate(model: keras.Layer, given: Translation, preprocess: bool | None) -> Translation:
    """The question in the model's terms. `given` has x and its references as the user passed them."""
    if isinstance(given.x, str):
        given = replace(given, x=[given.x])
    if goes_through(model, given.x, preprocess):
        kind = text if text.are_strings(given.x) else images
        return replace(kind.translate(preprocessor_of(model), given), preprocessed=True)
    if nest.is_pandas(given.x):
        return frames.translate(model, given)
    return given
