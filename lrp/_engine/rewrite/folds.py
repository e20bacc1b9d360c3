"""Fold batch norms, and the biases and scales of hand-written layers, into the node before them.

The node before then makes the folded node's values, and the folded node only hands them on.
"""

from dataclasses import replace

import tensorflow as tf

from lrp._base.tensors import Tensor, along
from lrp._engine.graph.constants import long_axes
from lrp._engine.graph.graph import Graph, Level, Node, Value
from lrp._engine.graph.operations import IDENTITY, Addition, Identity, Reshape
from lrp._engine.graph.primitives import BatchNorm, LinearLayer, Norm, derive
from lrp._engine.graph.run import Run


def fold_constants(graph: Graph, example: Run | None) -> Graph:
    return graph.rewritten(_fold)


def _fold(graph: Graph, node: Node) -> list[Node]:
    if isinstance(node.op, BatchNorm):
        x, made = node.inputs[0], _fold_batch_norm(graph, node, node.op.axis)
    elif node.op.name in ("Add", "AddV2", "BiasAdd", "Mul"):
        x, constant = sorted(node.inputs, key=lambda value: -value.level)
        made = _fold_constant(graph, node, x, constant) if constant.level == Level.FIXED else []
    else:
        return []
    return made and [*made, node.doing(IDENTITY, x)]


def _fold_batch_norm(graph: Graph, node: Node, own_axis: int) -> list[Node]:
    x, scale, shift = node.inputs
    linear, axis = _only_source(graph, x, own_axis)
    if linear is None or not isinstance(op := linear.op, LinearLayer):
        return []
    rank, dtype = linear.output.shape.rank, linear.output.dtype
    if axis is None or axis not in op.map.channel_axes(rank):
        return []

    def scaled(w: Tensor, scale: Tensor) -> Tensor:
        return w * op.map.kernel_scale(tf.cast(scale, w.dtype), w)

    def shifted(scale: Tensor, shift: Tensor, b: Tensor = None) -> Tensor:
        scale, shift = (along(tf.cast(v, dtype), axis, rank) for v in (scale, shift))
        return shift if b is None else b * scale + shift

    source, w, *b = linear.inputs
    kernel, bias = derive(linear, scaled, w, scale), derive(linear, shifted, scale, shift, *b)
    return [kernel, bias, linear.doing(replace(op, folded=node.call), source, kernel.output, bias.output)]


def _fold_constant(graph: Graph, node: Node, x: Value, constant: Value) -> list[Node]:
    """A layer that spells out xW + b, or a normalisation's gamma and beta, is then the same as the built-in one."""
    if not constant.shape.is_fully_defined() or x.shape.as_list() != node.output.shape.as_list():
        return []
    source, adds = _only_source(graph, x, None)[0], isinstance(node.op, Addition)
    if source is None or source.call is not node.call or source.output.dtype != x.dtype:
        return []
    channels_first = isinstance(node.op, Addition) and node.op.data_format == "NCHW"
    direct = graph.behind(x, Identity) is source.output
    if isinstance(source.op, Norm) and direct and not channels_first:
        operand, old_scale, old_shift = source.inputs
        scale = graph[old_scale] if adds else derive(source, tf.multiply, old_scale, constant)
        shift = derive(source, tf.add if adds else tf.multiply, old_shift, constant)
        return [scale, shift, source.doing(source.op, operand, scale.output, shift.output)]
    if isinstance(source.op, LinearLayer) and adds and len(source.inputs) == 2:
        axes = [1 - x.shape.rank] if channels_first else long_axes(constant)
        if (shape := _bias_shape(source.op, source.output, x, constant, axes, direct)) is not None:
            bias = derive(source, lambda b: tf.reshape(b, shape), constant)
            return [bias, source.doing(source.op, *source.inputs, bias.output)]
    return []


def _bias_shape(
    op: LinearLayer, z: Value, x: Value, constant: Value, axes: list[int], direct: bool
) -> list[int] | None:
    """The shape as a bias of a constant that varies along these axes of x, a copy of z; None if by position."""
    units, size = (
        [*op.units] or [a - z.shape.rank for a in op.map.channel_axes(z.shape.rank)],
        constant.shape.num_elements(),
    )
    if not axes:
        return []
    if direct:
        return [x.shape[axis] if axis in axes else 1 for axis in range(axes[0], 0)] if set(axes) <= set(units) else None
    # Reshapes lie between, which keep the order of the last cells.
    return [size] if units == [-1] and size == z.shape[-1] == x.shape[axes[0] :].num_elements() else None


def _only_source(graph: Graph, x: Value, axis: int | None) -> tuple[Node | None, int | None]:
    """The node that made x for no other reader, seen through copies, and which of its output's axes `axis` is."""
    while len(graph.readers(x)) == 1:
        node = graph[x]
        reshapes = isinstance(node.op, Reshape) or node.op.name == "BatchToSpaceND"
        if not (reshapes or isinstance(node.op, Identity)):
            return node, axis
        before = node.inputs[0]
        if reshapes and axis is not None:
            if axis != x.shape.rank - 1 or x.shape[-1] is None or before.shape[-1:] != x.shape[-1:]:
                break
            axis = before.shape.rank - 1
        x = before
    return None, axis
