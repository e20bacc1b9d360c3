"""Recognise a softmax over segments, with which a graph network attends to the edges of each node."""

from typing import NamedTuple

from lrp._engine.graph import operations as ops
from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Graph, Node, Value, live

_GUARD = 1e-5  # the most that may keep a sum from being 0


class SegmentSoftmax(NamedTuple):
    scores: Value
    exponentials: Value


def segment_softmax(graph: Graph, node: Node) -> SegmentSoftmax | None:
    """The parts of exp(x) divided by its sums over segments, if that is what this node makes."""
    if not isinstance(node.op, ops.Division):
        return None
    exponentials, total = node.inputs[0], _before_copies(graph, node.inputs[1])
    exp = graph[graph.behind(exponentials, ops.Identity)]
    if exp.op.name != "Exp" or total.op.name not in ("SegmentSum", "UnsortedSegmentSum"):
        return None
    if graph.behind(total.inputs[0], ops.Identity | ops.Reshape) is not exp.output:
        return None
    if not node.output.shape.is_compatible_with(exponentials.shape):
        return None
    return SegmentSoftmax(_unshifted(graph, exp.inputs[0]), exp.output)


def _unshifted(graph: Graph, x: Value) -> Value:
    """For x less its maximum, which only keeps the exponential from overflowing, x."""
    if (difference := graph[graph.behind(x, ops.Identity)]).op.name != "Sub":
        return x
    scores, shift = difference.inputs[0], _before_copies(graph, difference.inputs[1])
    is_maximum = shift.op.name in ("Max", "SegmentMax", "UnsortedSegmentMax")
    return scores if is_maximum and graph.behind(shift.inputs[0], ops.Identity) is scores else x


def _before_copies(graph: Graph, value: Value) -> Node:
    """The node whose results are copied to make this value, perhaps with a guard against 0."""
    while True:
        node = graph[value]
        if isinstance(node.op, ops.Move | ops.Identity) and len(ops.moved(node)) == 1:
            value = ops.moved(node)[0]
        elif node.op.name in ("AddV2", "Add") and len(live(node.inputs)) == 1 and _adds_guard(graph, node):
            value = live(node.inputs)[0]
        else:
            return node


def _adds_guard(graph: Graph, node: Node) -> bool:
    constant = literal(graph, next(x for x in node.inputs if not x.live))
    return constant is not None and bool((abs(constant) <= _GUARD).all())
