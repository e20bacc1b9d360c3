"""Define the step for a softmax inside a model, as in attention."""

from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

from lrp._base.kinds import Kind
from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Node, Value
from lrp._engine.graph.primitives import Softmax
from lrp._engine.graph.run import Run
from lrp._engine.steps.search import Search, step_for
from lrp._engine.steps.step import Backward, Shares, Step
from lrp.rules import AttnLRP, Rule, ValueOnly, _views
from lrp.rules._views import Facts

_MASKED = -1e4  # scores are masked by making them at least this low, or −∞
_SURE = 0.999  # above this probability, 1 − p begins to be lost in rounding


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
        if type(rule) is AttnLRP and not self.weighs_values:
            return lambda relevance: Shares([rule.propagate(view, _relative_to_sure_class(view, relevance))])
        return lambda relevance: Shares([rule.propagate(view, relevance)])


def _relative_to_sure_class(softmax: _views.SoftmaxView, relevance: Tensor) -> Tensor:
    """Subtract the multiple of the probabilities p that leaves a nearly certain class with no relevance.

    That changes nothing in Rᵢ − pᵢ·ΣR but its rounding. Without it, a class whose p rounds to 1 would get R − R = 0,
    and the map would show only the other classes.
    """
    is_sure = softmax.p > _SURE
    of_sure = tf.where(is_sure, relevance, tf.zeros_like(relevance)) / tf.maximum(softmax.p, _SURE)
    rest = relevance - softmax.p * tf.reduce_sum(of_sure, softmax.axes, keepdims=True)
    return tf.where(is_sure, tf.zeros_like(rest), rest)


@step_for(Softmax)
def _softmax(op: Softmax, node: Node, search: Search) -> Step:
    scores = node.inputs[0]
    return SoftmaxStep(node, Kind.ATTENTION, [scores], axes=op.axes, weighs_values=node in search.attention_weights)
