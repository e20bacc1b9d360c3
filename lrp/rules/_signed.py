"""The rules that treat positive and negative contributions differently."""

import math
from dataclasses import dataclass, replace

import tensorflow as tf

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor, divide, negative, positive
from lrp._engine.linear.pooling import Pooling
from lrp.rules import _checks
from lrp.rules._base import Form, Rule, Shared
from lrp.rules._contributions import Contributions, bias, by_terms, output_and_bias
from lrp.rules._views import Facts, Linear, Terms

__all__ = ["AlphaBeta", "Gamma", "SignedZPlus", "ZPlus"]


@dataclass(frozen=True)
class ZPlus(Rule):
    """The z⁺ rule: Rᵢ = Σⱼ (xᵢwᵢⱼ)⁺ / Pⱼ · Rⱼ, for inputs of either sign.

    For lower convolutions, where it gives smooth maps; a long chain of it forgets the class. `bias=True` adds b⁺ to P.
    Montavon et al. (2017), "Explaining nonlinear classification decisions with deep Taylor decomposition".
    """

    bias: bool = False

    def __post_init__(self) -> None:
        _checks.flags(self, "bias")

    def propagate(self, step: Linear, relevance: Tensor) -> Shared:
        plus, b = Contributions.positive(step), bias(step, self.bias)
        s = divide(relevance, plus.sum() + positive(b))
        return plus.shares(s), positive(b) * s

    def _cheaper(self, step: Linear, facts: Facts) -> Form:
        return Contributions.positive(step, facts.non_negative).in_proportion(positive(step.b) if self.bias else None)

    def _cheaper_sum(self, terms: Terms, facts: Facts) -> Form:
        return by_terms(list(map(positive, terms.x)), positive(terms.b) if self.bias and terms.b is not None else None)

    def _is_proportional(self) -> bool:
        return True


@dataclass(frozen=True)
class SignedZPlus(Rule):
    """z⁺ where an output has a positive contribution, and else Rᵢ = Σⱼ (xᵢwᵢⱼ)⁻ / Nⱼ · Rⱼ.

    For max pools, where it shares among the cells that have the sign of their window's maximum. z⁺ alone would drop
    the relevance of a negative one. The bias takes nothing. It is this library's own, and has no paper.
    """

    def propagate(self, step: Linear, relevance: Tensor) -> Tensor:
        plus, minus = Contributions.positive(step), Contributions.negative(step)
        total = plus.sum()
        unplaced = tf.where(total == 0, relevance, 0)
        return plus.shares(divide(relevance, total)) + minus.shares(divide(unplaced, minus.sum()))

    def _cheaper(self, step: Linear, facts: Facts) -> Form | None:
        is_plain = facts.non_negative and isinstance(step._map, Pooling)  # whose weights are positive
        return ZPlus()._cheaper(step, facts) if is_plain else None

    def _is_proportional(self) -> bool:
        return True


@dataclass(frozen=True)
class AlphaBeta(Rule):
    """LRP-αβ: Rᵢ = Σⱼ (α·(xᵢwᵢⱼ)⁺ / (Pⱼ + bⱼ⁺) − β·(xᵢwᵢⱼ)⁻ / (Nⱼ + bⱼ⁻)) · Rⱼ, with α − β = 1.

    For convolutions, to show evidence against as well. An output with contributions of one sign only does not conserve
    relevance, which shows in `ledger.other`. `bias=False` leaves b out. Bach et al. (2015).
    """

    alpha: float = 2
    beta: float = 1
    bias: bool = True

    def __post_init__(self) -> None:
        _checks.number(self, "alpha")
        _checks.number(self, "beta")
        _checks.flags(self, "bias")
        if not math.isclose(self.alpha - self.beta, 1):
            raise Error(f"AlphaBeta got alpha={self.alpha} and beta={self.beta}. Choose them so that alpha - beta = 1.")

    def propagate(self, step: Linear, relevance: Tensor) -> Shared:
        plus, minus, b = Contributions.positive(step), Contributions.negative(step), bias(step, self.bias)
        s_plus = self.alpha * divide(relevance, plus.sum() + positive(b))
        s_minus = self.beta * divide(relevance, minus.sum() + negative(b))
        return plus.shares(s_plus) - minus.shares(s_minus), positive(b) * s_plus - negative(b) * s_minus

    def _cheaper(self, step: Linear, facts: Facts) -> Form:
        plus = ZPlus(self.bias)._cheaper(step, facts)
        if not self.beta:
            return plus
        minus = Contributions.negative(step, facts.non_negative).in_proportion(negative(step.b) if self.bias else None)

        def form(relevance: Tensor) -> Nest:
            (a, a_bias), (b, b_bias) = plus(self.alpha * relevance), minus(-self.beta * relevance)
            return a + b, lambda: tf.add(a_bias(), b_bias()) if self.bias else None

        return form

    def _is_proportional(self) -> bool:
        return True


