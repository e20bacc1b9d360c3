"""Cheaper forms of the built-in rules. Each gives what the rule's own `propagate` gives, and is tested against it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lrp._tensors import Tensor
from lrp._trace.graph import Run, Value
from lrp.rules import ZB, AlphaBeta, Epsilon, Gamma, Linear, Magnitude, Rule, ShareStride, Z, ZPlus
from lrp.rules._base import apply
from lrp.rules._json import BUILT_IN

Propagate = Callable[[Tensor], tuple[Any, Callable[[], Tensor | None]]]


@dataclass(frozen=True)
class Facts:
    """What the plan has proved about a step."""

    non_negative: bool = False  # no input is below 0
    zero_gets_nothing: bool = False  # where the output is 0, so is its relevance
    rectified: Value | None = None  # max(z, 0), if there is relevance only where that is above 0


def is_proportional(rule: Rule | None) -> bool:
    """Whether an input that is 0 gets nothing."""
    return type(rule) in (Z, Epsilon, ZPlus, AlphaBeta, Gamma, Magnitude)


def prepare(rule: Rule, step: Linear, facts: Facts, run: Run) -> Propagate:
    def plain(relevance: Tensor) -> Any:
        inputs, bias = apply(rule, step, relevance)
        return inputs, lambda: bias

    return plain


def prepare_sum(rule: Rule, terms: list[Tensor], bias: Tensor | None, z: Tensor) -> Propagate | None:
    return None


def is_local(rule: Rule | None, first: bool) -> bool:
    """Whether the rule is known to use no statistic of a whole sample's activations."""
    if isinstance(rule, ShareStride):
        return is_local(rule.rule, first)
    if isinstance(rule, ZB):
        return first
    return rule is None or (type(rule) in BUILT_IN.values() and not getattr(rule, "relative", False))
