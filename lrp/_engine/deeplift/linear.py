"""Nodes that are linear in each operand, for which the gradient half-way is exact, and nodes of no known family."""

from collections.abc import Sequence
from contextlib import suppress
from functools import singledispatch

import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor, as_dtype, divide, pull_back, relevance_dtype, shape_of, zeros_for
from lrp._engine.deeplift.change import Change, Multipliers
from lrp._engine.graph import operations as ops
from lrp._engine.graph.graph import Primitive, Value, live
from lrp._engine.graph.primitives import BatchNorm, LinearLayer
from lrp._engine.steps.moves import vector_axes

_HALF_WAY = ((0.5, 1.0),)
_GAUSS = tuple(zip(*((np.array(np.polynomial.legendre.leggauss(4)) + [[1], [0]]) / 2).tolist(), strict=True))


@singledispatch
def multipliers(op: Primitive, change: Change) -> Multipliers:
    """Those of the node's operands. With no family: the mean gradient along the way, and what it misses by Δ²."""
    return completed(change, _gradients(change, _GAUSS), change.operands)


@multipliers.register(ops.Bilinear | ops.FixedLinear | BatchNorm)
def half_way(op: Primitive, change: Change) -> Multipliers:
    """Δ(ab) = Δa·(b + b₀)/2 + Δb·(a + a₀)/2. Indices that change get what is left."""
    found = _gradients(change, _HALF_WAY)
    return completed(change, found, others) if (others := [x for x in change.operands if x not in found]) else found


@multipliers.register
def _weighted(op: LinearLayer, change: Change) -> Multipliers:
    x, w = change.node.inputs[:2]
    if change.operands != [x] or not x.dtype.is_floating:
        return half_way(op, change)
    return {x: op.map.transpose(change.m, change.now[w], change.now[x])}


@multipliers.register
def _moved(op: ops.Move, change: Change) -> Multipliers:
    cells, y = ops.moved(change.node), change.node.output
    if op.name == "TopKV2":  # which cells it copies depends on them
        return multipliers.dispatch(object)(op, change)
    if y.dtype.is_floating or not set(change.operands) <= set(cells):
        return half_way(op, change)
    changing, blank = list(dict.fromkeys(live(cells))), {x: zeros_for(change.now[x]) for x in cells}

    def copy(*flags: Tensor) -> Sequence[Tensor]:
        return change.compute(blank | dict(zip(changing, flags, strict=True)))

    return dict(zip(changing, pull_back(copy, [blank[x] for x in changing], change.arrived), strict=True))


@multipliers.register
def _looked_up(op: ops.Lookup | ops.Gather, change: Change) -> Multipliers:
    """An id gets the relevance of its whole vector."""
    node = change.node
    if (axes := vector_axes(op, node, change.now.graph, change.operands)) is None:
        return _moved(op, change) if isinstance(op, ops.Move) else half_way(op, change)
    return {node.inputs[op.ids]: tf.reduce_sum(change.m * change[node.output].delta, axes)}


def _gradients(change: Change, points: Sequence[tuple[float, float]]) -> Multipliers:
    """For the float operands: the weighted mean over these points on the way, and over the other operands' two ends."""
    floats = [x for x in change.operands if x.dtype.is_floating]
    others = [x for x in change.operands if not x.dtype.is_floating]
    used = [at for at, m in enumerate(change.arrived) if m is not None and change.node.outputs[at].dtype.is_floating]
    ends = (change.now, change.then) if others else (change.now,)
    parts: dict[Value, list[Tensor]] = {x: [] for x in floats}
    for share, weight, end in ((*point, end) for point in points for end in ends if floats and used):
        given = {x: change[x].at(share) for x in floats}
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(list(given.values()))
            outputs = change.compute(given | {x: end[x] for x in others})
        with suppress(LookupError):  # TensorFlow has no gradient for it
            gradients = tape.gradient(
                [outputs[at] for at in used], list(given.values()), [change.arrived[at] for at in used]
            )
            for x, gradient in zip(given, gradients, strict=True):
                parts[x] += [] if gradient is None else [tf.convert_to_tensor(gradient) * (weight / len(ends))]
    return {x: tf.add_n(each) if each else zeros_for(change.now[x]) for x, each in parts.items()}


def completed(change: Change, found: Multipliers, takers: Sequence[Value]) -> Multipliers:
    """Add the least to the multipliers of the takers that makes each sample's relevance add up."""
    node = change.node
    rows, operands = 1, change.operands
    if all(y.shape.rank for y in node.outputs) and any(x.shape.rank for x in takers):
        rows, operands = change.now.samples, [x for x in operands if x.shape.rank]  # a scalar belongs to no sample
    takers = [x for x in takers if x in operands]

    def total(a: Tensor) -> Tensor:
        return tf.reduce_sum(tf.reshape(tf.cast(a, tf.float64), [rows, -1]), 1, keepdims=True)

    deltas = {x: change[x].delta for x in operands}
    found = {x: tf.where(tf.math.is_finite(m), m, 0) for x, m in found.items() if x in deltas}
    owed = sum(total(m * change[y].delta) for y, m in zip(node.outputs, change.arrived, strict=True) if m is not None)
    rest = owed - sum(total(m * deltas[x]) for x, m in found.items())
    rate = divide(rest, sum(total(deltas[x] ** 2) for x in takers))
    for x in takers:
        extra = as_dtype(rate, relevance_dtype(x.dtype)) * tf.reshape(deltas[x], [rows, -1])
        found[x] = found.get(x, 0) + tf.reshape(extra, shape_of(deltas[x]))
    return found
