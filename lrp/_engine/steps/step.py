"""Define a step: one stretch of the way that relevance takes from the output back to the input."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple

import tensorflow as tf

from lrp._base.kinds import Kind
from lrp._base.roles import Role
from lrp._base.tensors import Tensor, relevance_dtype, unbroadcast
from lrp._engine.graph.graph import Node, Value
from lrp._engine.graph.operations import Identity, Selection
from lrp._engine.graph.run import Run
from lrp._engine.linear.background import Background
from lrp.rules import FromBackground, FromLevel, Secant
from lrp.rules._base import Rule, kinds_of, layers_of
from lrp.rules._views import Facts


class Shares(NamedTuple):
    """Shares says where a step's relevance has gone.

    Attributes:
        inputs: the relevance of each of the step's inputs, or None for an input that gets nothing.
        bias: returns what the step's constants took. It is a function, since only an audit needs the answer.
    """

    inputs: Sequence[Tensor | None]
    bias: Callable[[], Tensor | None] = lambda: None


# The way back through a step takes the relevance of each of its outputs, which is None where there is none.
Backward = Callable[..., Shares]


@dataclass(frozen=True, eq=False)
class Step:
    """A Step takes relevance from the outputs of `node` to `inputs`, which may lie several nodes before it.

    A subclass that takes rules defines `default` and `prepare`. One that needs none defines `prepare_without_rule`.

    Attributes:
        node: the node that makes the step's outputs.
        kind: what the plan calls the step, and what rules are selected by.
        inputs: the values that relevance goes to.
        absorbed: the nodes between the inputs and `node`.
        sources: the step that made each input, or None for one of the model's own inputs.
        role: what the step is taken for, where the plan gives a reason for that.
        first: whether it has the first weights after an input.
        reads_input: whether it has the first kernels that do more than copy, recurrent ones included.
        is_shifted: whether it has an activation that is not 0 at 0.
    """

    node: Node
    kind: Kind
    inputs: Sequence[Value]
    _: KW_ONLY
    absorbed: Sequence[Node] = ()
    sources: Sequence[Step | None] = field(default=(), repr=False)
    role: Role | None = None
    first: bool = False
    reads_input: bool = False
    is_shifted: bool = False

    @property
    def label(self) -> str:
        """Return the word that names this step among the steps of its layer."""
        return self.node.op.name.lower().removesuffix("v2")

    @property
    def trivial(self) -> bool:
        """Return whether this step does too little to be worth a row in a plan or a ledger."""
        return isinstance(self.node.op, Identity)

    def default(self) -> Rule | None:
        """Return the rule to use when no selector matches, or None if this step needs no rule."""
        return None

    def accepts(self, rule: Rule) -> bool:
        """Return whether this rule can be applied to this step."""
        nested_rules = list(layers_of(rule))
        if any(isinstance(nested, FromBackground | FromLevel) for nested in nested_rules):
            # Around `Secant` these are for a recurrent layer, and around any other rule for the other layers.
            wraps_secant = isinstance(nested_rules[-1], Secant)
            is_recurrent = self.kind is Kind.RECURRENT
            return self.reads_input and wraps_secant == is_recurrent
        if Kind.ACTIVATION in kinds_of(rule):
            return self.is_shifted
        return self.kind in kinds_of(rule)

    def receivers(self, rule: Rule | None) -> Sequence[Value]:
        """Return the inputs that can get relevance under this rule."""
        return self.inputs

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        """Return the way back under a rule. The work that is the same for every class is done here, once."""
        raise NotImplementedError

    def prepare_without_rule(self, run: Run) -> Backward:
        """Return the way back through a step that has no rule."""
        raise NotImplementedError

    def background(self, run: Run, keep_zero: bool) -> Background:
        """Return the background of the first input. Only a step that `reads_input` has one."""
        raise NotImplementedError

    def level(self, run: Run) -> Tensor:
        """Return, for each row of the first input, the share of the score that the background has proved to give."""
        assert run.level is not None
        rows = tf.shape(run[self.inputs[0]])[0]  # inside TimeDistributed, a sample has several
        sample_of_row = tf.range(rows) * run.samples // rows
        return tf.cast(tf.gather(run.level, sample_of_row), relevance_dtype(self.node.output.dtype))

    def carry(self, run: Run, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """Return the outputs for other tensors as inputs, with masks and indices as they are in the run."""
        given = dict(zip(self.inputs, tensors, strict=True))
        operands = [given[value] if value in given else run[value] for value in self.node.inputs]
        return self.node.op.compute(*operands)


class PassThrough(Step):
    """A PassThrough hands relevance on unchanged. It is an activation, a constant factor or preprocessing."""

    @property
    def trivial(self) -> bool:
        # Every lookup has a `where` that wraps negative ids around.
        wraps_ids = isinstance(self.node.op, Selection) and self.node.output.dtype.is_integer
        return super().trivial or wraps_ids

    def prepare_without_rule(self, run: Run) -> Backward:
        may_broadcast = any(len(node.inputs) != 1 for node in (*self.absorbed, self.node))
        if not may_broadcast:
            return lambda relevance: Shares([relevance])
        x = run[self.inputs[0]]
        return lambda relevance: Shares([unbroadcast(relevance, x)])


class Unsupported(Step):
    """An Unsupported step stands for an operation that has no rule.

    Its inputs let the search go on, so that one error can list all such operations.
    """
