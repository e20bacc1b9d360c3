"""Graphs of small functions, for testing what lies between a trace and a plan."""

import keras
import numpy as np
import tensorflow as tf

from lrp._engine.graph.run import Run
from lrp._engine.trace.record import trace

from .checks import Custom
from .tiny import chain, noise


def traced(model, shape=(3,)):
    """The graph of a model or a function, and a run of it."""
    model = model if isinstance(model, keras.Model) else chain(shape, Custom(model))
    graph = trace(model, tf.TensorSpec(model.input.shape)).graph
    return graph, Run.on(graph, [np.float32(noise(2, *model.input.shape[1:]))])


def names(graph):
    """What the nodes that depend on the input do, in order, without those that only hand a value on."""
    return [node.op.name for node in graph.nodes() if node.output.live and node.op.name not in ("Input", "Identity")]
