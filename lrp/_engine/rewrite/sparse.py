"""Spell out a graph network's sums along its edges in operations that have rules."""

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
    """Replace each scattered addition and each product with a sparse matrix with simpler operations."""
    return graph.rewritten(_spell_out)


def _spell_out(graph: Graph, node: Node) -> list[Node]:
    if node.op.name == "TensorScatterAdd":
        return _scatter_and_add(node)
    if isinstance(node.op, ops.SparseProduct) and node.output.level == Level.SIGNAL:
        return _sum_along_edges(node, node.op)
    return []


def _scatter_and_add(node: Node) -> list[Node]:
    """Return nodes that scatter the cells into zeros, and add the result to the tensor."""
    base, places, cells = node.inputs
    if not cells.live:
        return []
    like_shape = Value(tf.int32, tf.TensorShape([base.shape.rank]), min(base.level, Level.SHAPED))
    shape = node.beside(_SHAPE, [base], like=like_shape)
    scattered = _new_node(node, _SCATTER, [places, cells, shape.output], shape=node.output.shape)
    return [shape, scattered, node.doing(_ADD, base, scattered.output)]


def _sum_along_edges(node: Node, op: ops.SparseProduct) -> list[Node]:
    """Return nodes for the product of x with a sparse matrix that depends on the input.

    Each cell of the matrix is an edge: it weighs one row of x, and adds it to one row of the result.
    """
    places, cells, matrix_shape, x = node.inputs
    source_axis = 0 if op.adjoint_a else 1
    target_axis = 1 - source_axis
    row_per_edge = tf.TensorShape([None, node.output.shape[1]])

    def read_rows(x: Tensor, places: Tensor) -> list[Tensor]:
        if op.adjoint_b:
            x = tf.transpose(x)
        return [tf.gather(x, places[:, source_axis])]

    def add_up(messages: Tensor, places: Tensor, shape: Tensor) -> list[Tensor]:
        return [tf.math.unsorted_segment_sum(messages, places[:, target_axis], shape[target_axis])]

    rows = _new_node(node, ops.Move("Rows", read_rows), [x, places], shape=row_per_edge)
    weights = _new_node(node, _AS_COLUMN, [cells], shape=tf.TensorShape([None, 1]))
    messages = _new_node(node, _MULTIPLY, [rows.output, weights.output], shape=row_per_edge)
    total = node.doing(ops.EdgeSum("UnsortedSegmentSum", add_up), messages.output, places, matrix_shape)
    return [rows, weights, messages, total]


def _new_node(old: Node, op: Primitive, inputs: list[Value], shape: tf.TensorShape) -> Node:
    """Return a node in the layer of the old one, whose output has the old one's type and this shape."""
    level = max(operand.level for operand in inputs)
    return old.beside(op, inputs, like=Value(old.output.dtype, shape, level))
