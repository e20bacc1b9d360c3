"""The walk for a difference from a reference. It goes node by node, and hands multipliers back."""

from collections.abc import Iterable

import tensorflow as tf

from lrp._base.tensors import Tensor, as_dtype, relevance_dtype, zeros_for
from lrp._engine.deeplift import Change, multipliers
from lrp._engine.deeplift.elementwise import by_secants
from lrp._engine.graph.graph import Node, Value, live
from lrp._engine.graph.run import Run
from lrp._engine.linear.secants import Pair
from lrp._engine.plan.build import Program
from lrp._engine.trace.fills import before_tests
from lrp._explain.hidden import Condition
from lrp._explain.walk import Arrived, add_parts, keep_channels, total_of


class DifferenceWalk:
    """It has the methods of `Walk`, but goes all the way down at once."""

    def __init__(self, program: Program, now: Run, then: Run, wanted: list[Value], audit: bool) -> None:
        self._program, self._now, self._then, self._wanted = program, now, then, wanted
        self._nodes = [node for node in program.graph.nodes() if node.output.live and node.inputs]
        self._may_have_gaps = before_tests(program.graph)  # NaN has no slope, even in a linear node
        self.accounts: list[list[Tensor]] | None = [] if audit else None

    def down(self, steps: Iterable[object], arrived: Arrived, conditions: dict[Condition, Tensor]) -> Arrived:
        arrived, flows = dict(arrived), dict[Value, tuple[Tensor, Tensor]]()
        behind = [(condition.values, self._after(condition)) for condition in conditions]
        for node in reversed(self._nodes):
            if arrived.keys().isdisjoint(node.outputs):
                continue
            parts = {y: add_parts(arrived.pop(y)) for y in node.outputs if y in arrived}
            kept = {y: keep_channels(m, y, conditions) for y, m in parts.items()}
            arrived |= {y: [m] for y, m in kept.items() if y in self._wanted}
            rule = by_secants if node in self._may_have_gaps else multipliers
            found = rule(node.op, Change(node, self._now, self._then, list(map(kept.get, node.outputs))))
            for x, m in list(found.items()):
                if any(node.output in after and x not in after and x not in values for values, after in behind):
                    del found[x]
                else:
                    found[x] = as_dtype(m, relevance_dtype(x.dtype))
                    found[x].set_shape(x.shape)
                    arrived[x] = [*arrived.get(x, []), found[x]]
            if self.accounts is not None:
                flows[node.output] = self._total(parts), self._total(found)
        if self.accounts is not None and flows:
            self.accounts += [self._account([step.node, *step.absorbed], flows) for step in self._program.reached]
        return arrived

    def wanted(self, arrived: Arrived, conditions: dict[Condition, Tensor]) -> list[Tensor]:
        return [
            self._relevance(x, keep_channels(add_parts(arrived[x]), x, conditions))
            if x in arrived
            else zeros_for(self._now[x])
            for x in self._wanted
        ]

    def _after(self, condition: Condition) -> set[Value]:
        after = set(condition.values)
        for node in self._nodes:
            if not after.isdisjoint(live(node.inputs)):
                after.update(node.outputs)
        return after - condition.values.keys()

    def _relevance(self, value: Value, multiplier: Tensor) -> Tensor:
        return multiplier * Pair(self._now[value], self._then[value]).delta

    def _total(self, found: dict[Value, Tensor]) -> Tensor:
        return sum((total_of(self._relevance(*each)) for each in found.items()), tf.zeros([], tf.float64))

    @staticmethod
    def _account(nodes: list[Node], flows: dict[Value, tuple[Tensor, Tensor]]) -> list[Tensor]:
        """A step's incoming, outgoing and bias totals. No bias changes, so none takes anything."""
        zero = tf.zeros([], tf.float64)
        both = [flows.get(node.output, (zero, zero)) for node in nodes]
        return [both[0][0], both[0][0] - sum(incoming - outgoing for incoming, outgoing in both), zero]
