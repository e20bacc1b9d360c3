"""What a rule is, and how a step calls it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import tensorflow as tf

from lrp._base import kinds
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor
from lrp.rules._views import Facts, Linear, Terms

# The relevance of the inputs and of the bias.
Shared = tuple[Tensor, Tensor]
# From the output's relevance to the inputs', and to a function that gives the bias's. Whatever does not depend on the
# relevance has been worked out before, so that several classes share it.
Form = Callable[[Tensor], tuple[Nest, Callable[[], Tensor | None]]]

BUILT_IN: dict[str, type[Rule]] = {}


@dataclass(frozen=True)
class Rule:
    """The base of all rules. To write one, make a frozen dataclass with a `propagate` method."""

    _kinds: ClassVar[frozenset[kinds.Kind]] = frozenset(
        {kinds.CONV, kinds.DENSE, kinds.AVG_POOL, kinds.MAX_POOL, kinds.SUM, kinds.NORM, kinds.RECURRENT}
    )

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("lrp.rules."):
            BUILT_IN[cls.__name__] = cls

    def propagate(self, step: Any, relevance: Tensor) -> Any:
        """Share `relevance`, shaped like `step.z`, among the inputs of `step`, which is a `Linear`.

        Returns the inputs' relevance, shaped like `step.x`. A rule that gives the bias a share returns a pair of that
        and the bias's relevance, which the ledger adds up.
        """
        raise Error(f"{type(self).__name__} has no formula. Give it a method propagate(self, step, relevance).")

    # A built-in rule may say more. None of it is believed of a user's subclass, which may have another formula.

    def _cheaper(self, step: Linear, facts: Facts) -> Form | None:
        """A form that gives what `propagate` gives, and is tested against it."""
        return None

    def _cheaper_sum(self, terms: Terms, facts: Facts) -> Form | None:
        return None

    def _is_proportional(self) -> bool:
        """Whether an input that is 0 gets nothing."""
        return False

    def _is_local(self, first: bool) -> bool:
        """Whether it uses no statistic of a whole sample's activations."""
        return True


def kinds_of(rule: Rule) -> frozenset[kinds.Kind]:
    return rule._kinds


def layers_of(rule: object) -> Iterator[Rule]:
    """The rule, then each rule that it is wrapped around."""
    while isinstance(rule, Rule):
        yield rule
        rule = getattr(rule, "rule", None)


def is_built_in(rule: Rule) -> bool:
    return BUILT_IN.get(type(rule).__name__) is type(rule)


def runs_no_users_code(rule: Rule) -> bool:
    return is_built_in(rule) and all(runs_no_users_code(x) for x in vars(rule).values() if isinstance(x, Rule))


def is_proportional(rule: Rule | None) -> bool:
    return rule is not None and is_built_in(rule) and rule._is_proportional()


def is_local(rule: Rule | None, first: bool) -> bool:
    return rule is None or (is_built_in(rule) and rule._is_local(first))


def apply(rule: Rule, step: Linear, relevance: Tensor) -> Shared:
    """The formula of a linear rule, which may be the user's."""
    result = rule.propagate(step, relevance)
    inputs, bias = result if isinstance(result, tuple) else (result, None)
    if not tf.is_tensor(inputs) or not inputs.shape.is_compatible_with(step.x.shape):
        raise Error(
            f"{type(rule).__name__}.propagate returned {getattr(inputs, 'shape', inputs)} for an input of shape "
            f"{step.x.shape}. Return a tensor shaped like step.x."
        )
    return inputs, bias


def plain_form(rule: Rule, step: Linear) -> Form:
    def form(relevance: Tensor) -> tuple[Tensor, Callable[[], Tensor | None]]:
        inputs, bias = apply(rule, step, relevance)
        return inputs, lambda: bias

    return form


def cheapest(rule: Rule, step: Linear, facts: Facts) -> Form:
    return (rule._cheaper(step, facts) if is_built_in(rule) else None) or plain_form(rule, step)


def cheaper_sum(rule: Rule, terms: Terms, facts: Facts) -> Form | None:
    return rule._cheaper_sum(terms, facts) if is_built_in(rule) else None
