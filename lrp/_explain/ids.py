"""Ids beyond the table that they index. A CPU refuses them, but a GPU reads zeros, and XLA the nearest row."""

import numpy as np
import tensorflow as tf

from lrp._base.errors import Error
from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Graph, Level, Node
from lrp._engine.graph.run import Run


def lookups(graph: Graph) -> list[Node]:
    """Those whose ids depend on the input, or on its length."""
    names = ("GatherV2", "ResourceGather", "GatherNd")
    return [node for node in graph.nodes() if node.op.name in names and node.inputs[1].level > Level.FIXED]


def extremes(run: Run, node: Node) -> Tensor:
    """A row for each axis that is indexed: its lowest id, its highest, and its length."""
    table, ids, *axis = (run[value] for value in node.inputs)
    shape = tf.raw_ops.VariableShape(input=table) if table.dtype == tf.resource else tf.shape(table)
    if node.op.name == "GatherNd":
        lengths = shape[: tf.shape(ids)[-1]]
    else:
        lengths = shape[axis[0] if axis else getattr(node.op, "batch_dims", 0)][None]
    ids = tf.reshape(tf.cast(ids, tf.int64), [-1, tf.size(lengths)])
    return tf.stack([tf.reduce_min(ids, 0), tf.reduce_max(ids, 0), tf.cast(lengths, tf.int64)], 1)


def check(node: Node, found: np.ndarray) -> None:
    """`found` are the node's `extremes`."""
    for lowest, highest, length in found:
        if lowest < 0 or highest >= length:
            raise Error(
                f"{f'Layer {node.call.path!r}' if node.call.path else 'The model'} looks up the id "
                f"{highest if highest >= length else lowest} in a table of {length} rows. Pass ids in range, from the "
                "model's own vocabulary, and no longer sequences than it has positions for."
            )
