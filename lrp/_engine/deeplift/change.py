"""Describe one node in two runs: on the sample and on its reference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Node, Value, live
from lrp._engine.graph.run import Run
from lrp._engine.linear.secants import Pair

MASK_SIZED_CHANGE = 5e3  # only a mask changes a score by so much

Multipliers = dict[Value, Tensor]


@dataclass(frozen=True)
class Change:
    """A Change holds all that is needed to take multipliers back through one node.

    Attributes:
        node: the node.
        now: the run on the sample.
        then: the run on the reference.
        arrived: the multiplier of each of the node's outputs, or None for an output that has none.
    """

    node: Node
    now: Run
    then: Run
    arrived: Sequence[Tensor | None]

    def __getitem__(self, value: Value) -> Pair:
        """Return the value's tensor in both runs."""
        now = self.now[value]
        then = self.then[value] if value.live else now
        return Pair(now, then)

    @property
    def output(self) -> Pair:
        """Return the node's first output in both runs. Most nodes have no other."""
        return self[self.node.output]

    @property
    def multiplier(self) -> Tensor:
        """Return the multiplier of the node's first output."""
        return self.arrived[0]

    @property
    def operands(self) -> list[Value]:
        """Return the node's operands that can change, each of them once."""
        return list(dict.fromkeys(live(self.node.inputs)))

    def compute(self, given: Mapping[Value, Tensor]) -> Sequence[Tensor]:
        """Return the node's outputs for the given operands, with the others as they are for the sample."""
        operands = [given[value] if value in given else self.now[value] for value in self.node.inputs]
        return self.node.op.compute(*operands)
