"""Test whether a sample's background is evidence, by running the model on that background alone."""

import tensorflow as tf

from lrp._base.tensors import Tensor, divide, with_mean_slope_at_zero
from lrp._engine.graph.run import Run
from lrp._engine.plan.program import Program
from lrp._engine.walk.start import less_their_mean, score_of
from lrp.rules import FromBackground, FromLevel
from lrp.rules._base import layers_of
from lrp.targets._outputs import Outputs, classes_last


def background_level(program: Program, run: Run, outputs: Outputs) -> Tensor | None:
    """Return the λ of `FromBackground` and `FromLevel` for each sample, or None if no rule asks for it."""
    picture_steps = []
    signal_steps = []
    for step in program.reached:
        for rule in layers_of(program.rows[step].rule):
            if isinstance(rule, FromBackground) and rule.test:
                picture_steps.append(step)
            if isinstance(rule, FromLevel):
                signal_steps.append(step)
    steps = picture_steps + signal_steps
    backgrounds = {step.inputs[0]: step.background(run, keep_zero=step in signal_steps) for step in steps}
    if not backgrounds:
        return None

    def share_of_background() -> Tensor:
        known = {value: run[value] for value in program.graph.inputs}
        known |= {value: tf.cast(background.flat, value.dtype) for value, background in backgrounds.items()}
        logits = Run(program.graph, known)[program.graph.output]
        return _share_of_winning_score(outputs, classes_last(logits, program.class_axis))

    if picture_steps:
        return share_of_background()
    # Most signals swing around zero, and then λ makes no difference.
    matters = tf.reduce_any([tf.reduce_any(background.reference != 0) for background in backgrounds.values()])
    return tf.cond(matters, share_of_background, lambda: tf.zeros(tf.shape(outputs.logits)[:1], outputs.logits.dtype))


def _share_of_winning_score(outputs: Outputs, other_logits: Tensor) -> Tensor:
    """Return the share of each sample's winning score that the other logits give too, from 0 to 1."""
    if outputs.head in ("binary", "regression"):
        weights = tf.sign(outputs.logits)
    else:
        weights = outputs.one_hot(tf.argmax(outputs.logits, -1))
    if outputs.head == "multiclass":
        weights = less_their_mean(weights, outputs.logits, class_axis=-1)
    share = divide(score_of(other_logits, weights), score_of(outputs.logits, weights))
    # A background that no unit answers to gives exactly 0 while the biases are 0.
    clipped = with_mean_slope_at_zero(lambda share: tf.clip_by_value(share, 0, 1), share)
    return tf.where(tf.math.is_nan(share), tf.ones_like(share), clipped)
