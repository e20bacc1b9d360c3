"""Sums along the edges of a graph, spelled out in operations that have rules."""

import tensorflow as tf

from lrp._base.tensors import Tensor
from lrp._engine.graph import operations as ops
from lrp._engine.graph.graph import Graph, Level, Node, Primitive, Value
from lrp._engine.graph.run import Run

_ADD = ops.Addition("AddV2", lambda a, b: [a + b])
_SHAPE = ops.ShapeOf("Shape", lambda x: [tf.shape(x)])
_SCATTER = ops.Scatter("ScatterNd", lambda at, cells, shape: [tf.scatter_nd(at, cells, tf.cast(shape, at.dtype))])
_AS_COLUMN = ops.Reshape("ExpandDims", lambda x: [x[:, None]])
_MULTIPLY = ops.Scaling("Mul", lambda a, b: [a * b])


def spell_out_sparse_sums(graph: Graph, example: Run | None) -> Graph:
    return graph.rewritten(_spell_out)


def _spell_out(graph: Graph, node: Node) -> list[Node]:
    if node.op.name == "TensorScatterAdd" and node.inputs[2].live:
        return _scatter_and_add(node)
    if isinstance(node.op, ops.SparseProduct) and node.output.level == Level.SIGNAL:
        return _along_edges(node, node.op)
    return []


def _scatter_and_add(node: Node) -> list[Node]:
    base, places, cells = node.inputs
    shape = node.beside(
        _SHAPE, [base], Value(tf.int32, tf.TensorShape([base.shape.rank]), min(base.level, Level.SHAPED))
    )
    scattered = _beside(node, _SCATTER, [places, cells, shape.output], node.output.dtype, node.output.shape)
    return [shape, scattered, node.doing(_ADD, base, scattered.output)]


def _along_edges(node: Node, op: ops.SparseProduct) -> list[Node]:
    """A sparse matrix that depends on the input: each of its cells weighs one row of x, and adds it to another."""
    places, cells, shape, x = node.inputs
    to, source = (1, 0) if op.adjoint_a else (0, 1)
    dtype, per_edge = node.output.dtype, [None, node.output.shape[1]]

    def read(x: Tensor, places: Tensor) -> list[Tensor]:
        return [tf.gather(tf.transpose(x) if op.adjoint_b else x, places[:, source])]

    def add_up(messages: Tensor, places: Tensor, shape: Tensor) -> list[Tensor]:
        return [tf.math.unsorted_segment_sum(messages, places[:, to], shape[to])]

    rows = _beside(node, ops.Move("Rows", read), [x, places], dtype, per_edge)
    weights = _beside(node, _AS_COLUMN, [cells], dtype, [None, 1])
    messages = _beside(node, _MULTIPLY, [rows.output, weights.output], dtype, per_edge)
    total = node.doing(ops.FixedLinear("UnsortedSegmentSum", add_up), messages.output, places, shape)
    return [rows, weights, messages, total]


def _beside(node: Node, op: Primitive, inputs: list[Value], dtype: tf.DType, shape: object) -> Node:
    return node.beside(op, inputs, Value(dtype, tf.TensorShape(shape), max(x.level for x in inputs)))
