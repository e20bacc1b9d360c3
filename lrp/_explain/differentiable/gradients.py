"""See to it that a map's gradient reaches the weights, and refuse a program in which it would not be the true one."""

import keras
import tensorflow as tf

from lrp._base import private_api
from lrp._base.errors import UnsupportedError
from lrp._engine.graph.constants import is_weight
from lrp._engine.graph.graph import Graph, Level, Node
from lrp._engine.graph.operations import Identity, Operation, ShapeOf
from lrp._engine.graph.primitives import Handle
from lrp._engine.rewrite.norms import LocalResponseScale


def watch_weights(graph: Graph) -> None:
    """Read each variable, so that a tape watches it. The graph reads them by their handles, which no tape notices."""
    for node in graph.nodes():
        if isinstance(node.op, Handle) and node.op.variable is not None:
            node.op.variable.value()


def check_weights(model: keras.Layer) -> None:
    """Refuse to run where the caller's weights are not the variables that the graph reads."""
    if private_api.has_stand_in_weights(model):
        raise UnsupportedError(
            "relevance reads the model's variables, and not the values of a StatelessScope. Call it outside of that."
        )
    if tf.distribute.get_strategy().num_replicas_in_sync > 1:
        raise UnsupportedError(
            "relevance reads the first replica's weights, so the others would get no gradient. Run it on one device."
        )


def check_operations(graph: Graph, has_reference: bool) -> None:
    """Refuse operations through which a map cannot be differentiated."""
    for node in graph.nodes():
        who = f"Layer {node.call.path!r}" if node.call.path else "The model"
        if _lacks_true_gradient(graph, node):
            raise UnsupportedError(
                f"{who} uses {node.op.name}, whose true gradient TensorFlow does not have, so the map cannot be "
                "differentiated. Write it with other operations, or use explain."
            )
        if has_reference and isinstance(node.op, LocalResponseScale):
            raise UnsupportedError(
                f"{who} uses LRN, whose second derivative TensorFlow does not have, so a map against a reference "
                "cannot be differentiated. Write it with other operations, or use explain."
            )


def _lacks_true_gradient(graph: Graph, node: Node) -> bool:
    """Tell whether this operation makes floats of floats that vary, and has no gradient or only a stand-in for one."""
    op = node.op
    if not isinstance(op, Operation) or isinstance(op, ShapeOf | Identity) or not hasattr(tf.raw_ops, op.type):
        return False
    if private_api.has_gradient(op.type) and not op.type.startswith("FakeQuant"):
        return False
    floats = [x for x in node.inputs if x.dtype.is_floating]
    varies = any(x.level == Level.SIGNAL or is_weight(graph, x) for x in floats)
    return varies and node.output.dtype.is_floating
