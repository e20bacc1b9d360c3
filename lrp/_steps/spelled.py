"""Recognise softmaxes and normalisations that are spelled out in operations, and rewrite each as one node."""

from collections import deque

import numpy as np
import tensorflow as tf

from lrp._trace import ops, primitives
from lrp._trace.graph import Level, Node, Run, Value, ancestors, literal

Readers = dict[Value, list[Node]]

_COPIES = ops.IDENTITIES | ops.RESHAPES | {"BroadcastTo", "Tile"}
_ARITHMETIC = ops.ELEMENTWISE | ops.STATISTICS | _COPIES | {"Softmax", "LogSoftmax"}
_LONGEST_SOFTMAX = 24  # operations


def reduced_axes(node: Node) -> tuple[int, ...] | None:
    axes = literal(node.inputs[1])
    return None if axes is None else tuple(sorted({int(axis) % node.inputs[0].shape.rank for axis in np.ravel(axes)}))


def rewrite_softmax(node: Node, readers: Readers, example: Run) -> None:
    """Where `node` is Σ exp(x) or a softmax, find by experiment what comes out as x's softmax or its logarithm."""
    if node.op == "Softmax" and _feeds(node.outputs[0], readers, "Log"):
        x, axes = node.inputs[0], node.attrs["axes"]
    elif node.op == "Sum" and (exponential := ops.behind(node.inputs[0])).op == "Exp":
        x, axes = exponential.producer.inputs[0], reduced_axes(node)
        if x.op == "Sub" and _statistics_of(x.producer.inputs[1]):
            x = x.producer.inputs[0]  # the maximum was taken off first
    else:
        return
    if axes is None or x.level != Level.SIGNAL:
        return
    probe = tf.constant(np.random.default_rng(0).uniform(-1, 1, example[x].shape), x.dtype)
    forms = [primitives.softmax(axes), primitives.softmax(axes, log=True)]
    found = [
        (value, form)
        for value in _functions_of(x, readers)
        if value.dtype == x.dtype and example[value].shape == probe.shape and value.op != "Softmax"
        for form in forms
        if np.allclose(example.supposing({x: probe}, value), form.compute(probe)[0], rtol=1e-3, atol=0)
    ]
    for value, form in found:
        if value.op not in _COPIES:
            value.producer.replace(form.op, [x], form.compute, **form.attrs)


def _feeds(value: Value, readers: Readers, op: str, depth: int = 4) -> bool:
    nodes = [node for node in readers.get(value, []) if node.op in ops.ELEMENTWISE]
    return any(node.op == op or (depth and _feeds(node.outputs[0], readers, op, depth - 1)) for node in nodes)


def _functions_of(x: Value, readers: Readers) -> list[Value]:
    """The values soon after x that are computed from it alone."""
    found, queue = [x], deque([x])
    while queue and len(found) < _LONGEST_SOFTMAX:
        for node in readers.get(queue.popleft(), []):
            alone = all(value in found for value in node.inputs if value.live)
            if node.op in _ARITHMETIC and alone and node.outputs[0] not in found:
                found.append(node.outputs[0])
                queue.append(node.outputs[0])
    return found[1:]


def rewrite_norm(node: Node) -> None:
    """A tensor divided by a statistic of itself is a normalisation."""
    if node.op not in ("Mul", *ops.DIVISIONS) or any(value.level != Level.SIGNAL for value in node.inputs):
        return
    orders = [node.inputs] if node.op in ops.DIVISIONS else [node.inputs, node.inputs[::-1]]
    for x, factor in orders:
        if (node.op in ops.DIVISIONS or _is_reciprocal(factor)) and _is_own_statistic(factor, x):
            invert = {"Mul": None, "DivNoNan": tf.math.reciprocal_no_nan}.get(node.op, tf.math.reciprocal)
            scale = node.derive(invert, factor) if invert else factor
            x, axes = _uncentred(x)
            form = primitives.norm(axes)
            shift = node.derive(lambda dtype=x.dtype: tf.zeros([], dtype))
            node.replace(form.op, [x, scale, shift], form.compute, **form.attrs)
            return


def _is_reciprocal(value: Value) -> bool:
    if value.op in ("Rsqrt", "Reciprocal", "Inv") or (value.op in ops.DIVISIONS and not value.producer.inputs[0].live):
        return True
    if value.op == "Pow":
        return (power := literal(value.producer.inputs[1])) is not None and bool((power < 0).all())
    live = [x for x in value.producer.inputs if x.live] if value.node else []
    return value.op in _COPIES | {"Mul", "Minimum", "Sqrt", "RealDiv"} and len(live) == 1 and _is_reciprocal(live[0])


def _statistics_of(value: Value) -> list[Node]:
    """The reductions that `value` is an element-wise function of, if it depends on the input through nothing else."""
    pointwise = ops.ELEMENTWISE | _COPIES
    nodes = ancestors([value], lambda v: not v.live or v.op not in pointwise)
    ends = [x for x in (value, *(x for node in nodes for x in node.inputs)) if x.op not in pointwise]
    ends = [x for x in ends if x.level == Level.SIGNAL]
    return [x.producer for x in ends] if all(x.op in ops.STATISTICS for x in ends) else []


def _is_own_statistic(statistic: Value, x: Value) -> bool:
    def relatives(value: Value) -> set[Value]:
        nodes = ancestors([value], lambda v: not v.live or v.op not in _ARITHMETIC or v.op == "Softmax")
        return {value, *(v for node in nodes for v in node.inputs if v.level == Level.SIGNAL)}

    reductions = _statistics_of(statistic)
    return bool(reductions) and all(relatives(node.inputs[0]) & relatives(x) for node in reductions)


def _uncentred(value: Value) -> tuple[Value, tuple[int, ...]]:
    """For x − mean(x), x and the axes of the mean."""
    if (difference := ops.behind(value)).op == "Sub":
        x, mean = difference.producer.inputs
        mean = ops.behind(mean)
        if mean.op == "Mean" and mean.producer.attrs["keep_dims"] and x.dtype == value.dtype:
            axes = reduced_axes(mean.producer)
            if axes and ops.behind(mean.producer.inputs[0]) is ops.behind(x):
                return x, axes
    return value, ()
