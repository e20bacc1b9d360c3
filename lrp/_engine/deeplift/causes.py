"""Say which cells of a node's operands can have changed each cell of its output.

The answer is a list of causes. It is empty for a node whose inside is not known, such as a user's own layer.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from lrp._base.tensors import Tensor
from lrp._engine.deeplift.change import Change
from lrp._engine.graph import operations as ops
from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Value
from lrp._engine.graph.run import Run
from lrp._engine.steps.moves import read_bins


class Cause(NamedTuple):
    """A Cause is an operand, with a function that says where its cells act.

    Attributes:
        operand: the operand.
        total: takes a float64 for each of the operand's cells. For each cell of the output, it adds up those that this
            cell depends on, in either run. It is linear, and its result broadcasts against the output.
    """

    operand: Value
    total: Callable[[Tensor], Tensor]


def causes_of(change: Change) -> list[Cause]:
    """Return the causes of a node's output. Settings such as an axis or a length are not among them."""
    op = change.node.op
    match op:
        case ops.Operation("TopKV2" | "ArgTopK"):
            return [_top_cells(change)]
        case ops.Operation("ArgMax" | "Max"):
            return [_extreme_cells(change, tf.reduce_max)]
        case ops.Operation("ArgMin" | "Min"):
            return [_extreme_cells(change, tf.reduce_min)]
        case ops.Statistic() | ops.Operation("Any" | "All"):
            return [_reduced_cells(change)]
        case ops.Factors():
            x, axis = change.node.inputs
            return [Cause(x, lambda cells: op.add_instead(cells, change.now[axis]))]
        case ops.FixedLinear("Cumsum"):
            return [_carried_cells(change, place=0)]
        case ops.Gather() | ops.Lookup("ResourceGather"):
            return _of_gather(op, change)
        case ops.Move("GatherNd" | "Rows"):
            return [_carried_cells(change, place=0), _places_read(change)]
        case ops.Padding("Detections"):
            return [Cause(change.node.inputs[1], lambda cells: cells)]
        case ops.Scatter():
            return [_places_written(change, place=0), _carried_cells(change, place=1)]
        case ops.Overwrite("TensorScatterUpdate"):
            return [_carried_cells(change, place=0), _places_written(change, place=1), _carried_cells(change, place=2)]
        case ops.EdgeSum():
            return [_edges(change)]
        case ops.Bincount():
            return _of_bins(change)
        case ops.FixedLinear() if op.name.startswith("SparseSegment"):
            return _of_segments(change, members=change.node.inputs[1:3], ids=change.node.inputs[2])
        case ops.FixedLinear() | ops.SegmentExtreme() | ops.SegmentProduct() if "Segment" in op.name:
            return _of_segments(change, members=change.node.inputs[:2], ids=change.node.inputs[1])
    return []


# Along axes


def _reduced_cells(change: Change, counted: Tensor = 1) -> Cause:
    """Return the cells that a reduction sums up, but only where `counted` is 1."""
    x, axes = change.node.inputs
    shape = tf.shape(change.output.now)
    return Cause(x, lambda cells: tf.reshape(tf.reduce_sum(cells * counted, change.now[axes]), shape))


def _extreme_cells(change: Change, extreme: Callable[..., Tensor]) -> Cause:
    """Return the cells that are the largest, or the smallest, in either run. The others have no say."""
    x, axes = change.node.inputs

    def are_extreme(cells: Tensor) -> Tensor:
        numbers = tf.cast(cells, tf.float64)  # an argmax may read truth values
        return numbers == extreme(numbers, change.now[axes], keepdims=True)

    now, then = change[x]
    return _reduced_cells(change, counted=tf.cast(are_extreme(now) | are_extreme(then), tf.float64))


def _top_cells(change: Change) -> Cause:
    """Return the cells that are among the k largest of their row in either run."""
    x, k = change.node.inputs

    def are_chosen(cells: Tensor) -> Tensor:
        return cells >= tf.math.top_k(cells, change.now[k]).values[..., -1:]

    now, then = change[x]
    counted = tf.cast(are_chosen(now) | are_chosen(then), tf.float64)
    return Cause(x, lambda cells: tf.reduce_sum(cells * counted, -1, keepdims=True))


# By indices


