"""These functions check a rule's parameters, and store them as plain Python values that hash and go to JSON.

A rule is frozen, so they store through `object.__setattr__`.
"""

import math
from numbers import Real

import numpy as np

from lrp._base.errors import Error
from lrp.rules._views import Bound


def number(rule: object, name: str, least: float = 0) -> None:
    """Check that the parameter `name` is a finite number of at least `least`, and store it as a float."""
    value = getattr(rule, name)
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value) or float(value) < least:
        raise Error(f"{type(rule).__name__} got {name}={value!r}. Give a finite number of at least {least}.")
    object.__setattr__(rule, name, float(value))


def flags(rule: object, *names: str) -> None:
    """Check that each of these parameters is True or False, and store it as a Python bool."""
    for name in names:
        value = getattr(rule, name)
        if not isinstance(value, bool | np.bool_):
            raise Error(f"{type(rule).__name__} got {name}={value!r}. Give True or False.")
        object.__setattr__(rule, name, bool(value))


def bounds(rule: object, given_low: Bound, given_high: Bound) -> None:
    """Check that the bounds are both absent or enclose a box, and store them as floats or nested tuples of floats."""
    if given_low is None and given_high is None:
        return
    try:
        low = np.asarray(given_low, float)
        high = np.asarray(given_high, float)
        are_finite = np.isfinite(low).all() and np.isfinite(high).all()
        are_valid = are_finite and (low <= high).all() and (low < high).any()
    except (TypeError, ValueError):
        are_valid = False
    if not are_valid:
        raise Error(
            f"{type(rule).__name__} got low={given_low!r} and high={given_high!r}. Give both bounds or neither, as "
            "finite numbers or arrays of matching shapes, with low below high."
        )
    object.__setattr__(rule, "low", _lists_to_tuples(low.tolist()))
    object.__setattr__(rule, "high", _lists_to_tuples(high.tolist()))


def _lists_to_tuples(value: object) -> object:
    return tuple(map(_lists_to_tuples, value)) if isinstance(value, list) else value
