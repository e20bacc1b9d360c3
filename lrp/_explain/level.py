"""Test whether a sample's background is evidence: run the model on it alone."""

import tensorflow as tf

from lrp._base.tensors import Tensor
from lrp._engine.graph.run import Run
from lrp._engine.plan.build import Program
from lrp._explain.start import Start
from lrp.rules import FromBackground, FromLevel
from lrp.rules._base import layers_of


def level(program: Program, run: Run, start: Start) -> Tensor | None:
    """For each sample, the λ of `FromBackground` and `FromLevel`. None if no rule asks for it."""
    rules = [(step, rule) for step in program.reached for rule in layers_of(program.rows[step].rule)]
    pictures = [step for step, rule in rules if isinstance(rule, FromBackground) and rule.test]
    signals = [step for step, rule in rules if isinstance(rule, FromLevel)]
    backgrounds = {step.inputs[0]: step.background(run, step in signals) for step in pictures + signals}
    if not backgrounds:
        return None

    def tested() -> Tensor:
        known = {value: run[value] for value in program.graph.inputs}
        known |= {value: tf.cast(each.flat, value.dtype) for value, each in backgrounds.items()}
        return start.share_in(Run(program.graph, known)[program.graph.output])

    if pictures:
        return tested()
    # Most signals swing around zero, and then λ makes no difference.
    matters = tf.reduce_any([tf.reduce_any(each.reference != 0) for each in backgrounds.values()])
    return tf.cond(matters, tested, lambda: tf.zeros(tf.shape(start.logits)[:1], start.logits.dtype))
