"""Recognise normalisations that are spelled out in operations, and rewrite each as one node."""

from functools import partial

import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor, along, divide
from lrp._engine.graph.constants import literal, long_axes, reduced_axes
from lrp._engine.graph.graph import Graph, Level, Node, Value, signals
from lrp._engine.graph.operations import (
    Addition,
    Division,
    Elementwise,
    Gather,
    Identity,
    Index,
    Reshape,
    Scaling,
    Selection,
    Statistic,
)
from lrp._engine.graph.primitives import BatchNorm, Norm, derive
from lrp._engine.graph.run import Run


def recognise_norms(graph: Graph, example: Run | None) -> Graph:
    """A tensor divided by a statistic of itself is a normalisation."""
    return graph.rewritten(_norm)


def recognise_batch_norms(graph: Graph, example: Run | None) -> Graph:
    """A chain of scales and shifts per channel is a batch norm if one of them is the root of a weight."""
    return graph.rewritten(_batch_norm, backwards=True)


def _norm(graph: Graph, node: Node) -> list[Node]:
    def norm(x: Value, op: Norm, scale: Node) -> list[Node]:
        shift = derive(node, lambda: tf.zeros([], x.dtype))
        return [scale, shift, node.doing(op, x, scale.output, shift.output)]

    if node.op.name == "LRN":
        return norm(node.inputs[0], Norm(), derive(node, lambda x: divide(node.op.compute(x)[0], x), *node.inputs))
    divides = isinstance(node.op, Division)
    if not (divides or node.op.name == "Mul") or len(signals(node.inputs)) < 2:
        return []
    for x, factor in [node.inputs] if divides else [node.inputs, node.inputs[::-1]]:
        if (divides or _is_reciprocal(graph, factor)) and _is_own_statistic(graph, factor, x):
            invert = tf.math.reciprocal_no_nan if node.op.name == "DivNoNan" else tf.math.reciprocal
            x, axes = _uncentred(graph, x)
            op = Norm(axes, of_tokens=set(axes) <= {x.shape.rank - 1} and _is_of_tokens(graph, factor, x))
            return norm(x, op, derive(node, invert, factor) if divides else graph[factor])
    return []


def _batch_norm(graph: Graph, node: Node) -> list[Node]:
    chain: list[Node] = []
    x = output = node.output
    while _is_affine(graph[x], output) and graph[x].call is node.call and (x is output or len(graph.readers(x)) == 1):
        chain.insert(0, graph[x])
        (x,) = signals(chain[0].inputs)
    constants = [value for link in chain for value in link.inputs if not value.live]
    axes = {axis for constant in constants for axis in long_axes(constant)}
    roots = (each.output for each in graph.ancestors(constants) if each.op.name in ("Sqrt", "Rsqrt"))
    if len(axes) > 1 or all(literal(graph, root) is not None for root in roots):
        return []
    axis, rank = min(axes, default=-1), output.shape.rank
    if rank < 2 or output.shape[axis] is None:
        return []

    def evaluate(shifts: bool, *tensors: Tensor) -> Tensor:
        """The shift is the result for 0, and the scale is the result for 1 without the additions."""
        y = along(tf.fill([output.shape[axis]], tf.constant(0 if shifts else 1, x.dtype)), axis, rank)
        remaining = iter(tensors)
        for link in chain:
            kept = int(shifts or not isinstance(link.op, Addition))
            (y,) = link.op.compute(*(y if value.live else next(remaining) * kept for value in link.inputs))
        return tf.reshape(y, [-1])

    scale, shift = (derive(node, partial(evaluate, shifts), *constants) for shifts in (False, True))
    return [scale, shift, node.doing(BatchNorm(axis % rank), x, scale.output, shift.output)]


def is_arithmetic(node: Node) -> bool:
    return isinstance(node.op, Statistic) or _is_pointwise(node)


