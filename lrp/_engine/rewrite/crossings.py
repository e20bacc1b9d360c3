"""Turn a hashed crossing of columns into one operation, with no sparse tensor half-way."""

from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Graph, Node
from lrp._engine.graph.operations import Crossing
from lrp._engine.graph.run import Run


def fuse_crossings(graph: Graph, example: Run | None) -> Graph:
    """Replace each `SparseCross` that is made dense at once with a `Crossing`."""
    return graph.rewritten(_fuse)


def _fuse(graph: Graph, node: Node) -> list[Node]:
    if node.op.name != "SparseToDense":
        return []
    cross = graph[node.inputs[0]]
    if cross.op.name != "SparseCross":
        return []
    indices, ids, shape = cross.outputs
    if node.inputs[:3] != (indices, shape, ids):
        return []
    # A column with several values would give each sample several ids.
    if any(column.shape[1:] != [1] for column in cross.inputs):
        return []

    def crossed_ids(*columns: Tensor) -> list[Tensor]:
        _, flat_ids, _ = cross.op.compute(*columns)
        return [flat_ids[:, None]]

    return [node.doing(Crossing("Crossing", crossed_ids), *cross.inputs)]
