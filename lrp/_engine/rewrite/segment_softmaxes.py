"""Recognise a softmax over segments, with which a graph network attends to the edges of each node."""

from typing import NamedTuple

from lrp._engine.graph import operations as ops
from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Graph, Node, Value, live

_LARGEST_GUARD = 1e-5  # the most that a model may add to a sum to keep it from being 0


class SegmentSoftmax(NamedTuple):
    """A SegmentSoftmax names the x and the exp(x) of a quotient exp(x) / Σ exp(x), with a sum for each segment."""

    scores: Value
    exponentials: Value


def segment_softmax(graph: Graph, node: Node) -> SegmentSoftmax | None:
    """Return the parts of the softmax over segments that this node makes, or None if it makes something else."""
    if not isinstance(node.op, ops.Division):
        return None
    numerator, divisor = node.inputs
    exp = graph[graph.behind(numerator, ops.Identity)]
    total = _before_copies(graph, divisor)
    if exp.op.name != "Exp" or total.op.name not in ("SegmentSum", "UnsortedSegmentSum"):
        return None
    if graph.behind(total.inputs[0], ops.Identity | ops.Reshape) is not exp.output:
        return None
    if not node.output.shape.is_compatible_with(numerator.shape):
        return None
    return SegmentSoftmax(scores=_before_shift(graph, exp.inputs[0]), exponentials=exp.output)


def _before_shift(graph: Graph, value: Value) -> Value:
    """Return x if `value` is x less its maximum, which only keeps the exponential from overflowing, or else `value`."""
    difference = graph[graph.behind(value, ops.Identity)]
    if difference.op.name != "Sub":
        return value
    scores, subtracted = difference.inputs
    shift = _before_copies(graph, subtracted)
    is_maximum = shift.op.name in ("Max", "SegmentMax", "UnsortedSegmentMax")
    if is_maximum and graph.behind(shift.inputs[0], ops.Identity) is scores:
        return scores
    return value


def _before_copies(graph: Graph, value: Value) -> Node:
    """Return the node whose results are copied to make this value, perhaps with a guard against 0 added."""
    while True:
        node = graph[value]
        if isinstance(node.op, ops.Move | ops.Identity) and len(ops.moved(node)) == 1:
            (value,) = ops.moved(node)
        elif _adds_guard(graph, node):
            (value,) = live(node.inputs)
        else:
            return node


def _adds_guard(graph: Graph, node: Node) -> bool:
    """Return whether this node adds a tiny number to a tensor."""
    if node.op.name not in ("AddV2", "Add") or len(live(node.inputs)) != 1:
        return False
    (constant,) = [operand for operand in node.inputs if not operand.live]
    contents = literal(graph, constant)
    return contents is not None and bool((abs(contents) <= _LARGEST_GUARD).all())
