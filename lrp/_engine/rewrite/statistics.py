"""Find the statistics, such as a mean or a maximum, that a value is computed from."""

from lrp._engine.graph.constants import reduced_axes
from lrp._engine.graph.graph import Graph, Node, Value, signals
from lrp._engine.graph.operations import Elementwise, Gather, Identity, Index, Reshape, Statistic


def statistics_of(graph: Graph, value: Value) -> list[Node]:
    """Return the reductions that `value` is an element-wise function of, or none if it reads another signal too."""
    nodes = graph.ancestors([value], lambda earlier: not earlier.live or not _is_pointwise(graph[earlier]))
    operands = [operand for node in nodes for operand in node.inputs]
    makers = [graph[signal] for signal in signals([value, *operands])]
    sources = [node for node in makers if not _is_pointwise(node)]
    if all(isinstance(node.op, Statistic) for node in sources):
        return sources
    return []


def axes_of_mean(graph: Graph, value: Value, x: Value) -> tuple[int, ...]:
    """Return the axes along which `value` is the mean of x, in a shape that broadcasts against x, or else none."""
    mean = graph[graph.behind(value, Identity | Reshape | Index)]
    if mean.op.name != "Mean" or graph.behind(mean.inputs[0], Identity) is not graph.behind(x, Identity):
        return ()
    axes = reduced_axes(graph, mean)
    if not axes:
        return ()
    shape_of_mean = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
    return axes if value.shape.as_list() == shape_of_mean else ()


def is_arithmetic(node: Node) -> bool:
    """Return whether this node can be part of a formula with statistics: it reduces, is element-wise or rearranges."""
    return isinstance(node.op, Statistic) or _is_pointwise(node)


def rearranges(node: Node) -> bool:
    """Return whether this is one of the copies with which code fits a statistic to the tensor that it came from."""
    if isinstance(node.op, Identity | Reshape | Index | Gather):
        return True
    return node.op.name in ("BroadcastTo", "Tile", "Transpose")


def _is_pointwise(node: Node) -> bool:
    return isinstance(node.op, Elementwise) or rearranges(node)