def statistics_of(graph: Graph, value: Value) -> list[Node]:
    """The reductions that `value` is an element-wise function of, if it depends on the input through nothing else."""
    nodes = graph.ancestors([value], lambda v: not v.live or not _is_pointwise(graph[v]))
    read = signals((value, *(x for node in nodes for x in node.inputs)))
    ends = [graph[x] for x in read if not _is_pointwise(graph[x])]
    return ends if all(isinstance(node.op, Statistic) for node in ends) else []


def _copies(node: Node) -> bool:
    return isinstance(node.op, Identity | Reshape | Index | Gather) or node.op.name in (
        "BroadcastTo",
        "Tile",
        "Transpose",
    )


def _is_pointwise(node: Node) -> bool:
    return isinstance(node.op, Elementwise) or _copies(node)


def _is_affine(node: Node, like: Value) -> bool:
    """Whether `node` scales or shifts one signal of the same shape and type by a constant."""
    shifts = isinstance(node.op, Addition) and node.op.name != "BiasAdd"
    scales = isinstance(node.op, Scaling) or (isinstance(node.op, Division) and not node.inputs[1].live)
    if not (shifts or scales or node.op.name in ("Identity", "Cast")):
        return False
    x, *constants = sorted(node.inputs, key=lambda operand: -operand.level)
    same = x.level == Level.SIGNAL and x.dtype == like.dtype and x.shape.as_list() == like.shape.as_list()
    return same and all(c.level == Level.FIXED and c.shape.is_fully_defined() for c in constants)


def _is_reciprocal(graph: Graph, value: Value) -> bool:
    node = graph[value]
    if node.op.name in ("Rsqrt", "Reciprocal", "Inv") or (isinstance(node.op, Division) and not node.inputs[0].live):
        return True
    if node.op.name == "Pow":
        return (power := literal(graph, node.inputs[1])) is not None and bool((power < 0).all())
    guards = isinstance(node.op, Selection) or node.op.name in ("Mul", "Minimum", "Sqrt", "RealDiv", "ClipByValue")
    return (guards or _copies(node)) and len(read := signals(node.inputs)) == 1 and _is_reciprocal(graph, read[0])


def _is_own_statistic(graph: Graph, statistic: Value, x: Value) -> bool:
    def relatives(value: Value) -> set[Value]:
        nodes = graph.ancestors([value], lambda v: not v.live or not _keeps_whole(graph, graph[v]))
        return {value, *(v for node in nodes for v in signals(node.inputs))}

    reductions = statistics_of(graph, statistic)
    return bool(reductions) and all(relatives(node.inputs[0]) & relatives(x) for node in reductions)


def _is_of_tokens(graph: Graph, statistic: Value, x: Value) -> bool:
    last = (x.shape.rank - 1,)
    return all(
        node.inputs[0].shape == x.shape and reduced_axes(graph, node) == last
        for node in statistics_of(graph, statistic)
    )


def _keeps_whole(graph: Graph, node: Node) -> bool:
    """Whether this is arithmetic that leaves no cells out, unlike two columns that are cut or masked from one table."""
    if isinstance(node.op, Index | Gather):
        after, before = (np.prod([length or 1 for length in x.shape]) for x in (node.output, node.inputs[0]))
        return after >= before
    if node.op.name == "Mul" or isinstance(node.op, Selection):
        factors = (literal(graph, x) for x in node.inputs[: 1 if isinstance(node.op, Selection) else 2])
        return all(factor is None or factor.all() for factor in factors)
    return is_arithmetic(node) or isinstance(node.op, Norm)


def _uncentred(graph: Graph, value: Value) -> tuple[Value, tuple[int, ...]]:
    """For x − mean(x), x and the axes of the mean."""
    if (difference := graph[graph.behind(value, Identity)]).op.name == "Sub":
        x, spread = difference.inputs
        mean = graph[graph.behind(spread, Identity | Reshape | Index)]
        own = mean.op.name == "Mean" and graph.behind(mean.inputs[0], Identity) is graph.behind(x, Identity)
        axes = reduced_axes(graph, mean) if own and x.dtype == value.dtype else None
        if axes and spread.shape.as_list() == [1 if axis in axes else n for axis, n in enumerate(x.shape)]:
            return x, axes
    return value, ()
