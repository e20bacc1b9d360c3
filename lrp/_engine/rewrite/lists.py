"""Turn a `TensorArray` that is filled at known places into a plain stack, and one that is read into an index."""

import tensorflow as tf

from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Graph, Node, Value
from lrp._engine.graph.operations import Identity, Move, Stack
from lrp._engine.graph.run import Run

_STACK = Stack("Pack", lambda *items: [tf.stack(items)])
_ITEM = Move("Item", lambda x, place: [x[place]])


def stack_lists(graph: Graph, example: Run | None) -> Graph:
    """Replace each list whose items are all written at known places with a stack of those items."""
    return graph.rewritten(_item).rewritten(_stack)


def _item(graph: Graph, node: Node) -> list[Node]:
    """Read an item of a list from the tensor that the list was made of."""
    if node.op.name != "TensorListGetItem":
        return []
    items, place, _ = node.inputs
    maker = graph[graph.behind(items, Identity)]
    return [node.doing(_ITEM, maker.inputs[0], place)] if maker.op.name == "TensorListFromTensor" else []


def _stack(graph: Graph, node: Node) -> list[Node]:
    if node.op.name != "TensorListStack":
        return []
    # Go back through the writes, to the node that made the empty list.
    items: dict[int, Value] = {}
    maker = graph[graph.behind(node.inputs[0], Identity)]
    while maker.op.name == "TensorListSetItem":
        earlier_list, index, item = maker.inputs
        place = literal(graph, index)
        if place is None:
            return []
        items.setdefault(int(place), item)  # the last write counts
        maker = graph[graph.behind(earlier_list, Identity)]
    if maker.op.name != "TensorListReserve":
        return []
    _, length = maker.inputs
    if literal(graph, length) != len(items):
        return []
    return [node.doing(_STACK, *(items[place] for place in sorted(items)))]
