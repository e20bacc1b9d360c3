"""Warnings about maps that are computed as was asked, but are blank, or come from rules that do not suit the data."""

import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor
from lrp._engine.plan.assumptions import some_of
from lrp._engine.plan.build import Program
from lrp._engine.plan.selectors import explicit_bounds
from lrp._engine.steps.step import Step
from lrp._explain.checks import inputs_behind
from lrp.rules import Epsilon

_EPSILON = Epsilon().epsilon
_EMPTY = "The region is empty in some samples, so their scores are 0 and their maps are blank."
_BLANK = (
    "The score is exactly 0 in some samples, so there is nothing to share and their maps are blank. baseline=0 shows "
    "the shares that cancel."
)
_ONE_SIDED = (
    "Class 0 is the negative of the logit, but the rule of step '{}' shares by what raises the logit, so the map shows "
    "the evidence for class 1. Select Gamma() or Epsilon() for that step."
)


def about_targets(program: Program, binary: bool, targets: np.ndarray) -> dict[str, str]:
    """The text of each warning, by its topic."""
    if binary and program.one_sided_top and (targets == 0).any():
        return {"one-sided": _ONE_SIDED.format(program.one_sided_top[0])}
    return {}


def about_scores(start: str, compared: bool, scores: np.ndarray, maps: list[np.ndarray]) -> dict[str, str]:
    if start == "weights" or scores.all():
        return {}
    if start != "position":
        return {"zero": _EMPTY}
    has_relevance = np.any([each.reshape(scores.size, -1).any(1) for each in maps], 0)
    return {} if compared or has_relevance[scores.ravel() == 0].all() else {"zero": _BLANK}


def stabilised(program: Program) -> list[Step]:
    """The steps with the default ε, which is meant to be negligible."""
    rules = ((step, program.rows[step].rule) for step in reversed(list(program.reached)))
    return [s for s, rule in rules if isinstance(rule, Epsilon) and (rule.epsilon, rule.relative) == (_EPSILON, False)]


def rough_size(y: Tensor) -> Tensor:
    """The largest of a thousand or so cells of the first sample."""
    cells = tf.reshape(y[:1], [-1])
    return tf.cast(tf.reduce_max(abs(cells[:: tf.size(cells) // 2000 * 2 + 1])), tf.float32)


def about_scale(program: Program, steps: list[Step], sizes: np.ndarray) -> dict[str, str]:
    """`sizes` has the largest output of each of those steps."""
    small = {program.rows[step].name: n for step, n in zip(steps, sizes, strict=True) if 0 < n < 20 * _EPSILON}
    if not small:
        return {}
    return {
        "scale": f"The outputs of {some_of(list(small))} are as small as {next(iter(small.values())):.1g}, so "
        f"ε = {_EPSILON} absorbs much of the map. Select Z() or Epsilon(relative=True) there."
    }


def about_bounds(program: Program, arrays: list[np.ndarray]) -> dict[str, str]:
    given = dict(zip(program.graph.inputs, arrays, strict=True))
    for step, row in program.rows.items():
        rule = explicit_bounds(row.rule) if step.first else None
        if rule is None:
            continue
        low, high = np.asarray(rule.low), np.asarray(rule.high)
        slack = 1e-4 * (high - low)
        for x in (given[value] for value in inputs_behind(step)):
            if (x < low - slack).any() or (x > high + slack).any():
                return {
                    "bounds": f"The input runs from {x.min():.4g} to {x.max():.4g}, outside ZB's bounds of "
                    f"{low.min():.4g} to {high.max():.4g}, so the map may be wrong. Check the preprocessing, or "
                    "correct the bounds."
                }
    return {}
