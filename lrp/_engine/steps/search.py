"""Keep the table of which function makes which step, and what the search for steps has learnt on its way."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from lrp._base.kinds import Kind
from lrp._engine.graph.graph import Call, Graph, Node, Primitive, Value, live
from lrp._engine.graph.run import Run
from lrp._engine.rewrite.chains import Chains
from lrp._engine.steps.step import Step, Unsupported

_Op = TypeVar("_Op", bound=Primitive)

# A maker takes the node's primitive, the node and the search. It returns None if the node is not for it after all.
StepMaker = Callable[[_Op, Node, "Search"], Step | None]

_MAKERS: dict[type, StepMaker] = {}


def step_for(*primitives: type[_Op]) -> Callable[[StepMaker[_Op]], StepMaker[_Op]]:
    """Register the decorated function as the one that makes the step for these primitives.

    It also serves their subclasses, where those have no maker or their own makers return None.
    """

    def register(maker: StepMaker[_Op]) -> StepMaker[_Op]:
        for primitive in primitives:
            _MAKERS[primitive] = maker
        return maker

    return register


class Search:
    """A Search makes steps of nodes on the way back from the output, and remembers what lies after each value.

    Attributes:
        graph: the graph, with the nodes that the makers have added.
        chains: tells what each value is an element-wise function of.
        in_output: the values on their way to the output, without being added to anything.
        scores: the values on their way into a softmax.
        before_activation: the values on their way into an activation, each with the call that has the activation.
        attention_weights: the softmaxes whose results weigh the values of an attention.
    """

    def __init__(self, graph: Graph, example: Run | None) -> None:
        self.graph = graph
        self.chains = Chains(graph, example)
        self.in_output = {graph.output}
        self.scores: set[Value] = set()
        self.before_activation: dict[Value, Call] = {}
        self.attention_weights: set[Node] = set()

    def step(self, node: Node) -> Step:
        """Make the step that ends at this node. The maker of the most specific primitive is asked first."""
        for family in type(node.op).__mro__:
            if family in _MAKERS:
                step = _MAKERS[family](node.op, node, self)
                if step is not None:
                    return step
        return Unsupported(node, Kind.UNSUPPORTED, live(node.inputs))

    def add_first_half(self, node: Node) -> Value:
        """Add a node that does the first half of a primitive's work, and return the value between the two halves.

        So one primitive becomes two steps.
        """
        self.graph = self.graph.with_nodes([node])
        return node.output
