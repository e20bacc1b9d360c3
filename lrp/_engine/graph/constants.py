"""What is known of a value before the model runs."""

import numpy as np
import tensorflow as tf

from lrp._engine.graph.graph import Graph, Level, Node, Value
from lrp._engine.graph.primitives import Constant, Derived, Handle, Refused
from lrp._engine.graph.run import Run


def is_weight(graph: Graph, value: Value) -> bool:
    """Whether this does not depend on the input, and yet may change after the model has been traced."""
    return any(isinstance(node.op, Handle | Derived | Refused) for node in graph.ancestors([value], lambda v: v.live))


def literal(graph: Graph, value: Value) -> np.ndarray | None:
    """The contents of a value that is written into the model's code, or None, as for a weight."""
    if isinstance(op := graph[value].op, Constant):
        return op.contents
    if value.level != Level.FIXED or is_weight(graph, value):
        return None
    with tf.init_scope():
        return np.asarray(Run(graph)[value])


def reduced_axes(graph: Graph, node: Node) -> tuple[int, ...] | None:
    axes = literal(graph, node.inputs[1])
    return None if axes is None else tuple(sorted({int(axis) % node.inputs[0].shape.rank for axis in np.ravel(axes)}))


def long_axes(constant: Value) -> list[int]:
    """The axes, counted from the end, along which a constant varies."""
    return [axis - constant.shape.rank for axis, length in enumerate(constant.shape) if length > 1]
