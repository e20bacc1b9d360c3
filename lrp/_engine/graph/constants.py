"""Find out what is known of a value before the model runs."""

import numpy as np
import tensorflow as tf

from lrp._engine.graph.graph import Graph, Level, Node, Value
from lrp._engine.graph.primitives import Constant, Derived, Handle, Refused
from lrp._engine.graph.run import Run


def is_weight(graph: Graph, value: Value) -> bool:
    """Tell whether a value is independent of the input, and yet may change after the model has been traced."""
    ancestors = graph.ancestors([value], stop=lambda ancestor: ancestor.live)
    return any(isinstance(node.op, Handle | Derived | Refused) for node in ancestors)


def literal(graph: Graph, value: Value) -> np.ndarray | None:
    """Return the contents of a value that is written into the model's code, or else None, as for a weight."""
    op = graph[value].op
    if isinstance(op, Constant):
        return op.contents
    if value.level != Level.FIXED or is_weight(graph, value):
        return None
    with tf.init_scope():
        return np.asarray(Run(graph)[value])


def reduced_axes(graph: Graph, node: Node) -> tuple[int, ...] | None:
    """Return the axes that a node reduces, sorted and counted from 0, or None if they are no literal."""
    axes = literal(graph, node.inputs[1])
    if axes is None:
        return None
    rank = node.inputs[0].shape.rank
    return tuple(sorted({int(axis) % rank for axis in np.ravel(axes)}))


def long_axes(constant: Value) -> list[int]:
    """Return the axes, counted from the end, along which a constant varies."""
    return [axis - constant.shape.rank for axis, length in enumerate(constant.shape) if length > 1]
