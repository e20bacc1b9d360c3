"""Recognise the convolutions, pools, matrix products and softmaxes of hand-written layers.

They become the same primitives as those of Keras's own layers, and so get the same rules.
"""

from collections.abc import Sequence

import tensorflow as tf

from lrp._base.kinds import Kind
from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Graph, Level, Primitive, Value
from lrp._engine.graph.operations import Bilinear, EinsumProduct, Selection
from lrp._engine.graph.primitives import LinearLayer, LogSoftmax, Pool, Softmax
from lrp._engine.graph.run import Run
from lrp._engine.linear import dense
from lrp._engine.linear.base import Function, LinearMap
from lrp._engine.linear.convolution import Convolution, Transposed
from lrp._engine.linear.pooling import Windows
from lrp._engine.trace.fills import as_fill

# A primitive and its operands, or None for an operation that stays as it is.
Recognised = tuple[Primitive, Sequence[Value]] | None

_POOLS = {"AvgPool": Kind.AVG_POOL, "AvgPool3D": Kind.AVG_POOL, "MaxPool": Kind.MAX_POOL, "MaxPool3D": Kind.MAX_POOL}


def recognised(graph: Graph, op: Primitive, traced: tf.Operation, inputs: Sequence[Value]) -> Recognised:
    """Return the primitive that a traced operation amounts to, and its operands. `op` only runs it again."""
    if op.name in ("Conv2D", "Conv3D", "DepthwiseConv2dNative"):
        return _convolution(traced, inputs)
    if op.name in ("Conv2DBackpropInput", "Conv3DBackpropInputV2"):
        return _transposed_convolution(traced, inputs)
    if isinstance(op, Selection):
        fill = as_fill(graph, op, inputs)
        return (fill, inputs) if fill else None
    if op.name in _POOLS:
        return _pool(traced, inputs)
    if op.name in ("Softmax", "LogSoftmax"):
        function = Softmax if op.name == "Softmax" else LogSoftmax
        (scores,) = inputs
        return function((-1,), op), (scores, scores)  # the second is the operand of `op`
    if op.name == "SparseTensorDenseMatMul":
        return _sparse_product(graph, op, inputs)
    if isinstance(op, Bilinear) and len(inputs) == 2:
        return _matrix_product(op, traced, inputs)
    return None


def _weighs(x: Value, w: Value) -> bool:
    """Tell whether w acts as the weights of x: it is a constant, or a mask or the like beside a signal."""
    return x.live and x.dtype.is_floating and w.level < x.level


def _channels_first(traced: tf.Operation) -> bool:
    return traced.get_attr("data_format").startswith(b"NC")


def _spatial(traced: tf.Operation, per_axis: Sequence[int]) -> tuple[int, ...]:
    """Leave out the entries for the batch and the channels."""
    return tuple(per_axis[2:] if _channels_first(traced) else per_axis[1:-1])


def _pool(traced: tf.Operation, inputs: Sequence[Value]) -> Recognised:
    size = traced.get_attr("ksize")
    strides = traced.get_attr("strides")
    padding = traced.get_attr("padding").decode()
    channels_first = _channels_first(traced)
    channel_axis = 1 if channels_first else -1
    pools_samples_or_channels = any(size[axis] != 1 or strides[axis] != 1 for axis in (0, channel_axis))
    if padding == "EXPLICIT" or pools_samples_or_channels:
        return None
    windows = Windows(_spatial(traced, size), _spatial(traced, strides), padding, channels_first)
    return Pool(windows, _POOLS[traced.type]), inputs


