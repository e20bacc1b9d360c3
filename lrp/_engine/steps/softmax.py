"""Define the step for a softmax inside a model, as in attention."""

from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

from lrp._base.kinds import Kind
from lrp._engine.graph.graph import Node, Value
from lrp._engine.graph.primitives import Softmax
from lrp._engine.graph.run import Run
from lrp._engine.steps.search import Search, step_for
from lrp._engine.steps.step import Backward, Shares, Step
from lrp.rules import AttnLRP, Rule, ValueOnly, _views
from lrp.rules._views import Facts

_MASKED = -1e4  # scores are masked by making them at least this low, or −∞


@dataclass(frozen=True, eq=False)
class SoftmaxStep(Step):
    """A SoftmaxStep turns scores into weights along `axes`. With `weighs_values`, they are those of an attention."""

    axes: tuple[int, ...]
    weighs_values: bool

    def default(self) -> Rule:
        return AttnLRP()

    def accepts(self, rule: Rule) -> bool:
        # Holding constant a softmax that is the signal itself, as in an ensemble, would end all relevance there.
        if isinstance(rule, ValueOnly) and not self.weighs_values:
            return False
        return super().accepts(rule)

    def receivers(self, rule: Rule | None) -> Sequence[Value]:
        return [] if isinstance(rule, ValueOnly) else self.inputs

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        if isinstance(rule, ValueOnly):
            return lambda relevance: Shares([None])
        scores = run[self.inputs[0]]
        unmasked_scores = tf.where(scores > _MASKED, scores, 0)
        view = _views.SoftmaxView(x=unmasked_scores, p=run[self.node.output], axes=self.axes)
        return lambda relevance: Shares([rule.propagate(view, relevance)])


@step_for(Softmax)
def _softmax(op: Softmax, node: Node, search: Search) -> Step:
    scores = node.inputs[0]
    return SoftmaxStep(node, Kind.ATTENTION, [scores], axes=op.axes, weighs_values=node in search.attention_weights)
