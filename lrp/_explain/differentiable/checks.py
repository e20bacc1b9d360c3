"""Make the checks of `explain` on tensors, whose values may not be known until a graph runs."""

import math
from collections.abc import Sequence

import tensorflow as tf

from lrp._base import private_api
from lrp._base.errors import Error, UnsupportedError
from lrp._base.tensors import Tensor
from lrp._engine.graph.run import Run
from lrp._engine.plan.program import Program
from lrp._engine.result import Result
from lrp._explain import gaps, input_checks, result_checks


class Checks:
    """Checks holds what must be true of some tensors for their maps to be right.

    A check that fails raises our error at once, or in a graph TensorFlow's when that runs. XLA drops assertions, so
    there the maps become NaN.
    """

    def __init__(self) -> None:
        self._passed: list[Tensor] = []

    def require(self, condition: Tensor, message: str, error: type[Error] = Error) -> None:
        """Check that all cells of the condition are true."""
        passed = tf.reduce_all(condition)
        if tf.executing_eagerly():
            if not passed:
                raise error(message)
            return
        self._passed.append(passed)
        if not private_api.in_xla():
            tf.debugging.Assert(passed, [message])

    def guarded(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """Return the maps as they are if all checks have passed, and else NaN, whose gradient is NaN too."""
        if not self._passed:
            return list(maps)
        factor = tf.where(tf.reduce_all(self._passed), 1.0, math.nan)
        return [relevance * tf.cast(factor, relevance.dtype) for relevance in maps]


def check_gaps(checks: Checks, program: Program, run: Run, argument: str) -> None:
    """Check that NaN and infinity in the inputs are filled in or dropped before anything needs a number."""
    for value in program.graph.inputs:
        if not value.dtype.is_floating:
            continue
        is_whole = _is_finite(run[value])
        for needed, reader in gaps.needed_as_numbers(program, value).items():
            checks.require(
                is_whole if needed is value else is_whole | _is_finite(run[needed]),
                f"{argument} has NaN or infinite values, and {reader} gets them before anything fills them in. "
                "Replace them with finite ones, or let the model do that first, as with keras.ops.nan_to_num.",
            )


def check_masks(checks: Checks, program: Program, run: Run) -> None:
    """Check that an input which is taken for a mask only because of its dtype holds only 0 and 1."""
    for assumption in program.assumptions:
        if assumption.mask:
            message = input_checks.about_mask(program, assumption.mask)
            checks.require(is_binary(run[assumption.mask]), message, UnsupportedError)


def check_pixels(checks: Checks, program: Program, run: Run) -> None:
    """Refuse a one-hot input where the default has taken it for pixels."""
    for value, axis, message in input_checks.taken_for_pixels(program):
        x = tf.cast(run[value], tf.float32)
        is_one_hot = (tf.shape(x)[axis] > 1) & is_binary(x) & tf.reduce_all(tf.reduce_sum(x, axis) == 1)
        checks.require(~is_one_hot, message, UnsupportedError)


def check_result(checks: Checks, result: Result, is_conditioned: bool) -> None:
    """Check that the ids were in range, that the maps are finite, and that those against a reference add up."""
    assert result.measurements is not None
    for path, rows in result.measurements.id_ranges.items():
        who = f"Layer {path!r}" if path else "The model"
        message = f"{who} looks up an id beyond its table. {result_checks.IDS_IN_RANGE}"
        checks.require((rows[:, 0] >= 0) & (rows[:, 1] < rows[:, 2]), message)

    scores = [result.score] if result.base is None else [result.score, result.base]
    checks.require(
        [_is_finite(tensor) for tensor in (*scores, *result.relevance)],
        "The score or the relevance is not finite. Check the model for NaN weights and overflow, and any reference.",
    )
    if result.base is None or is_conditioned:
        return

    def total(tensor: Tensor) -> Tensor:
        return tf.reduce_sum(tf.cast(tensor, tf.float64), range(1, tensor.shape.rank))

    misses = result_checks.misses_difference(
        score=total(result.score),
        base=total(result.base),
        total=sum(map(total, result.relevance)),
        size=sum(total(abs(relevance)) for relevance in result.relevance),
        terms=tf.cast(result.measurements.rounding_scale, tf.float64),
        numpy=tf.experimental.numpy,
    )
    checks.require(~misses, result_checks.DOES_NOT_ADD_UP)


def is_binary(x: Tensor) -> Tensor:
    numbers = tf.cast(x, tf.float64)
    return tf.reduce_all((numbers == 0) | (numbers == 1))


def _is_finite(x: Tensor) -> Tensor:
    return tf.reduce_all(tf.math.is_finite(x))
