"""The rules for the place where relevance starts."""

from dataclasses import dataclass

import tensorflow as tf

from lrp._base import kinds
from lrp._base.tensors import Tensor, divide, positive
from lrp.rules import _checks
from lrp.rules._base import Rule, Shared
from lrp.rules._views import Linear

__all__ = ["Margin", "Start"]

START = "(start)"  # its name among a plan's rules


@dataclass(frozen=True)
class Start(Rule):
    """How relevance starts at the output. Rules without one start it at the explained logit, as the papers do.

    With `apart`, a class starts at its logit less the mean of all logits. That is for classes that are rivals, whose
    probabilities do not depend on what all logits share. The mean shows in `ledger.other`, and `score` stays the logit.

    With `nudge`, an output that is exactly 0 under `Z` is taken as just above 0. Then shares that cancel exactly are
    shown like those that nearly do, rather than vanish.

    Rules with a start also take a layer norm, a product of many factors, an embedding of patches and preprocessing that
    fills in NaN as a whole, however it is written. Those without one, such as the named presets, take each part alone.
    """

    apart: bool = False
    nudge: bool = True

    _kinds = frozenset({kinds.Kind.START})

    def __post_init__(self) -> None:
        _checks.flags(self, "apart", "nudge")


@dataclass(frozen=True)
class Margin(Rule):
    """The z-rule, less θ·|xᵢ|σᵢ / Σ|x|σ, where θ is the best rival's lead over the average one.

    For the dense layer that gives the logits of many classes, after `Start(apart=True)`. Half of all features speak for
    a class more than for the average one, by chance, and would redden every object. But a class has to beat its best
    rival, and any activity raises some rival. So θ is charged to the inputs by how far they spread the logits: σᵢ is
    the deviation of input i's weights over the classes. A winner's map then shares its margin over that rival.

    θ is at most twice the class's own lead, so that a loser's evidence stays in sight, and with two classes it is 0.
    Any other start, such as a contrast, gets the plain z-rule. The rule is this library's own, and has no paper.
    """

    _kinds = frozenset({kinds.DENSE})

    def propagate(self, step: Linear, relevance: Tensor) -> Shared:
        s = divide(relevance, step.z)
        counted = tf.cast(s != 0, s.dtype)  # not so a class that is masked or left out
        each_class = divide(counted, tf.reduce_sum(counted, -1, keepdims=True))
        mean = step.transpose(each_class, step.w)
        deviation = tf.sqrt(positive(step.transpose(each_class, step.w**2) - mean**2))
        activity = abs(step.x) * deviation
        lead = tf.cast(step._starts_apart, s.dtype) * _rivals_lead(step.z, s)
        charge = lead * divide(activity, tf.reduce_sum(activity, -1, keepdims=True))
        return step.x * step.transpose(s, step.w) - charge, step.b * s

    def _is_proportional(self) -> bool:
        return True


def _rivals_lead(z: Tensor, s: Tensor) -> Tensor:
    """θ, from the weight `s` that the start gives each logit. Those of the rivals are negative."""
    best = tf.reduce_max(tf.where(s < 0, z, tf.reduce_min(z, -1, keepdims=True)), -1, keepdims=True)
    lead = tf.reduce_sum(positive(-s) * (best - z), -1, keepdims=True)
    own_lead = positive(tf.reduce_sum(s * z, -1, keepdims=True))
    return tf.minimum(lead, 2 * own_lead)
