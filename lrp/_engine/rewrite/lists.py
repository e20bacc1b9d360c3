"""A `TensorArray` that a Python loop fills is a stack."""

import tensorflow as tf

from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Graph, Node, Value
from lrp._engine.graph.operations import Stack
from lrp._engine.graph.run import Run


def stack_lists(graph: Graph, example: Run | None) -> Graph:
    return graph.rewritten(_stack)


def _stack(graph: Graph, node: Node) -> list[Node]:
    if node.op.name != "TensorListStack":
        return []
    items: dict[int, Value] = {}
    write = graph[node.inputs[0]]
    while write.op.name == "TensorListSetItem" and (index := literal(graph, write.inputs[1])) is not None:
        items.setdefault(int(index), write.inputs[2])  # the last write counts
        write = graph[write.inputs[0]]
    if write.op.name != "TensorListReserve" or literal(graph, write.inputs[1]) != len(items):
        return []
    return [node.doing(Stack("Pack", lambda *xs: [tf.stack(xs)]), *(items[index] for index in sorted(items)))]
