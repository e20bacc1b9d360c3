"""Adapters turn what users have, such as tables, strings and raw images, into what the model takes, and maps back."""

import keras

from lrp._base import nest
from lrp._base.models import preprocessor_of
from lrp._base.nest import Nest
from lrp._explain.adapters import frames, images, labelled, text, windows
from lrp._explain.adapters.adapted import Adapted
from lrp._explain.adapters.preprocessors import goes_through
from lrp._explain.question import Question

__all__ = ["adapt"]


def adapt(model: keras.Layer, x: Nest, question: Question, preprocess: bool | None) -> Adapted:
    """Bring x and the question, as the user passed them, into the model's terms."""
    if isinstance(x, str):
        x = [x]
    if goes_through(model, x, preprocess):
        adapter = text if text.are_strings(x) else images
        return adapter.adapt(preprocessor_of(model), x, question)
    if windows.are_windows(model, x):
        return windows.adapt(x, question)
    if nest.is_pandas(x):
        return frames.adapt(model, x, question)
    return labelled.adapt(x, question)
