"""What a step is."""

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
    """The relevance of each input of a step (None for nothing), and a function that gives what its constants took."""

    inputs: Sequence[Tensor | None]
    bias: Callable[[], Tensor | None] = lambda: None


# Takes the relevance of each output, which is None where there is none.
Backward = Callable[..., Shares]


@dataclass(frozen=True, eq=False)
class Step:
    """The way of relevance from the outputs of `node` to `inputs`, which may lie several nodes before it."""

    node: Node
    kind: Kind
    inputs: Sequence[Value]
    _: KW_ONLY
    absorbed: Sequence[Node] = ()  # between the inputs and `node`
    sources: Sequence[Step | None] = field(default=(), repr=False)  # what made each input; None for the model's own
    role: Role | None = None
    first: bool = False  # whether it has the first weights after an input
    reads_input: bool = False  # whether it has the first kernels that do more than copy, recurrent ones included
    is_shifted: bool = False  # whether it has an activation that is not 0 at 0

    @property
    def label(self) -> str:
        return self.node.op.name.lower().removesuffix("v2")

    @property
    def trivial(self) -> bool:
        """Not worth a row in a plan or a ledger."""
        return isinstance(self.node.op, Identity)

    def default(self) -> Rule | None:
        """The rule when no selector matches; None for a step that needs none."""
        return None

    def accepts(self, rule: Rule) -> bool:
        if any(isinstance(each, FromBackground | FromLevel) for each in layers_of(rule)):
            *_, inner = layers_of(rule)
            return self.reads_input and isinstance(inner, Secant) == (self.kind is Kind.RECURRENT)
        return self.is_shifted if Kind.ACTIVATION in kinds_of(rule) else self.kind in kinds_of(rule)

    def receivers(self, rule: Rule | None) -> Sequence[Value]:
        """The inputs that can get relevance under this rule."""
        return self.inputs

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        """The way back under a rule. What is the same for every class is done here."""
        raise NotImplementedError

    def prepare_without_rule(self, run: Run) -> Backward:
        raise NotImplementedError

    def background(self, run: Run, keep_zero: bool) -> Background:
        """That of its first input, for a step that `reads_input`."""
        raise NotImplementedError

    def level(self, run: Run) -> Tensor:
        """For each row of its first input, the share of the score that the background has proved to give."""
        assert run.level is not None
        rows = tf.shape(run[self.inputs[0]])[0]  # inside TimeDistributed, a sample has several
        return tf.cast(
            tf.gather(run.level, tf.range(rows) * run.samples // rows), relevance_dtype(self.node.output.dtype)
        )

    def carry(self, run: Run, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """The outputs for other inputs, with masks and indices as they are."""
        others = dict(zip(self.inputs, tensors, strict=True))
        return self.node.op.compute(*(others[v] if v in others else run[v] for v in self.node.inputs))


class PassThrough(Step):
    """An activation, a constant factor or a preprocessing step: relevance goes on unchanged."""

    @property
    def trivial(self) -> bool:
        wraps_ids = isinstance(self.node.op, Selection) and self.node.output.dtype.is_integer  # as every lookup does
        return super().trivial or wraps_ids

    def prepare_without_rule(self, run: Run) -> Backward:
        if all(len(node.inputs) == 1 for node in (*self.absorbed, self.node)):
            return lambda relevance: Shares([relevance])
        x = run[self.inputs[0]]
        return lambda relevance: Shares([unbroadcast(relevance, x)])


class Unsupported(Step):
    """An operation without a rule. Its inputs let the search go on, so that one error can list them all."""
