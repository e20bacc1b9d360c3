"""Correct estimated multipliers, so that a node's relevance adds up.

What an estimate misses is its remainder. That goes to the cells that can have caused it, in proportion to their Δ²,
which changes their multipliers least. For ids, whose change counts as 1, that is evenly.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor, as_dtype, divide, pull_back, relevance_dtype, shape_of
from lrp._engine.deeplift.causes import Cause, causes_of
from lrp._engine.deeplift.change import Change, Multipliers
from lrp._engine.deeplift.idle_cells import idle_cells
from lrp._engine.graph.graph import Value
from lrp._engine.linear.secants import Pair

# An estimate gives the multipliers of some operands. It is linear in the multipliers that have arrived.
Estimate = Callable[[Change], Multipliers]


def corrected(estimate: Estimate, change: Change, takers: Sequence[Value]) -> Multipliers:
    """Return the estimated multipliers, with the remainder shared among the cells of the `takers`."""
    causes = _causes_among(takers, change)
    if not causes:
        return _share_within_samples(change, _finite(estimate(change)), takers)

    # The estimate's transpose tells how much of each output cell's change it accounts for.
    arrived = tf.identity(change.multiplier)  # a node with known causes has only one output
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(arrived)
        multipliers = _finite(estimate(replace(change, arrived=[arrived])))
        given = tf.zeros([], tf.float64)
        for operand, multiplier in multipliers.items():
            given += tf.reduce_sum(_wide(multiplier * change[operand].delta))
    effect = tf.convert_to_tensor(tape.gradient(given, arrived, unconnected_gradients="zero"))
    return _share_among_causes(change, multipliers, _wide(arrived * _missed(change.output, effect)), causes)


def with_changed_indices(change: Change, gradients: Multipliers, indices: Sequence[Value]) -> Multipliers:
    """Return the gradients of a node that is linear in its floats, and give the remainder to its other operands."""
    causes = _causes_among(indices, change)
    if not causes:
        return _share_within_samples(change, _finite(gradients), indices)

    # The gradients leave exactly what the indices change when the floats are half-way.
    midpoints = {operand: change[operand].at() for operand in gradients}
    (with_own,) = change.compute(midpoints)
    (with_others,) = change.compute(midpoints | {operand: change.then[operand] for operand in indices})
    remainder = _wide(change.multiplier) * _wide(Pair(with_own, with_others).delta)
    return _share_among_causes(change, _finite(gradients), remainder, causes)


def _causes_among(takers: Sequence[Value], change: Change) -> list[Cause]:
    return [cause for cause in causes_of(change) if cause.operand in takers]


def _missed(y: Pair, effect: Tensor) -> Tensor:
    """Return the part of an output's change that this effect leaves unexplained, unless that is only rounding."""
    missed = y.delta - tf.where(tf.math.is_finite(effect), effect, 0)
    if not y.now.dtype.is_floating:
        return missed
    rounding = 4 * np.finfo(y.now.dtype.as_numpy_dtype).eps * tf.minimum(abs(y.now), abs(y.then))
    return tf.where(abs(missed) <= rounding, tf.zeros_like(missed), missed)


def _share_among_causes(
    change: Change, multipliers: Multipliers, remainder: Tensor, causes: Sequence[Cause]
) -> Multipliers:
    """Share the remainder of each output cell among the cells that it depends on."""

    def totals(*cells: Tensor) -> list[Tensor]:
        total = sum(cause.total(each) for cause, each in zip(causes, cells, strict=True))
        return [tf.broadcast_to(total, tf.shape(remainder))]

    deltas = [_wide(change[cause.operand].delta) for cause in causes]
    (squared_change,) = totals(*(delta**2 for delta in deltas))
    rates = pull_back(totals, deltas, [divide(remainder, squared_change)])

    result = dict(multipliers)
    for (operand, _), rate, delta in zip(causes, rates, deltas, strict=True):
        result[operand] = result.get(operand, 0) + as_dtype(rate * delta, relevance_dtype(operand.dtype))
    return result


def _share_within_samples(change: Change, multipliers: Multipliers, takers: Sequence[Value]) -> Multipliers:
    """Share each sample's remainder among all its cells that are not idle. This is for a node with unknown causes."""
    node = change.node
    outputs_have_samples = all(output.shape.rank for output in node.outputs)
    if outputs_have_samples and any(taker.shape.rank for taker in takers):
        rows = change.now.samples
        operands = [operand for operand in change.operands if operand.shape.rank]  # a scalar belongs to no sample
    else:
        rows = 1
        operands = change.operands
    deltas = {taker: change[taker].delta for taker in takers if taker in operands}
    result = {operand: multiplier for operand, multiplier in multipliers.items() if operand in operands}

    def row_totals(tensor: Tensor) -> Tensor:
        return tf.reduce_sum(tf.reshape(_wide(tensor), [rows, -1]), 1, keepdims=True)

    owed = 0
    for output, multiplier in zip(node.outputs, change.arrived, strict=True):
        if multiplier is not None:
            owed += row_totals(multiplier * change[output].delta)
    given = sum(row_totals(multiplier * change[operand].delta) for operand, multiplier in result.items())

    gradients = {taker: result.get(taker, tf.zeros_like(delta)) for taker, delta in deltas.items()}
    idle = idle_cells(change, gradients, rows)
    claims = {taker: tf.where(idle[taker], _wide(0), tf.reshape(_wide(deltas[taker]), [rows, -1])) for taker in deltas}
    rate = divide(owed - given, sum(row_totals(claim**2) for claim in claims.values()))

    for taker, claim in claims.items():
        extra = as_dtype(rate * claim, relevance_dtype(taker.dtype))
        result[taker] = gradients[taker] + tf.reshape(extra, shape_of(deltas[taker]))
    return result


def _finite(multipliers: Multipliers) -> Multipliers:
    return {operand: tf.where(tf.math.is_finite(each), each, 0) for operand, each in multipliers.items()}


def _wide(tensor: Tensor) -> Tensor:
    """Return the tensor in double precision, in which the square of a masked score's change is still finite."""
    return as_dtype(tensor, tf.float64)
