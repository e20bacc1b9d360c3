"""Help with networks that work on one whole graph of nodes and edges.

The rows of their input are nodes and no samples. Or they store their nodes, and take only the ids of some.
"""

import math

import keras

from lrp._engine.graph import operations as ops
from lrp._engine.graph.graph import Graph, Node, Value
from lrp._engine.graph.primitives import Input, LinearLayer
from lrp._engine.trace.refusals import Refusal

AS_ONE_SAMPLE = (
    "If the rows are parts of one graph, explain that graph as one sample: wrap the model in one whose call returns "
    "model(keras.tree.map_structure(lambda a: a[0], x))[None], give each input a batch axis of 1, and choose a node "
    "with position="
)
_AS_AN_INPUT = (
    "make the nodes' features an input with a batch axis of 1, return the scores of all nodes with that axis, and "
    "choose a node with position="
)


def stored_nodes(graph: Graph) -> list[Refusal]:
    """Refuse a model that does its work on stored values, and uses its input only to pick from the results."""
    lookups = []  # in a table that is computed
    work = []  # the nodes that compute those tables
    for node in graph.nodes():
        work_on_table = _work_on_table(graph, node)
        if work_on_table:
            lookups.append(node)
            work += work_on_table
    if not lookups:
        return []

    picked = {node.output for node in lookups}
    rest_of_model = graph.ancestors(graph.outputs, stop=lambda value: value in picked)
    if any(isinstance(node.op, Input) for node in rest_of_model):
        return []
    # Where each row is computed by itself, as in a factorised embedding, several ids can still be compared.
    id_count = sum(_cells_per_sample(value) for value in graph.inputs)
    if id_count > 1 and not any(map(_joins_rows, work)):
        return []

    paths = list(dict.fromkeys(repr(node.call.path) for node in work if node.call.path))
    where = f" in {', '.join(paths[:3])}" if paths else ""
    reason = (
        f"computes a table from stored values{where}, and its input only picks rows of it. A map of those ids would "
        "repeat the score, and say nothing of the stored values"
    )
    return [Refusal(lookups[0].call, reason, _AS_AN_INPUT, registrable=False)]


def _cells_per_sample(value: Value) -> int:
    """Count the cells of one sample. An axis of unknown length counts as two."""
    return math.prod(length or 2 for length in value.shape[1:])


def _work_on_table(graph: Graph, node: Node) -> list[Node]:
    """Return the products and the sums over edges that compute the table in which this node looks up ids."""
    table = _table(graph, node)
    if table is None or table.live or not table.dtype.is_floating:
        return []
    work = []
    for ancestor in graph.ancestors([table]):
        if isinstance(ancestor.call.layer, keras.layers.Embedding):  # a product there is its LoRA
            continue
        if isinstance(ancestor.op, LinearLayer | ops.Bilinear) or _joins_rows(ancestor):
            work.append(ancestor)
    return work


def _table(graph: Graph, node: Node) -> Value | None:
    """Return the table in which a node looks up ids, by a gather or by a product with one-hot vectors."""
    if node.op.name in ("GatherV2", "GatherNd") and node.inputs[1].live:
        return node.inputs[0]
    if isinstance(node.op, LinearLayer) and graph.makes(graph.behind(node.inputs[0], ops.Identity), ops.OneHot):
        return node.inputs[1]
    return None


def _joins_rows(node: Node) -> bool:
    """Tell whether a node adds up along edges: by a list of them, or by a square matrix."""
    if isinstance(node.op, ops.Bilinear):
        shape = node.inputs[0].shape
        return shape.rank == 2 and shape[0] == shape[1]
    return any(word in node.op.name for word in ("Segment", "Scatter", "SparseTensorDense"))
