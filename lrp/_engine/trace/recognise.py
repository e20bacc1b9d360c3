"""The convolutions, pools, matrix products and softmaxes of hand-written layers, as the primitives of known ones."""

from collections.abc import Sequence

import tensorflow as tf

from lrp._base.kinds import Kind
from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Graph, Level, Primitive, Value
from lrp._engine.graph.operations import Bilinear, Einsum, Selection
from lrp._engine.graph.primitives import LinearLayer, LogSoftmax, Pool, Softmax
from lrp._engine.graph.run import Run
from lrp._engine.linear import dense
from lrp._engine.linear.base import Function, LinearMap
from lrp._engine.linear.convolution import Convolution, Transposed
from lrp._engine.linear.pooling import Windows
from lrp._engine.trace.fills import as_fill
from lrp._engine.trace.replay import Attributes

Recognised = tuple[Primitive, Sequence[Value]] | None

_POOLS = {"AvgPool": Kind.AVG_POOL, "AvgPool3D": Kind.AVG_POOL, "MaxPool": Kind.MAX_POOL, "MaxPool3D": Kind.MAX_POOL}


def recognised(graph: Graph, op: Primitive, given: Attributes, inputs: Sequence[Value], y: Tensor) -> Recognised:
    """The primitive for an operation with these attributes, and its operands, if there is one."""
    if op.name in ("Conv2D", "Conv3D", "DepthwiseConv2dNative"):
        return (
            (LinearLayer(_convolution(op, given, inputs[1]), Kind.CONV, "conv"), inputs) if _weighs(*inputs) else None
        )
    if op.name in ("Conv2DBackpropInput", "Conv3DBackpropInputV2") and _weighs(inputs[2], inputs[1]):
        return _transposed(_convolution(op, given, inputs[1]), inputs[2], inputs[1], y.shape)
    if isinstance(op, Selection) and (fill := as_fill(graph, op, inputs)):
        return fill, inputs
    if op.name in _POOLS:
        return _pool(given, _POOLS[op.name], inputs)
    if op.name in ("Softmax", "LogSoftmax"):
        return (Softmax if op.name == "Softmax" else LogSoftmax)((-1,), op), (*inputs, *inputs)
    if op.name == "SparseTensorDenseMatMul" and inputs[3].live and {v.level for v in inputs[:3]} == {Level.FIXED}:
        indices, w, shape, x = inputs  # the weights are the stored cells of the sparse matrix
        map = Function(lambda x, w: op.compute(Run(graph)[indices], w, Run(graph)[shape], x)[0])
        return LinearLayer(map, Kind.DENSE, units=(-2,)), (x, w)
    if isinstance(op, Bilinear) and len(inputs) == 2 and (_weighs(*inputs) or _weighs(*inputs[::-1])):
        return _matrix_product(op, given, *inputs)
    return None


def _weighs(x: Value, w: Value) -> bool:
    """Whether w acts as the weights of x: a constant, or a mask or the like beside a signal."""
    return x.live and x.dtype.is_floating and w.level < x.level


def _channels_first(given: Attributes) -> bool:
    return given["data_format"].startswith("NC")


def _spatial(given: Attributes, values: Sequence[int]) -> tuple[int, ...]:
    return tuple(values[2:] if _channels_first(given) else values[1:-1])


def _pool(given: Attributes, kind: Kind, inputs: Sequence[Value]) -> Recognised:
    size, strides, first = given["ksize"], given["strides"], _channels_first(given)
    if given["padding"] == "EXPLICIT" or any(
        each[axis] != 1 for each in (size, strides) for axis in (0, 1 if first else -1)
    ):
        return None
    return Pool(Windows(_spatial(given, size), _spatial(given, strides), given["padding"], first), kind), inputs


def _convolution(op: Primitive, given: Attributes, kernel: Value) -> Convolution:
    padding, widths = given["padding"], given.get("explicit_paddings", ())
    if padding == "EXPLICIT":
        padding = tuple(zip(_spatial(given, widths[::2]), _spatial(given, widths[1::2]), strict=True))
    strides, dilations = _spatial(given, given["strides"]), _spatial(given, given["dilations"])
    depthwise = op.name.startswith("Depthwise")
    return Convolution(tuple(kernel.shape[:-2]), strides, padding, dilations, _channels_first(given), depthwise)


def _transposed(convolution: Convolution, x: Value, kernel: Value, shape: tf.TensorShape) -> Recognised:
    """The output's shape is an operand here. Unless it is known now, the operation stays without a rule."""
    channels = 1 if convolution.channels_first else shape.rank - 1
    lengths = [kernel.shape[-2] if axis == channels else length for axis, length in enumerate(shape)][1:]
    map = Transposed(convolution, lambda x: [tf.shape(x)[0], *lengths])
    return None if None in lengths else (LinearLayer(map, Kind.CONV, "conv"), (x, kernel))


def _matrix_product(op: Bilinear, given: Attributes, a: Value, b: Value) -> Recognised:
    right = _weighs(a, b)  # the weights' side
    map: LinearMap = Function(lambda x, w: (op.compute(x, w) if right else op.compute(w, x))[0])
    units = [-1 if right else -2]
    if isinstance(op, Einsum):
        operands, result = op.equation.split("->")
        signal, weights = operands.split(",")[:: 1 if right else -1]
        map = dense.Einsum(f"{signal},{weights}->{result}")
        units = [-axis for axis, label in enumerate(reversed(result.split("...")[-1]), 1) if label in weights]
    elif right and b.shape.rank == 2 and not (given.get("transpose_a") or given.get("adj_x")):
        map = dense.Matrix(bool(given.get("transpose_b") or given.get("adj_y")))
    return LinearLayer(map, Kind.DENSE, units=tuple(units)), (a, b) if right else (b, a)
