"""Recognise normalisations that are spelled out in operations, and rewrite each as one node."""

import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor, divide
from lrp._engine.graph.constants import literal, reduced_axes
from lrp._engine.graph.graph import Graph, Node, Value, signals
from lrp._engine.graph.operations import Division, Gather, Identity, Index, Selection
from lrp._engine.graph.primitives import Derived, Norm, derive
from lrp._engine.graph.run import Run
from lrp._engine.rewrite.statistics import axes_of_mean, is_arithmetic, rearranges, statistics_of

# Code may put these around a reciprocal, to scale it or to keep it from overflowing.
_AROUND_RECIPROCAL = ("Mul", "Minimum", "Sqrt", "RealDiv", "ClipByValue")


def recognise_norms(graph: Graph, example: Run | None) -> Graph:
    """Take a tensor that is divided by a statistic of itself for a normalisation."""
    return graph.rewritten(_recognise)


def _recognise(graph: Graph, node: Node) -> list[Node]:
    if node.op.name == "LRN":
        return _local_response_norm(node)
    if len(signals(node.inputs)) < 2:
        return []

    if isinstance(node.op, Division):
        x, divisor = node.inputs
        if _is_statistic_of(graph, divisor, x):
            invert = tf.math.reciprocal_no_nan if node.op.name == "DivNoNan" else tf.math.reciprocal
            return _norm(graph, node, x, statistic=divisor, scale=derive(node, invert, divisor))
    elif node.op.name == "Mul":
        left, right = node.inputs
        for x, factor in ((left, right), (right, left)):
            if _is_reciprocal(graph, factor) and _is_statistic_of(graph, factor, x):
                return _norm(graph, node, x, statistic=factor, scale=graph[factor])
    return []


class LocalResponseScale(Derived):
    """A LocalResponseScale is the factor by which TensorFlow's `LRN` multiplies each cell."""


def _local_response_norm(node: Node) -> list[Node]:
    """Rewrite TensorFlow's `LRN`, whose scale shows only as the ratio of its output to its input."""

    def ratio(x: Tensor) -> Tensor:
        (y,) = node.op.compute(x)
        return divide(y, x)

    (x,) = node.inputs
    scale = derive(node, ratio, x).doing(LocalResponseScale(ratio), x)
    return _without_shift(node, Norm(), x, scale)


def _norm(graph: Graph, node: Node, scaled: Value, statistic: Value, scale: Node) -> list[Node]:
    """Return a norm in place of `node`. It includes the subtraction, where `scaled` is a tensor less its mean."""
    x, centred_axes = _before_centring(graph, scaled)
    last_axis = x.shape.rank - 1
    of_tokens = set(centred_axes) <= {last_axis} and _is_along_last_axis(graph, statistic, x)
    return _without_shift(node, Norm(centred_axes, of_tokens=of_tokens), x, scale)


def _without_shift(node: Node, op: Norm, x: Value, scale: Node) -> list[Node]:
    """Return the nodes of a norm whose shift is 0. A later pass folds the model's own shift into it."""
    shift = derive(node, lambda: tf.zeros([], x.dtype))
    return [scale, shift, node.doing(op, x, scale.output, shift.output)]


def _is_reciprocal(graph: Graph, value: Value) -> bool:
    """Return whether `value` is one over something, as 1 / x, rsqrt(x) and x ** −0.5 are."""
    node = graph[value]
    divides_constant = isinstance(node.op, Division) and not node.inputs[0].live
    if divides_constant or node.op.name in ("Rsqrt", "Reciprocal", "Inv"):
        return True
    if node.op.name == "Pow":
        exponent = literal(graph, node.inputs[1])
        return exponent is not None and bool((exponent < 0).all())
    if isinstance(node.op, Selection) or node.op.name in _AROUND_RECIPROCAL or rearranges(node):
        operands = signals(node.inputs)
        return len(operands) == 1 and _is_reciprocal(graph, operands[0])
    return False


def _is_statistic_of(graph: Graph, value: Value, x: Value) -> bool:
    """Return whether `value` is made of statistics of x, or of a tensor that x is computed from."""
    reductions = statistics_of(graph, value)
    if not reductions:
        return False
    sources_of_x = _whole_sources(graph, x)
    return all(_whole_sources(graph, reduction.inputs[0]) & sources_of_x for reduction in reductions)


def _whole_sources(graph: Graph, value: Value) -> set[Value]:
    """Return `value`, and the signals that it is computed from by arithmetic that leaves no cells out."""
    nodes = graph.ancestors([value], lambda earlier: not earlier.live or not _keeps_all_cells(graph, graph[earlier]))
    sources = {value}
    for node in nodes:
        sources.update(signals(node.inputs))
    return sources


def _keeps_all_cells(graph: Graph, node: Node) -> bool:
    """Return whether this is arithmetic that leaves no cells out, unlike cutting or masking a column from a table."""
    if isinstance(node.op, Index | Gather):
        return _known_size(node.output) >= _known_size(node.inputs[0])
    if isinstance(node.op, Selection):
        condition = node.inputs[0]
        return not _is_literal_with_zeros(graph, condition)
    if node.op.name == "Mul":
        return not any(_is_literal_with_zeros(graph, factor) for factor in node.inputs)
    return is_arithmetic(node) or isinstance(node.op, Norm)


def _known_size(value: Value) -> int:
    """Return the number of cells, with 1 for each length that is not known."""
    return int(np.prod([length or 1 for length in value.shape]))


def _is_literal_with_zeros(graph: Graph, value: Value) -> bool:
    contents = literal(graph, value)
    return contents is not None and not contents.all()


def _is_along_last_axis(graph: Graph, statistic: Value, x: Value) -> bool:
    """Return whether every reduction behind this statistic takes the last axis of a tensor that is shaped like x."""
    last_axis = x.shape.rank - 1
    return all(
        reduction.inputs[0].shape == x.shape and reduced_axes(graph, reduction) == (last_axis,)
        for reduction in statistics_of(graph, statistic)
    )


def _before_centring(graph: Graph, value: Value) -> tuple[Value, tuple[int, ...]]:
    """Return x and the axes of the mean if `value` is x − mean(x), or else `value` itself and no axes."""
    difference = graph[graph.behind(value, Identity)]
    if difference.op.name == "Sub":
        x, subtracted = difference.inputs
        axes = axes_of_mean(graph, subtracted, x)
        if axes and x.dtype == value.dtype:
            return x, axes
    return value, ()
