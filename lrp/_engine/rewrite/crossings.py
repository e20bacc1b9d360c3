"""A hashed crossing of columns is one operation, with no sparse tensor half-way."""

from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Graph, Node
from lrp._engine.graph.operations import Crossing
from lrp._engine.graph.run import Run


def fuse_crossings(graph: Graph, example: Run | None) -> Graph:
    return graph.rewritten(_fuse)


def _fuse(graph: Graph, node: Node) -> list[Node]:
    if node.op.name != "SparseToDense" or (cross := graph[node.inputs[0]]).op.name != "SparseCross":
        return []
    indices, ids, shape = cross.outputs
    # A column with several values would give each sample several ids.
    if node.inputs[:3] != (indices, shape, ids) or any(x.shape[1:] != [1] for x in cross.inputs):
        return []

    def crossed(*columns: Tensor) -> list[Tensor]:
        return [cross.op.compute(*columns)[1][:, None]]

    return [node.doing(Crossing("Crossing", crossed), *cross.inputs)]
