"""Let the graph begin after a `TextVectorization`, since it is tokens that get relevance and not strings."""

from dataclasses import dataclass, replace

import keras

from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Graph, Node, Value
from lrp._engine.graph.primitives import Fused, Input
from lrp._engine.trace.refusals import Refusal, unsupported


@dataclass(frozen=True, eq=False)
class Vectorise(Fused):
    """A Vectorise is a `TextVectorization` layer as one primitive."""

    layer: keras.Layer

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        return [type(self.layer).call(self.layer, tensors[0])]


@dataclass(frozen=True)
class Cut:
    """A Cut is the part that was taken off: the way in `graph` from an input's `strings` to the vectorising `node`."""

    graph: Graph
    strings: Value
    node: Node


def primitive(layer: keras.Layer) -> Vectorise | None:
    """Return the primitive for a `TextVectorization` with a dense output, and None for any other layer."""
    if not isinstance(layer, keras.layers.TextVectorization):
        return None
    config = layer.get_config()
    return None if config["ragged"] or config["sparse"] else Vectorise(layer)


def cut_off(graph: Graph) -> tuple[Graph, dict[int, Cut]]:
    """Make the output of each vectorising layer an input. Return that graph, and the cuts by their input's place."""
    whole = graph
    vectorisers = [node for node in whole.nodes() if isinstance(node.op, Vectorise) and node.output.live]
    cuts: dict[int, Cut] = {}
    joins_inputs = False
    for node in vectorisers:
        source, *other_sources = [
            ancestor for ancestor in whole.ancestors(node.inputs) if isinstance(ancestor.op, Input)
        ]
        if other_sources:
            joins_inputs = True
        place = whole.inputs.index(source.output)
        cuts[place] = Cut(whole, source.output, node)
        inputs = (*graph.inputs[:place], node.output, *graph.inputs[place + 1 :])
        graph = replace(graph.with_nodes([node.doing(source.op)]), inputs=inputs)

    needed_inputs = {node.output for node in graph.nodes() if isinstance(node.op, Input)}
    if vectorisers and (joins_inputs or not needed_inputs.issubset(graph.inputs)):
        reason = "splits text that is also used in another way, or that comes from several inputs"
        fix = "give each TextVectorization an input of its own"
        raise unsupported([Refusal(vectorisers[0].call, reason, fix, registrable=False)])
    return graph, cuts
