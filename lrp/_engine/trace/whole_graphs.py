"""Networks on one whole graph, whose rows are nodes and no samples, or which store their nodes and take their ids."""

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
    picks = {node: work for node in graph.nodes() if (work := _work_on_table(graph, node))}
    if not picks:
        return []
    picked = {node.output for node in picks}
    reads_more = any(isinstance(node.op, Input) for node in graph.ancestors(graph.outputs, picked.__contains__))
    work = [node for nodes in picks.values() for node in nodes]
    ids = sum(math.prod(length or 2 for length in value.shape[1:]) for value in graph.inputs)
    # Where each row is computed by itself, as in a factorised embedding, several ids can still be compared.
    if reads_more or (ids > 1 and not any(map(_joins_rows, work))):
        return []
    paths = list(dict.fromkeys(repr(node.call.path) for node in work if node.call.path))
    where = f" in {', '.join(paths[:3])}" if paths else ""
    reason = (
        f"computes a table from stored values{where}, and its input only picks rows of it. A map of those ids would "
        "repeat the score, and say nothing of the stored values"
    )
    return [Refusal(next(iter(picks)).call, reason, _AS_AN_INPUT, registrable=False)]


def _work_on_table(graph: Graph, node: Node) -> list[Node]:
    """The products and the sums over edges that compute the table in which this node looks up ids."""
    table = _table(graph, node)
    if table is None or table.live or not table.dtype.is_floating:
        return []
    work = (
        each
        for each in graph.ancestors([table])
        if isinstance(each.op, LinearLayer | ops.Bilinear) or _joins_rows(each)
    )
    return [each for each in work if not isinstance(each.call.layer, keras.layers.Embedding)]  # that is its LoRA


def _table(graph: Graph, node: Node) -> Value | None:
    if node.op.name in ("GatherV2", "GatherNd") and node.inputs[1].live:
        return node.inputs[0]
    if isinstance(node.op, LinearLayer) and graph.makes(graph.behind(node.inputs[0], ops.Identity), ops.OneHot):
        return node.inputs[1]
    return None


def _joins_rows(node: Node) -> bool:
    """Whether this adds up along edges: by a list of them, or by a square matrix."""
    if isinstance(node.op, ops.Bilinear):
        shape = node.inputs[0].shape
        return shape.rank == 2 and shape[0] == shape[1]
    return any(word in node.op.name for word in ("Segment", "Scatter", "SparseTensorDense"))
