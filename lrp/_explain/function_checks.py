"""Refuse a target function whose number for one sample depends on the rest of the batch.

The function is tried by itself, on made-up outputs. The model's real ones could hide the fault: they may be saturated,
or the same for all the samples that a trial can make up, as with strings.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Value
from lrp._engine.graph.run import Run
from lrp._engine.trace.comparison import close, largest
from lrp._engine.trace.refusals import FIX_OF_TARGET, refused

_FEWEST_ROWS = 3
_MOST_CELLS = 2**20  # of the made-up outputs, unless the fewest rows have more


def check_samples_are_apart(function: Callable[[Nest], Tensor], outputs: Nest, example: Run, samples: int) -> None:
    """Try the function on batches of outputs that are shaped as in the `example`, which is a run of the model."""
    varying = [y for y in nest.leaves(outputs) if isinstance(y, Value) and y.live and y.shape.rank]
    shapes = {y: _shape_of_sample(y, example) for y in varying}
    cells = sum(map(math.prod, shapes.values()))

    def with_rows(rows: Mapping[Value, np.ndarray]) -> Tensor:
        def tensor_of(y: object) -> object:
            if not isinstance(y, Value):
                return y
            return tf.cast(rows[y], y.dtype) if y in rows else example[y]

        return function(nest.apply(tensor_of, outputs))

    # A function that holds a label for each sample runs only on as many rows as there are samples.
    for count in {_FEWEST_ROWS, max(_FEWEST_ROWS, min(samples, _MOST_CELLS // max(cells, 1)))}:
        if _mixes_rows(with_rows, shapes, count):
            raise Error(f"The target function mixes the samples of a batch. Fix: {FIX_OF_TARGET}.")


def _shape_of_sample(value: Value, example: Run) -> list[int]:
    """Return the shape of one row. Only an open length needs the model to run, and is 1 if that cannot be done."""
    shape = value.shape[1:]
    if not shape.is_fully_defined() and not refused(example.graph.ancestors([value])):
        shape = example[value].shape[1:]
    return [1 if length is None else length for length in shape]


def _mixes_rows(
    function: Callable[[Mapping[Value, np.ndarray]], Tensor], shapes: Mapping[Value, list[int]], rows: int
) -> bool:
    """Tell whether a sample's number changes with its place in the batch, or with the other samples."""
    random = np.random.default_rng(0)
    # These suit a function of probabilities, a logarithm and a root too.
    made_up = {y: random.uniform(0.05, 0.95, (rows, *shape)) for y, shape in shapes.items()}

    def scores_of(chosen: np.ndarray) -> np.ndarray | None:
        try:
            return np.ravel(function({y: array[chosen] for y, array in made_up.items()}))
        except Exception:  # it may be written for one size of batch, with which the trace has been checked
            return None

    in_order = np.arange(rows)
    together = scores_of(in_order)
    if together is None:
        return False
    if len(together) != rows:
        return True
    for chosen in (np.roll(in_order, 1), np.array([0, 0]), np.array([1, 1])):
        apart = scores_of(chosen)
        if apart is not None and not close(apart, together[chosen], tolerance=1e-3, floor=largest(together)):
            return True
    return False
