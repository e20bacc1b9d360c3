"""The rules that share by the size of an input alone."""

from dataclasses import dataclass

import tensorflow as tf

from lrp._base.errors import Error
from lrp._base.kinds import Kind
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor, divide
from lrp._engine.linear.base import Masked, Striding
from lrp._engine.linear.strides import Tents, Tiles, coverage, tiling
from lrp.rules._base import Form, Rule, Shared, apply, cheapest, is_local, is_proportional
from lrp.rules._contributions import by_terms
from lrp.rules._signed import ZPlus
from lrp.rules._views import Facts, Linear, Terms

__all__ = ["BlendStride", "Magnitude", "ShareStride"]


@dataclass(frozen=True)
class Magnitude(Rule):
    """Shares by size alone: Rᵢ = Σⱼ |xᵢwᵢⱼ| / Σᵢ |xᵢwᵢⱼ| · Rⱼ.

    For residual sums, where branches that nearly cancel would blow up the z-rule. The bias takes nothing. Otsuki et al.
    (2024), "Layer-wise relevance propagation with conservation property for ResNet", call it ratio-based splitting.
    """

    def propagate(self, step: Linear, relevance: Tensor) -> Tensor:
        x, w = abs(step.x), abs(step.w)
        return x * step.transpose(divide(relevance, step.forward(x, w)), w)

    def _cheaper_sum(self, terms: Terms, facts: Facts) -> Form:
        return by_terms(list(map(abs, terms.x)), None)

    def _is_proportional(self) -> bool:
        return True


@dataclass(frozen=True)
class ShareStride(Rule):
    """Apply `rule`, then share each channel's relevance within each stride window: Rᵢ = |xᵢ| / Σ|x| · ΣR.

    For the strided 1×1 shortcuts of residual networks, which read one position in four and would print a grid of dots
    on the map. On a step with no stride it is just `rule`. It is this library's own, and has no paper.
    """

    rule: Rule = ZPlus()

    def __post_init__(self) -> None:
        if not isinstance(self.rule, Rule) or Kind.CONV not in self.rule._kinds:
            name = type(self).__name__
            raise Error(f"{name} got rule={self.rule!r}. Give a rule for linear steps, such as Gamma().")

    def propagate(self, step: Linear, relevance: Tensor) -> Shared:
        inputs, bias = apply(self.rule, step, relevance)
        return self._shared(step, inputs, abs(step.x)), bias

    def _cheaper(self, step: Linear, facts: Facts) -> Form:
        inner, size = cheapest(self.rule, step, facts), step.x if facts.non_negative else abs(step.x)

        def form(relevance: Tensor) -> Nest:
            inputs, bias = inner(relevance)
            return self._shared(step, inputs, size), bias

        return form

    def _is_proportional(self) -> bool:
        return is_proportional(self.rule)

    def _is_local(self, first: bool) -> bool:
        return is_local(self.rule, first)

    def _shared(self, step: Linear, relevance: Tensor, size: Tensor) -> Tensor:
        real = step._map.real if isinstance(step._map, Masked) else None
        if patches := step._patches:
            pictures = (None if a is None else patches.as_picture(a) for a in (relevance, size, real))
            return patches.as_patches(self._in_windows(tiling(patches.size), *pictures), step.x)
        striding = step._map.striding()
        if striding is None or max(striding.strides) == 1:
            return relevance
        return self._in_windows(striding, relevance, size, real)

    def _in_windows(self, striding: Striding, relevance: Tensor, size: Tensor, real: Tensor | None) -> Tensor:
        """`real` marks the cells that are no padding, if there is any."""
        windows, claims = self._claims(striding, size)
        if real is not None:
            claims = tf.where(real, claims, 0)
        totals = Tiles(striding).forward(relevance, 1)
        return claims * windows.transpose(divide(totals, windows.forward(claims, 1)), 1, size)

    def _claims(self, striding: Striding, size: Tensor) -> tuple[Tiles, Tensor]:
        """The windows that share, and each input's claim in them."""
        # The floor lets a window of zeros share evenly what a rule such as Flat put there.
        return Tiles(striding), size + 1e-30


@dataclass(frozen=True)
class BlendStride(ShareStride):
    """`ShareStride` with windows that overlap, and fade into each other as in linear interpolation.

    For the strided steps of an image model, each of which would print a pattern with the period of its stride. Inputs
    share by |x|, or evenly under a rule that gives an input of 0 relevance too, such as `ZB` and `Flat`; then an input
    that the step never reads gets nothing. It is this library's own, and has no paper.
    """

    def _claims(self, striding: Striding, size: Tensor) -> tuple[Tiles, Tensor]:
        tents, first = Tents(striding), striding.channels_first
        if is_proportional(self.rule):
            claims = super()._claims(striding, size)[1]
        else:
            claims = tf.sign(coverage(striding.window_sums, size, first))
        # Fewer tents reach a cell at the border, which would fade.
        return tents, claims / coverage(lambda x: tents.forward(x, 1), size, first)
