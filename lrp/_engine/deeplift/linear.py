"""Find the multipliers of nodes that are linear in each operand: layers with weights, moves and look-ups."""

from collections.abc import Sequence

import tensorflow as tf

from lrp._base.tensors import Tensor, pull_back, zeros_for
from lrp._engine.deeplift.change import Change, Multipliers
from lrp._engine.deeplift.dispatch import multipliers
from lrp._engine.deeplift.gradients import by_mean_gradient, by_midpoint_gradient
from lrp._engine.graph import operations as ops
from lrp._engine.graph.graph import live
from lrp._engine.graph.primitives import BatchNorm, LinearLayer
from lrp._engine.linear.secants import Pair
from lrp._engine.steps.moves import vector_axes


@multipliers.register
def _multilinear(op: ops.Bilinear | ops.FixedLinear | BatchNorm, change: Change) -> Multipliers:
    return by_midpoint_gradient(change)


@multipliers.register
def _linear_layer(op: LinearLayer, change: Change) -> Multipliers:
    """Apply the layer's transpose, which is its gradient without the cost of a forward pass."""
    x, w, *_ = change.node.inputs
    if change.operands != [x] or not x.dtype.is_floating:
        return by_midpoint_gradient(change)
    return {x: op.map.transpose(change.multiplier, change.now[w], change.now[x])}


@multipliers.register
def _interpolation(op: ops.Interpolation, change: Change) -> Multipliers:
    """Give a raw pixel the relevance that it would have as a float. That is its multiplier, as it is for an id."""
    x = change.node.inputs[0]
    if change.operands != [x] or x.dtype.is_floating:
        return by_midpoint_gradient(change)
    pixels = Pair(*(tf.cast(tensor, change.node.output.dtype) for tensor in change[x]))
    (gradient,) = pull_back(lambda cells: change.compute({x: cells}), [pixels.now], change.arrived)
    return {x: gradient * pixels.delta}


@multipliers.register
def _move(op: ops.Move, change: Change) -> Multipliers:
    """Send each cell's multiplier back to where the cell came from."""
    if op.name == "TopKV2":  # which cells it copies depends on the cells themselves
        return by_mean_gradient(change)
    copied = ops.moved(change.node)
    indices_change = not set(change.operands) <= set(copied)
    if change.node.output.dtype.is_floating or indices_change:
        return by_midpoint_gradient(change)

    # Ids and strings have no gradient, so floats of the same shapes are moved in their place.
    stand_ins = {operand: zeros_for(change.now[operand]) for operand in copied}
    changing = list(dict.fromkeys(live(copied)))

    def move(*tensors: Tensor) -> Sequence[Tensor]:
        return change.compute(stand_ins | dict(zip(changing, tensors, strict=True)))

    moved_back = pull_back(move, [stand_ins[operand] for operand in changing], change.arrived)
    return dict(zip(changing, moved_back, strict=True))


@multipliers.register
def _lookup(op: ops.Lookup | ops.Gather, change: Change) -> Multipliers:
    """Give each id the relevance of its whole vector. That is also its multiplier, since an id's change counts as 1."""
    axes = vector_axes(op, change.node, change.now.graph, varying=change.operands)
    if axes is not None:
        ids = change.node.inputs[op.ids]
        return {ids: tf.reduce_sum(change.multiplier * change.output.delta, axes)}
    if isinstance(op, ops.Move):
        return _move(op, change)
    return by_midpoint_gradient(change)