def _carried_cells(change: Change, place: int) -> Cause:
    """Return the cells of the operand at this place, which the node copies or adds up. The node itself finds them."""
    node = change.node
    copied_places = range(len(node.inputs))[node.op.copied] if isinstance(node.op, ops.Move) else ()

    def carry(cells: Tensor, run: Run) -> Tensor:
        operands = [run[value] for value in node.inputs]
        for other in copied_places:
            operands[other] = tf.zeros(tf.shape(operands[other]), cells.dtype)
        operands[place] = cells
        return node.op.compute(*operands)[0]

    return Cause(node.inputs[place], lambda cells: carry(cells, change.now) + carry(cells, change.then))


def _of_gather(op: ops.Lookup, change: Change) -> list[Cause]:
    """Return the id that each slice was read by, and the cells of the table that it was read from."""
    node = change.node
    table, ids, *given_axis = node.inputs
    batch_dims = op.batch_dims + ids.shape.rank if op.batch_dims < 0 else op.batch_dims
    axis = literal(change.now.graph, given_axis[0]) if given_axis else batch_dims
    if axis is None:
        return []
    # In the output, the axes that the ids do not share with the table take the place of that axis of the table.
    table_rank = node.output.shape.rank - (ids.shape.rank - batch_dims) + 1
    axes_between = int(axis) % table_rank - batch_dims

    def total(cells: Tensor) -> Tensor:
        for _ in range(axes_between):
            cells = tf.expand_dims(cells, batch_dims)
        return _along_first_axes(cells, change)

    return [Cause(ids, total), _carried_cells(change, place=0)] if table.live else [Cause(ids, total)]


def _places_read(change: Change) -> Cause:
    """Return the place that each slice was read from. A place's coordinates lie along the last axis."""
    return Cause(change.node.inputs[1], lambda cells: _along_first_axes(tf.reduce_sum(cells, -1), change))


def _places_written(change: Change, place: int) -> Cause:
    """Return the places that name a slice of the output in either run."""
    places = change.node.inputs[place]
    coordinates = tf.shape(change.now[places])[-1]
    shape = tf.shape(change.output.now, out_type=places.dtype)[:coordinates]

    def total(cells: Tensor) -> Tensor:
        per_place = tf.reduce_sum(cells, -1)
        return _along_first_axes(sum(tf.scatter_nd(at, per_place, shape) for at in change[places]), change)

    return Cause(places, total)


def _edges(change: Change) -> Cause:
    """Return the edges that lead to a row of the output in either run."""
    messages, edges, _ = change.node.inputs
    add_up = _carried_cells(change, place=0).total
    shape = tf.shape(change.now[messages])
    return Cause(edges, lambda cells: add_up(tf.broadcast_to(tf.reduce_sum(cells, -1, keepdims=True), shape)))


def _of_segments(change: Change, members: tuple[Value, ...], ids: Value) -> list[Cause]:
    """Return the rows of the `members` that are in a segment in either run."""
    count = tf.shape(change.output.now)[0]

    def total(cells: Tensor) -> Tensor:
        sums = sum(tf.math.unsorted_segment_sum(cells, segments, count) for segments in change[ids])
        return _along_first_axes(sums, change)

    return [Cause(member, total) for member in members]


def _of_bins(change: Change) -> list[Cause]:
    """Return the ids that are in a bin in either run, and their weights. Each row of ids has its own bins."""
    ids, _, weights = change.node.inputs
    y = change.output.now
    bin_numbers = tf.reshape(tf.range(1, tf.size(y) + 1), tf.shape(y))
    bins = tf.shape(y, out_type=ids.dtype)[-1]
    segments = [read_bins(bin_numbers, counted, bins) - 1 for counted in change[ids]]  # −1 is in no bin

    def total(cells: Tensor) -> Tensor:
        return tf.reshape(sum(tf.math.unsorted_segment_sum(cells, each, tf.size(y)) for each in segments), tf.shape(y))

    return [Cause(ids, total), Cause(weights, total)]


def _along_first_axes(cells: Tensor, change: Change) -> Tensor:
    """Add axes at the end, so that the cells broadcast along the first axes of the output."""
    missing_axes = change.node.output.shape.rank - tf.rank(cells)
    return tf.reshape(cells, tf.concat([tf.shape(cells), tf.ones([missing_axes], tf.int32)], 0))
