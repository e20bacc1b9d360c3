"""Turn a `TensorArray` that a Python loop fills into a plain stack."""

import tensorflow as tf

from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Graph, Node, Value
from lrp._engine.graph.operations import Stack
from lrp._engine.graph.run import Run

_STACK = Stack("Pack", lambda *items: [tf.stack(items)])


def stack_lists(graph: Graph, example: Run | None) -> Graph:
    """Replace each list whose items are all written at known places with a stack of those items."""
    return graph.rewritten(_stack)


def _stack(graph: Graph, node: Node) -> list[Node]:
    if node.op.name != "TensorListStack":
        return []
    # Go back through the writes, to the node that made the empty list.
    items: dict[int, Value] = {}
    maker = graph[node.inputs[0]]
    while maker.op.name == "TensorListSetItem":
        earlier_list, index, item = maker.inputs
        place = literal(graph, index)
        if place is None:
            return []
        items.setdefault(int(place), item)  # the last write counts
        maker = graph[earlier_list]
    if maker.op.name != "TensorListReserve":
        return []
    _, length = maker.inputs
    if literal(graph, length) != len(items):
        return []
    return [node.doing(_STACK, *(items[place] for place in sorted(items)))]
