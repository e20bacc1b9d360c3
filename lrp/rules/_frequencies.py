"""Tell which rules give a map that `Explanation.in_frequency` can move to frequencies."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from lrp._base.errors import Error
from lrp._engine.linear.background import background
from lrp._results.fourier import WEIGH_BY_INPUT
from lrp.rules import ZB, Flat, FromBackground, FromLevel, WSquare
from lrp.rules._base import layers_of


def check_rules(rules: Mapping[str, object], signal: np.ndarray, is_only_input: bool) -> None:
    """Refuse a map whose first step does not weigh by the signal, which is samples x time x any channels.

    The map of a signal that stays far from zero does not show this by itself.
    """
    name, first = next(iter(rules.items()))
    if is_only_input and any(isinstance(each, ZB | Flat | WSquare) for each in layers_of(first)):
        raise Error(f"The step '{name}' has the rule {first!r}, whose relevance has no frequencies. {WEIGH_BY_INPUT}")
    for name, rule in rules.items():
        if isinstance(rule, FromBackground | FromLevel) and _has_background(signal, isinstance(rule, FromLevel)):
            raise Error(
                f"The step '{name}' measures the signal from its own level, so its relevance has no frequencies. "
                f"Explain it from zero, with rules=[{{{name!r}: lrp.rules.{rule.rule!r}}}, 'auto']."
            )


def _has_background(signal: np.ndarray, keep_zero: bool) -> bool:
    cells = tf.constant(signal.reshape(*signal.shape[:2], -1))
    return bool(np.any(background(cells, tf.ones(cells.shape, tf.bool), False, keep_zero).reference))