@dataclass(frozen=True)
class Gamma(Rule):
    """LRP-γ, which favours the contributions that share the output's sign:

        Rᵢ = Σⱼ (xᵢwᵢⱼ + γ(xᵢwᵢⱼ)⁺) / (zⱼ + γ(Pⱼ + bⱼ⁺)) · Rⱼ   where zⱼ > 0,
        Rᵢ = Σⱼ (xᵢwᵢⱼ + γ(xᵢwᵢⱼ)⁻) / (zⱼ + γ(Nⱼ + bⱼ⁻)) · Rⱼ   where zⱼ < 0.

    For convolutions, with a larger γ lower down. `bias=False` leaves b out, of z too. Montavon et al. (2019),
    "Layer-wise relevance propagation: an overview"; for either sign, Andéol et al. (2021), "Learning domain invariant
    representations by joint Wasserstein distance minimization".
    """

    gamma: float = 0.25
    bias: bool = True

    def __post_init__(self) -> None:
        _checks.number(self, "gamma")
        _checks.flags(self, "bias")

    def propagate(self, step: Linear, relevance: Tensor) -> Shared:
        z, b = output_and_bias(step, self.bias)
        plus, minus = Contributions.positive(step), Contributions.negative(step)
        s_plus = divide(tf.where(z > 0, relevance, 0), z + self.gamma * (plus.sum() + positive(b)))
        s_minus = divide(tf.where(z < 0, relevance, 0), z + self.gamma * (minus.sum() + negative(b)))
        s = s_plus + s_minus
        return (
            step.x * step.transpose(s, step.w) + self.gamma * (plus.shares(s_plus) + minus.shares(s_minus)),
            b * s + self.gamma * (positive(b) * s_plus + negative(b) * s_minus),
        )

    def _cheaper(self, step: Linear, facts: Facts) -> Form | None:
        if not self.bias:
            unbiased = replace(step, b=tf.zeros([], step.x.dtype), _z=lambda: step.forward(step.x, step.w))
            return Gamma(self.gamma)._cheaper(unbiased, Facts(facts.non_negative))
        x, w, b, gamma, rectified = step.x, step.w, step.b, self.gamma, facts.rectified is not None
        if facts.non_negative and rectified:
            return Contributions(step, ((x, self._favoured(w)),)).in_proportion(self._favoured(b))

        # With σ = sign z, a contribution c becomes (1 + γ/2)·c + (γ/2)·σ·|c|. Both terms of the sum have the sign of z,
        # so nothing cancels. All is divided by 1 + γ/2 here.
        share, z = gamma / (2 + gamma), step.z if facts.rectified is None else facts.rectified
        size_x, size_w, size_b = x if facts.non_negative else abs(x), share * abs(w), share * abs(b)
        magnitude, sign = abs(z) + step._map.affine(size_x, size_w, size_b), tf.sign(z)

        def form(relevance: Tensor) -> Nest:
            t = divide(relevance, magnitude)
            t = t if facts.zero_gets_nothing else t * abs(sign)
            s = t if rectified else sign * t
            signed, sized = step.transpose(s, w), step.transpose(t, size_w)
            inputs = x * (signed + sized) if facts.non_negative else x * signed + size_x * sized
            return inputs, lambda: b * s + size_b * t

        return form

    def _cheaper_sum(self, terms: Terms, facts: Facts) -> Form | None:
        if not self.bias:
            return None
        if facts.rectified is not None:
            return by_terms(list(map(self._favoured, terms.x)), None if terms.b is None else self._favoured(terms.b))
        sign, b = tf.sign(terms.z), terms.b
        extras = [self.gamma * sign * positive(sign * term) for term in terms.x + [b] * (b is not None)]
        return by_terms(list(map(tf.add, terms.x, extras)), None if b is None else b + extras[-1], sum(extras, terms.z))

    def _favoured(self, a: Tensor) -> Tensor:
        """a + γa⁺, up to a factor. A leaky ReLU takes one pass, but its slope has only single precision."""
        return tf.nn.leaky_relu(a, 1 / (1 + self.gamma)) if a.dtype == tf.float32 else a + self.gamma * positive(a)

    def _is_proportional(self) -> bool:
        return True
