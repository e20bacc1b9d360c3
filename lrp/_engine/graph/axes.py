"""Follow the axes of a model's inputs through its graph, for as long as they can be told apart."""

import math
from typing import NamedTuple

from lrp._engine.graph import operations as ops
from lrp._engine.graph.constants import literal, reduced_axes
from lrp._engine.graph.graph import Graph, Node, Value
from lrp._engine.graph.primitives import BatchNorm, LinearLayer, Norm, Pool, Recurrent
from lrp._engine.linear.convolution import Convolution, Transposed
from lrp._engine.linear.dense import Matrix
from lrp._engine.linear.pooling import Windows

# These cut, pad, repeat or reorder along axes that stay where they are.
_KEEP_AXES = {
    *("Slice", "StridedSlice", "Split", "SplitV", "ConcatV2", "Pad", "PadV2", "MirrorPad", "ReverseV2", "Roll", "Tile"),
    *("GatherV2", "Cumsum", "ResizeNearestNeighbor", "ResizeBilinear", "ResizeBicubic", "ScaleAndTranslate"),
}


class InputAxis(NamedTuple):
    """An InputAxis is one axis of one of the model's inputs. It is counted without the batch axis."""

    input: Value
    axis: int


# For each axis of a tensor, the inputs' axes that lie along it. Its first has those that were folded into the batch.
Origins = list[frozenset[InputAxis]]
_NONE: frozenset[InputAxis] = frozenset()


def origins_in(graph: Graph, nodes: list[Node]) -> dict[Value, Origins]:
    """Return the origins of each value that still has an axis of an input. `nodes` are the graph's, in their order."""
    origins: dict[Value, Origins] = {}
    for x in graph.inputs:
        if x.shape.rank:
            lengths = enumerate(x.shape.as_list()[1:])
            origins[x] = [_NONE, *(_NONE if n == 1 else frozenset([InputAxis(x, axis)]) for axis, n in lengths)]
    for node in nodes:
        if any(x in origins for x in node.inputs):
            for output in node.outputs:
                found = _after(graph, node, output, origins) if output.shape.rank else []
                if any(found) and len(found) == output.shape.rank:
                    origins[output] = found
    return origins


def window_of(node: Node) -> Convolution | Windows | None:
    """Return what slides over the first operand of a convolution, a pool or a convolutional recurrence."""
    if isinstance(node.op, Recurrent):
        sliding = node.op.cell.input_map
    elif isinstance(node.op, LinearLayer | Pool):
        sliding = node.op.map.convolution if isinstance(node.op.map, Transposed) else node.op.map
    else:
        return None
    return sliding if isinstance(sliding, Convolution | Windows) else None


def _after(graph: Graph, node: Node, output: Value, origins: dict[Value, Origins]) -> Origins:
    """Return the origins of one of a node's outputs. There are none if it is not known what the node does to axes."""
    op = node.op
    if isinstance(op, ops.Elementwise | ops.Fill):
        return _lined_up([x for x in node.inputs if x in origins], output, origins)
    if op.name in _KEEP_AXES:
        operands = [x for x in ops.moved(node) if x in origins and x.shape.rank == output.shape.rank]
        if operands:
            return _lined_up(operands, output, origins)

    x = node.inputs[0]
    if x not in origins:
        return []
    before = origins[x]
    if isinstance(op, ops.Reshape) or (isinstance(op, ops.Index) and _long_lengths(x) == _long_lengths(output)):
        return _reshaped(before, x.shape.as_list(), output.shape.as_list())
    if op.name == "Transpose":
        order = literal(graph, node.inputs[1])
        return [] if order is None else [before[axis] for axis in order]
    if isinstance(op, ops.Reduce) and not op.keep_dims:
        reduced = reduced_axes(graph, node)
        return [] if reduced is None else [each for axis, each in enumerate(before) if axis not in reduced]
    if isinstance(op, BatchNorm | Norm | Pool | ops.Reduce):
        return before

    # Weights make new channels, and keep the other axes.
    window = window_of(node)
    if window is not None and window.channels_first:
        return [before[0], _NONE, *before[2:]]
    if window is not None or isinstance(op, Recurrent) or (isinstance(op, LinearLayer) and isinstance(op.map, Matrix)):
        return [*before[:-1], _NONE]
    return []


def _lined_up(operands: list[Value], output: Value, origins: dict[Value, Origins]) -> Origins:
    """Join the origins of operands whose last axes line up with those of the output, as in broadcasting."""
    joined = [_NONE] * output.shape.rank
    for x in operands:
        for axis in range(-min(x.shape.rank, len(joined)), 0):
            is_broadcast = x.shape[axis] == 1 and output.shape[axis] != 1
            if not is_broadcast:
                joined[axis] |= origins[x][axis]
    return joined


def _long_lengths(x: Value) -> list[int | None]:
    return [length for length in x.shape.as_list() if length != 1]


def _reshaped(before: Origins, old: list[int | None], new: list[int | None]) -> Origins:
    """Return the origins after a reshape from the old lengths to the new. An axis that is cut up loses its origin."""
    after = [before[0], *[_NONE] * (len(new) - 1)]
    old_axes = [axis for axis in range(1, len(old)) if old[axis] != 1]
    new_axes = [axis for axis in range(1, len(new)) if new[axis] != 1]
    for end in (-1, 0):
        while old_axes and new_axes and old[old_axes[end]] == new[new_axes[end]]:
            after[new_axes.pop(end)] = before[old_axes.pop(end)]

    rest = _NONE.union(*(before[axis] for axis in old_axes))
    if not new_axes:  # folded into the batch, as in `TimeDistributed`
        after[0] |= rest
    elif len(new_axes) == 1 and not old_axes:  # and out of it again
        after[new_axes[0]] = before[0]
        after[0] = _NONE
    elif len(new_axes) == 1 and new[new_axes[0]] in (None, math.prod(old[axis] or 0 for axis in old_axes)):
        after[new_axes[0]] = rest
    return after
