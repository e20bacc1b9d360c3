"""A softmax and its relatives. With aᵢ = Δpᵢ / Δlog pᵢ, the log-sum-exp changes by exactly Σ aᵢΔxᵢ / Σ aᵢ."""

import tensorflow as tf

from lrp._base.tensors import Tensor, divide
from lrp._engine.deeplift.change import SWITCHED, Change, Multipliers
from lrp._engine.deeplift.linear import multipliers
from lrp._engine.graph.primitives import LogSoftmax, LogSumExp, OfScores
from lrp._engine.linear.secants import Pair

_SWAMPED = -1e6  # below this, rounding hides a masked score


@multipliers.register
def _of_scores(op: OfScores, change: Change) -> Multipliers:
    value, m = change.node.inputs[0], change.m
    x = change[value]

    def total(a: Tensor) -> Tensor:
        return tf.reduce_sum(a, op.axes, keepdims=True)

    shifted = [each - tf.reduce_max(each, op.axes, keepdims=True) for each in x]
    log_p = Pair(*(each - tf.math.log(total(tf.exp(each))) for each in shifted))
    p, log_delta = Pair(*map(tf.exp, log_p)), log_p.delta
    a = tf.where(abs(log_delta) < 1e-2, (p.at() + 2 * tf.exp(log_p.at())) / 3, divide(p.delta, log_delta))
    weights = divide(a, total(a))
    if isinstance(op, LogSumExp):
        return {value: weights * tf.reshape(m, tf.shape(total(a)))}
    if isinstance(op, LogSoftmax):
        return {value: m - weights * total(m)}

    # Huge changes that cancel would leave nothing but their rounding, so masked cells share what the others leave.
    switched = abs(x.delta) > SWITCHED
    found = tf.where(switched | (x.now < _SWAMPED), tf.zeros_like(m), a * (m - total(weights * m)))
    sizes = tf.where(switched, abs(p.delta) + 1e-6, 0)
    rest = total(m * change[change.node.output].delta - found * x.delta) * divide(sizes, total(sizes))
    return {value: found + divide(rest, x.delta)}
