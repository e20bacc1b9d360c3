"""`TextVectorization` as the place where the graph begins, since it is tokens that get relevance and not strings."""

from dataclasses import dataclass, replace

import keras

from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Graph, Node, Value
from lrp._engine.graph.primitives import Fused, Input
from lrp._engine.trace.refusals import Refusal, unsupported


@dataclass(frozen=True, eq=False)
class Vectorise(Fused):
    layer: keras.Layer

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        return [type(self.layer).call(self.layer, tensors[0])]


@dataclass(frozen=True)
class Cut:
    """What was taken off: the way in `graph` from an input's `strings` to the `node` that vectorises them."""

    graph: Graph
    strings: Value
    node: Node


def primitive(layer: keras.Layer) -> Vectorise | None:
    if not isinstance(layer, keras.layers.TextVectorization):
        return None
    config = layer.get_config()
    return None if config["ragged"] or config["sparse"] else Vectorise(layer)


def cut_off(graph: Graph) -> tuple[Graph, dict[int, Cut]]:
    """The graph with the layers' outputs for inputs, and the cuts by the place of their inputs."""
    whole, cuts = graph, dict[int, Cut]()
    nodes = [node for node in graph.nodes() if isinstance(node.op, Vectorise) and node.output.live]
    for node in nodes:
        source = next(each for each in whole.ancestors(node.inputs) if isinstance(each.op, Input))
        cuts[place := whole.inputs.index(source.output)] = Cut(whole, source.output, node)
        inputs = (*graph.inputs[:place], node.output, *graph.inputs[place + 1 :])
        graph = replace(graph.with_nodes([node.doing(source.op)]), inputs=inputs)
    sources = [[each for each in whole.ancestors(node.inputs) if isinstance(each.op, Input)] for node in nodes]
    left = {node.output for node in graph.nodes() if isinstance(node.op, Input)}
    if nodes and (not left <= set(graph.inputs) or max(map(len, sources)) > 1):
        reason = "splits text that is also used in another way, or that comes from several inputs"
        raise unsupported([Refusal(nodes[0].call, reason, "give each TextVectorization an input of its own", False)])
    return graph, cuts
