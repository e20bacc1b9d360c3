"""Run the user's model on changed samples. It is called directly, so that one which the analyzer refuses works too."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from lrp._base import nest
from lrp._base.devices import is_out_of_memory
from lrp._base.errors import Error
from lrp._base.models import preprocessor_of
from lrp._base.nest import Nest
from lrp._engine.trace.last_step import WithLastStep
from lrp._explain.adapters import images
from lrp._explain.adapters.preprocessors import goes_through
from lrp.metrics._arrays import ModelOrFunction
from lrp.targets._last_step import LastStep


def model_function(
    model: ModelOrFunction, x: Nest, preprocess: bool | None, last_step: LastStep | None, output: str | int | None
) -> Callable[[Nest], Nest]:
    """Return the function from changed copies of x to all outputs, or to the score of a last step that reads `output`.

    The copies go through the preprocessor if x does.
    """
    if not callable(model):
        raise Error(f"A {type(model).__name__} is not a model. Pass a Keras model, or a function of a batch.")
    is_raw = goes_through(model, x, preprocess)
    if not isinstance(model, keras.Layer):
        return model if last_step is None else _function_with(model, last_step, output)
    run = _Inference(model if last_step is None else WithLastStep(model, last_step, output))
    if not is_raw:
        return run
    if any(leaf.dtype.kind in "OSTU" for leaf in nest.leaves(x)):
        raise Error("`x` holds strings, and the metrics take token ids. Pass what the preprocessor makes of them.")
    return lambda changed: run(images.converted(preprocessor_of(model), changed))


def _function_with(
    function: Callable[[Nest], Nest], step: LastStep, output: str | int | None
) -> Callable[[Nest], Nest]:
    if output is not None:
        raise Error("`output` chooses among a Keras model's outputs. Let your function return only that one.")

    def score(x: Nest) -> Nest:
        return step.score(nest.apply(tf.convert_to_tensor, x), nest.apply(tf.convert_to_tensor, function(x)))

    return score


class _Inference:
    """An _Inference calls a Keras model in inference mode: compiled if it can be, and otherwise eagerly."""

    def __init__(self, model: keras.Layer) -> None:
        def eager(x: Nest) -> Nest:
            return model(x, training=False)

        self._eager = eager
        self._function = tf.function(eager, autograph=False, reduce_retracing=True)

    def __call__(self, x: Nest) -> Nest:
        try:
            return self._function(nest.apply(tf.convert_to_tensor, x))
        except Exception as error:
            shapes = nest.apply(np.shape, x)
            if is_out_of_memory(error):
                raise Error(f"A batch of shape {shapes} does not fit in memory. Pass a lower batch_size=.") from error
            if self._function is self._eager and isinstance(error, Error):
                raise
            if self._function is self._eager:
                raise Error(
                    f"The model failed on a batch of shape {shapes}: {error}\nPass `x` as it takes it."
                ) from error
        self._function = self._eager  # a model with Python control flow or NumPy inside gives the same values eagerly
        return self(x)
