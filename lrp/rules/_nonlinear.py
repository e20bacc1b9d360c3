"""These rules are for the steps that are not linear: activations, max pooling, products of two tensors, and attention.

A rule for a product returns a pair: the relevance of the signal, and that of the gate or None.
"""

from dataclasses import dataclass

import tensorflow as tf

from lrp._base import kinds
from lrp._base.errors import Error
from lrp._base.tensors import Tensor, divide
from lrp.rules import _checks
from lrp.rules._base import Rule
from lrp.rules._views import Activation, Maximum, ProductView, SoftmaxView

SignalAndGate = tuple[Tensor, Tensor | None]


@dataclass(frozen=True)
class FromZero(Rule):
    """Treat an activation's value at 0 as a bias: its input gets R · (f(z) − f(0)) / f(z).

    Use it for a sigmoid, an exponential or a softplus inside a model, where relevance that went on unchanged would get
    the wrong sign below 0. Where f(0) is infinite, as for a logarithm or a divisor, z·f′(z) stands for f(z) − f(0). On
    a recurrent layer with such an activation, the kernels take the z-rule. It is the rescale rule with a reference of
    0: Shrikumar et al. (2017), "Learning important features through propagating activation differences".
    """

    _kinds = frozenset({kinds.ACTIVATION})

    def propagate(self, step: Activation, relevance: Tensor) -> Tensor:
        return step.rise * divide(relevance, step.y)


@dataclass(frozen=True)
class WinnerTakesAll(Rule):
    """A window's relevance goes to one input, its first maximum.

    Use it for max pooling, where the literature calls it the z-rule. Bach et al. (2015).
    """

    _kinds = frozenset({kinds.MAX_POOL})

    def propagate(self, step: Maximum, relevance: Tensor) -> Tensor:
        return step.to_winners(relevance)


@dataclass(frozen=True)
class SignalTakesAll(Rule):
    """In gate · signal, the signal gets R and the gate nothing.

    Use it for squeeze-and-excite blocks and gated units. Arras et al. (2017), "Explaining recurrent neural network
    predictions in sentiment analysis".
    """

    _kinds = frozenset({kinds.PRODUCT})

    def propagate(self, step: ProductView, relevance: Tensor) -> SignalAndGate:
        return step.to_signal(relevance), None


@dataclass(frozen=True)
class Uniform(Rule):
    """In a · b, each factor gets R / 2, and in a longer product of n factors R / n.

    Use it for products where neither factor is a gate. Achtibat et al. (2024), "AttnLRP: attention-aware layer-wise
    relevance propagation for transformers".
    """

    _kinds = frozenset({kinds.PRODUCT})

    def propagate(self, step: ProductView, relevance: Tensor) -> SignalAndGate:
        return step.to_signal(relevance / 2), step.to_gate(relevance / 2)


@dataclass(frozen=True)
class AttnLRP(Rule):
    """Each factor of QKᵀ and of AV gets half, and at p = softmax(x), Rᵢ = xᵢ·(Rᵢ − pᵢ·ΣR).

    Use it for attention, to explain where it looks as well as what it reads. The softmax does not conserve relevance,
    which shows in `ledger.other`. Achtibat et al. (2024).
    """

    _kinds = frozenset({kinds.ATTENTION})

    def propagate(self, step: ProductView | SoftmaxView, relevance: Tensor) -> Tensor | SignalAndGate:
        if isinstance(step, SoftmaxView):
            total = tf.reduce_sum(relevance, step.axes, keepdims=True)
            return step.x * (relevance - step.p * total)
        return step.to_signal(relevance / 2), step.to_gate(relevance / 2)


@dataclass(frozen=True)
class ValueOnly(Rule):
    """In AV, the attention weights A are held constant, and the values V get all of R by the z-rule (CP-LRP).

    Use it for attention, where relevance must be conserved. Ali et al. (2022), "XAI for transformers: better
    explanations through conservative propagation".
    """

    _kinds = frozenset({kinds.ATTENTION})

    def propagate(self, step: ProductView, relevance: Tensor) -> SignalAndGate:
        return step.to_signal(relevance), None


@dataclass(frozen=True)
class CentredValues(ValueOnly):
    """Apply `ValueOnly` with v − share·|v|·Σv / Σ|v| in place of each value v, summing over all that a query may read.

    Use it for vision transformers, whose tokens all come to carry a summary of the whole picture. That says what is
    there but not where, so it is left out, and shows in `ledger.other`. Taking it off in proportion to |v| spares the
    empty tokens on which heads rest. It is this library's own, and has no paper.
    """

    share: float = 0.9

    def __post_init__(self) -> None:
        _checks.number(self, "share")
        if self.share > 1:
            raise Error(f"CentredValues got share={self.share}. Choose it between 0 and 1.")

    def propagate(self, step: ProductView, relevance: Tensor) -> SignalAndGate:
        return step.to_signal(relevance) - step.to_common(self.share * relevance), None