def _geometry(traced: tf.Operation, kernel: Value) -> Convolution:
    """Read how a convolution moves its kernel from the operation's attributes."""
    padding = traced.get_attr("padding").decode()
    if padding == "EXPLICIT":
        widths = traced.get_attr("explicit_paddings")
        before = _spatial(traced, widths[::2])
        after = _spatial(traced, widths[1::2])
        padding = tuple(zip(before, after, strict=True))
    return Convolution(
        size=tuple(kernel.shape[:-2]),
        strides=_spatial(traced, traced.get_attr("strides")),
        padding=padding,
        dilations=_spatial(traced, traced.get_attr("dilations")),
        channels_first=_channels_first(traced),
        depthwise=traced.type.startswith("Depthwise"),
    )


def _convolution(traced: tf.Operation, inputs: Sequence[Value]) -> Recognised:
    x, kernel = inputs
    if not _weighs(x, kernel):
        return None
    return LinearLayer(_geometry(traced, kernel), Kind.CONV, "conv"), inputs


def _transposed_convolution(traced: tf.Operation, inputs: Sequence[Value]) -> Recognised:
    """Recognise a transposed convolution whose output has a known shape. Any other stays without a rule."""
    _, kernel, x = inputs  # the first operand is the output's shape
    if not _weighs(x, kernel):
        return None
    convolution = _geometry(traced, kernel)
    shape = traced.outputs[0].shape.as_list()
    channel_axis = 1 if convolution.channels_first else -1
    shape[channel_axis] = kernel.shape[-2]
    sample_shape = shape[1:]
    if None in sample_shape:
        return None
    linear_map = Transposed(convolution, lambda x: [tf.shape(x)[0], *sample_shape])
    return LinearLayer(linear_map, Kind.CONV, "conv"), (x, kernel)


def _sparse_product(graph: Graph, op: Primitive, inputs: Sequence[Value]) -> Recognised:
    """Recognise the product of a fixed sparse matrix and x. The weights are the matrix's stored cells."""
    indices, cells, shape, x = inputs
    if not x.live or any(value.level != Level.FIXED for value in (indices, cells, shape)):
        return None

    def multiply(x: Tensor, w: Tensor) -> Tensor:
        (product,) = op.compute(Run(graph)[indices], w, Run(graph)[shape], x)
        return product

    return LinearLayer(Function(multiply), Kind.DENSE, units=(-2,)), (x, cells)


def _matrix_product(op: Bilinear, traced: tf.Operation, inputs: Sequence[Value]) -> Recognised:
    """Recognise a product in which one of the two operands acts as the weights of the other."""
    left, right = inputs
    weights_on_right = _weighs(left, right)
    if not weights_on_right and not _weighs(right, left):
        return None
    operands = (left, right) if weights_on_right else (right, left)
    if isinstance(op, EinsumProduct):
        return _einsum_layer(op.equation, weights_on_right), operands

    def multiply(x: Tensor, w: Tensor) -> Tensor:
        (product,) = op.compute(x, w) if weights_on_right else op.compute(w, x)
        return product

    linear_map: LinearMap = Function(multiply)
    if weights_on_right and right.shape.rank == 2 and not _has_flag(traced, "transpose_a", "adj_x"):
        linear_map = dense.Matrix(_has_flag(traced, "transpose_b", "adj_y"))
    unit_axis = -1 if weights_on_right else -2
    return LinearLayer(linear_map, Kind.DENSE, units=(unit_axis,)), operands


def _einsum_layer(equation: str, weights_on_right: bool) -> LinearLayer:
    """Return the layer for an einsum, with the signal as its first operand."""
    operands, result = equation.split("->")
    left, right = operands.split(",")
    signal, weights = (left, right) if weights_on_right else (right, left)
    last_labels = result.split("...")[-1]
    units = tuple(-axis for axis, label in enumerate(reversed(last_labels), 1) if label in weights)
    return LinearLayer(dense.Einsum(f"{signal},{weights}->{result}"), Kind.DENSE, units=units)


def _has_flag(traced: tf.Operation, *names: str) -> bool:
    """Tell whether an operation has a flag set, under any of the names that different operations give it."""
    return any(traced.get_attr(attribute.name) for attribute in traced.op_def.attr if attribute.name in names)
