"""The walk for a difference from a reference (DeepLIFT). It goes node by node, and hands multipliers back.

A value's relevance is its multiplier times its difference from the reference.
"""

from collections.abc import Iterable

import tensorflow as tf

from lrp._base.tensors import Tensor, as_dtype, relevance_dtype, zeros_for
from lrp._engine.deeplift import Change, multipliers
from lrp._engine.deeplift.elementwise import by_secants
from lrp._engine.graph.graph import Node, Value, live
from lrp._engine.graph.run import Run
from lrp._engine.linear.secants import Pair
from lrp._engine.plan.program import Program
from lrp._engine.result import Accounts
from lrp._engine.steps.step import Step
from lrp._engine.trace.fills import before_tests
from lrp._engine.walk.flow import Arrived, KeptChannels, add_parts, keep_channels, stack_accounts, total_of
from lrp._engine.walk.hidden_layers import Condition


class DifferenceWalk:
    """A DifferenceWalk has the methods of a `RuleWalk`, but always goes all the way down at once."""

    def __init__(self, program: Program, run: Run, reference: Run, wanted: list[Value], audit: bool) -> None:
        self._program = program
        self._run = run
        self._reference = reference
        self._wanted = wanted
        self._audit = audit
        self._nodes = [node for node in program.graph.nodes() if node.output.live and node.inputs]
        self._may_have_gaps = before_tests(program.graph)  # NaN has no slope, even in a linear node
        # In an audit, the relevance that came into each node and that went out of it.
        self._incoming: dict[Value, Tensor] = {}
        self._outgoing: dict[Value, Tensor] = {}

    def down(self, steps: Iterable[Step], arrived: Arrived, kept: KeptChannels) -> Arrived:
        """Hand the multipliers that have arrived back to the inputs, and return what has arrived then."""
        arrived = dict(arrived)
        conditions = [self._between_nodes(condition) for condition in kept]
        for node in reversed(self._nodes):
            if arrived.keys().isdisjoint(node.outputs):
                continue
            of_outputs = {y: add_parts(arrived.pop(y)) for y in node.outputs if y in arrived}
            selected = {y: keep_channels(multiplier, y, kept) for y, multiplier in of_outputs.items()}
            arrived |= {y: [multiplier] for y, multiplier in selected.items() if y in self._wanted}

            of_inputs = self._through(node, selected, conditions)
            for x, multiplier in of_inputs.items():
                arrived[x] = [*arrived.get(x, []), multiplier]
            if self._audit:
                self._incoming[node.output] = self._total(of_outputs)
                self._outgoing[node.output] = self._total(of_inputs)
        return arrived

    def wanted(self, arrived: Arrived, kept: KeptChannels) -> list[Tensor]:
        """Return the relevance of each wanted value."""
        maps = []
        for value in self._wanted:
            if value in arrived:
                maps.append(self._relevance(value, keep_channels(add_parts(arrived[value]), value, kept)))
            else:
                maps.append(zeros_for(self._run[value]))
        return maps

    def accounts(self) -> Accounts | None:
        if not self._audit:
            return None
        return stack_accounts([self._accounts_of(step) for step in self._program.reached])

    def _through(self, node: Node, of_outputs: dict[Value, Tensor], conditions: list[Condition]) -> dict[Value, Tensor]:
        """Return the multipliers of a node's inputs, but for those that lead around a condition."""
        change = Change(node, self._run, self._reference, [of_outputs.get(y) for y in node.outputs])
        rule = by_secants if node in self._may_have_gaps else multipliers
        of_inputs = {}
        for x, multiplier in rule(node.op, change).items():
            if not any(condition.bypasses(node.output, x) for condition in conditions):
                of_inputs[x] = as_dtype(multiplier, relevance_dtype(x.dtype))
                of_inputs[x].set_shape(x.shape)
        return of_inputs

    def _between_nodes(self, condition: Condition) -> Condition:
        """Return the condition with all values that come after it, and not only those between steps."""
        after = set(condition.values)
        for node in self._nodes:
            if not after.isdisjoint(live(node.inputs)):
                after.update(node.outputs)
        return Condition(condition.name, condition.values, frozenset(after - condition.values.keys()))

    def _relevance(self, value: Value, multiplier: Tensor) -> Tensor:
        return multiplier * Pair(self._run[value], self._reference[value]).delta

    def _total(self, multipliers_by_value: dict[Value, Tensor]) -> Tensor:
        total = tf.zeros([], tf.float64)
        for value, multiplier in multipliers_by_value.items():
            total += total_of(self._relevance(value, multiplier))
        return total

    def _accounts_of(self, step: Step) -> Accounts:
        """Return a step's accounts from those of its nodes. No bias changes, so none takes anything."""
        zero = tf.zeros([], tf.float64)
        lost = zero
        for node in (step.node, *step.absorbed):
            lost += self._incoming.get(node.output, zero) - self._outgoing.get(node.output, zero)
        incoming = self._incoming.get(step.node.output, zero)
        return Accounts(incoming, incoming - lost, zero)
