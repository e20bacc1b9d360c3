"""The rules that measure an input from a reference rather than from nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from lrp._base import kinds
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor, along
from lrp.rules import _checks
from lrp.rules._base import Form, Rule, Shared, apply, cheapest, kinds_of, plain_form
from lrp.rules._inputs import ZB, SignedZB
from lrp.rules._signed import Gamma
from lrp.rules._sizes import ShareStride
from lrp.rules._views import Facts, Linear

__all__ = ["FromBackground", "FromLevel", "Secant"]


@dataclass(frozen=True)
class Secant(Rule):
    """Share the change of a recurrent layer's states from those that an input of zeros would give: Rᵢ = mᵢ·xᵢ.

    For recurrent layers, whose gates often hold the cause. The multipliers m go back through time as gradients do, but
    with each activation at the slope of its secant between the two runs, and each product half-way. What the states
    would be without any input is the bias. It is the rescale rule: Shrikumar et al. (2017), "Learning important
    features through propagating activation differences".
    """

    _kinds = frozenset({kinds.RECURRENT})


@dataclass(frozen=True)
class FromBackground(Rule):
    """Share (1 − λ)·R by `rule` on x − m, where m is the sample's median in each channel, and λ·R by `SignedZB`.

    For the first step on pictures and volumes, where the evidence is what stands out, whether bright or dark, and in
    whatever units. What the median adds to z joins the bias. But the background itself can be the cause, as its colour
    can. So the model is run once more with each channel flat at its median, and λ is the share of the winning score
    that it still gives, from 0 to 1. With `test=False`, λ is 1. The box is each channel's own range.

    A channel that is constant or has under nine cells, and a code of ones among zeros, count from zero: m is 0, and the
    box gives way to z⁺. The rule is this library's own, and has no paper.
    """

    rule: Rule = Gamma(4)
    test: bool = True

    _kinds = frozenset({kinds.CONV, kinds.DENSE})

    def __post_init__(self) -> None:
        _checks.flags(self, "test")
        if not _is_plain(self.rule):
            raise Error(f"FromBackground got rule={self.rule!r}. Give a rule for linear steps, such as Gamma().")

    def propagate(self, step: Linear, relevance: Tensor) -> Shared:
        inputs, bias = self._mixed(step, SignedZB(), plain_form)(relevance)
        return inputs, bias()

    def _cheaper(self, step: Linear, facts: Facts) -> Form:
        box = SignedZB() if facts.rectified is None else ZB()
        return self._mixed(step, box, partial(cheapest, facts=replace(facts, non_negative=False)))

    def _mixed(self, step: Linear, box: Rule, form_of: Callable[[Rule, Linear], Form]) -> Form:
        assert step._background
        assert step._level
        background = step._background(keep_zero=False)
        in_box = form_of(box, replace(step, _input_bounds=lambda *_: (background.low, background.high)))
        if not self.test:
            return in_box
        standing_out = form_of(self.rule, _measured_from(step, background.reference))
        level = step._level()

        def form(relevance: Tensor) -> Nest:
            of_level = along(level, 0, relevance.shape.rank) * relevance
            inputs, bias = standing_out(relevance - of_level)
            return inputs + in_box(of_level)[0], bias

        return form

    def _is_local(self, first: bool) -> bool:
        return False


@dataclass(frozen=True)
class FromLevel(Rule):
    """Apply `rule` to x − (1 − λ)·m, with m and λ as in `FromBackground`. The rest of z joins the bias.

    For the first step on signals that rest away from zero, such as an accelerometer's that feels gravity. As far as
    the level is the cause, it counts from zero. So does a channel that swings around zero, with a tenth of its values
    or more on each side. The rule is this library's own, and has no paper.
    """

    rule: Rule = Gamma(1)

    _kinds = frozenset({kinds.CONV, kinds.DENSE, kinds.RECURRENT})

    def __post_init__(self) -> None:
        if not (_is_plain(self.rule) or isinstance(self.rule, Secant)):
            raise Error(f"FromLevel got rule={self.rule!r}. Give a rule such as Gamma() or Secant().")

    def propagate(self, step: Linear, relevance: Tensor) -> Shared:
        return apply(self.rule, self._centred(step), relevance)

    def _cheaper(self, step: Linear, facts: Facts) -> Form:
        return cheapest(self.rule, self._centred(step), replace(facts, non_negative=False))

    def _centred(self, step: Linear) -> Linear:
        assert step._background
        assert step._level
        return _measured_from(step, step._background(keep_zero=True).without(step._level()))

    def _is_local(self, first: bool) -> bool:
        return False


def _measured_from(step: Linear, reference: Tensor) -> Linear:
    return replace(step, x=step.x - reference, b=step.b + step.forward(reference, step.w))


def _is_plain(rule: object) -> bool:
    """Whether it is a rule for any linear step that has no reference or windows of its own."""
    return isinstance(rule, Rule) and kinds_of(rule) == Rule._kinds and not isinstance(rule, ShareStride | ZB)
