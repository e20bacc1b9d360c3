"""A node in two runs: on the sample and on its reference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Node, Value, live
from lrp._engine.graph.run import Run
from lrp._engine.linear.secants import Pair

SWITCHED = 5e3  # only a mask changes a score by so much

Multipliers = dict[Value, Tensor]


@dataclass(frozen=True)
class Change:
    """`arrived` has the multiplier of each of the node's outputs, or None."""

    node: Node
    now: Run
    then: Run
    arrived: Sequence[Tensor | None]

    def __getitem__(self, value: Value) -> Pair:
        return Pair(self.now[value], self.then[value] if value.live else self.now[value])

    @property
    def m(self) -> Tensor:
        return self.arrived[0]

    @property
    def operands(self) -> list[Value]:
        """Those that can change."""
        return list(dict.fromkeys(live(self.node.inputs)))

    def compute(self, given: Mapping[Value, Tensor]) -> Sequence[Tensor]:
        """The outputs with these operands, and the others as they are for the sample."""
        return self.node.op.compute(*(given[x] if x in given else self.now[x] for x in self.node.inputs))
