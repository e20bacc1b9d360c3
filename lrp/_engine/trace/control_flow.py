"""Deal with loops and branches, through which relevance has no way.

One that only finds indices or masks, as non-max suppression does, is run again as it is. A loop that runs once, as a
map over a batch of one sample does, is opened. All others are refused.
"""

from dataclasses import dataclass

from lrp._engine.graph.graph import Graph, Level, Node
from lrp._engine.graph.operations import Operation
from lrp._engine.graph.primitives import Refused

LOOPS = ("While", "StatelessWhile")
BRANCHES = ("If", "StatelessIf", "Case", "StatelessCase")


@dataclass(frozen=True, eq=False)
class ControlFlow(Operation):
    """A ControlFlow is a loop or a branch that depends on its operands alone, and so can be run again.

    Attributes:
        refusal: what to say if the output is computed from its results, and not only chosen by them.
        suppresses_boxes: whether it is a part of non-max suppression.
    """

    refusal: Refused
    suppresses_boxes: bool


def on_way_of_signals(graph: Graph) -> list[Node]:
    """Return the loops and branches whose results reach the output as signals, and not only as indices or masks."""
    nodes = graph.ancestors([graph.output], stop=lambda value: value.level != Level.SIGNAL)
    return [node for node in nodes if isinstance(node.op, ControlFlow)]


def as_refused(node: Node) -> Node:
    assert isinstance(node.op, ControlFlow)
    return node.doing(node.op.refusal, *node.inputs)


def may_loop_over_samples(node: Node) -> bool:
    """Tell whether this is a loop whose number of rounds comes from a shape, which may be the size of the batch."""
    if node.op.name not in LOOPS:
        return False
    most_rounds = node.inputs[1]
    return most_rounds.level == Level.SHAPED
