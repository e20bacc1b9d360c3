"""What the search for steps knows on its way back from the output, and the table of who makes which step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from lrp._base.kinds import Kind
from lrp._engine.graph.graph import Call, Graph, Node, Value, live
from lrp._engine.graph.run import Run
from lrp._engine.rewrite.chains import Chains
from lrp._engine.steps.step import Step, Unsupported

# Takes the node's primitive, the node and the search, and returns None if the node is not for it after all.
Maker = Callable[[Any, Node, "Search"], Step | None]

_MAKERS: dict[type, Maker] = {}


def step_for(*primitives: type) -> Callable[[Maker], Maker]:
    """The decorated function makes the step for these primitives, and for their subclasses that have none."""

    def register(maker: Maker) -> Maker:
        _MAKERS.update(dict.fromkeys(primitives, maker))
        return maker

    return register


class Search:
    def __init__(self, graph: Graph, example: Run | None) -> None:
        self.graph, self.chains = graph, Chains(graph, example)
        self.shown = {graph.output}  # on their way to the output, without being added to anything
        self.scores: set[Value] = set()  # on their way into a softmax
        self.curved_by: dict[Value, Call] = {}  # on their way into an activation
        self.attention_weights: set[Node] = set()

    def step(self, node: Node) -> Step:
        makers = (_MAKERS[family] for family in type(node.op).__mro__ if family in _MAKERS)
        steps = filter(None, (make(node.op, node, self) for make in makers))
        return next(steps, None) or Unsupported(node, Kind.UNSUPPORTED, live(node.inputs))

    def half_way(self, node: Node) -> Sequence[Value]:
        """Split a primitive into two steps, with the output of this new node between them."""
        self.graph = self.graph.with_nodes([node])
        return node.outputs
