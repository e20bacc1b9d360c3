"""Find the multipliers of a softmax, a log-softmax and a log-sum-exp.

Let p be the softmax of x, and aᵢ = Δpᵢ / Δlog pᵢ the logarithmic mean of pᵢ in the two runs. The log-sum-exp then
changes by exactly Σ aᵢΔxᵢ / Σ aᵢ. The other two follow, since log p is x less the log-sum-exp.
"""

import tensorflow as tf

from lrp._base.tensors import Tensor, divide
from lrp._engine.deeplift.change import MASK_SIZED_CHANGE, Change, Multipliers
from lrp._engine.deeplift.dispatch import multipliers
from lrp._engine.graph.primitives import LogSoftmax, LogSumExp, OfScores
from lrp._engine.linear.secants import Pair

_LOST_IN_MASK = -1e6  # below this, rounding hides the score under its mask


@multipliers.register
def _function_of_scores(op: OfScores, change: Change) -> Multipliers:
    scores = change.node.inputs[0]
    x = change[scores]
    multiplier = change.multiplier

    def total(tensor: Tensor) -> Tensor:
        return tf.reduce_sum(tensor, op.axes, keepdims=True)

    log_p = Pair(_log_softmax(x.now, op.axes), _log_softmax(x.then, op.axes))
    p = Pair(tf.exp(log_p.now), tf.exp(log_p.then))
    mean_p = _logarithmic_mean(p, log_p)
    weights = divide(mean_p, total(mean_p))
    if isinstance(op, LogSumExp):
        return {scores: weights * tf.reshape(multiplier, tf.shape(total(mean_p)))}
    if isinstance(op, LogSoftmax):
        return {scores: multiplier - weights * total(multiplier)}

    # A cell that is masked in only one run changes hugely. Such changes cancel, and would leave nothing but their
    # rounding. So those cells skip the formula, and share what the others leave, by how much their p has changed.
    by_formula = mean_p * (multiplier - total(weights * multiplier))
    mask_changed = abs(x.delta) > MASK_SIZED_CHANGE
    to_unmasked = tf.where(mask_changed | (x.now < _LOST_IN_MASK), tf.zeros_like(multiplier), by_formula)
    remainder = total(multiplier * change.output.delta - to_unmasked * x.delta)
    claims = tf.where(mask_changed, abs(p.delta) + 1e-6, 0)
    relevance_of_masked = remainder * divide(claims, total(claims))
    return {scores: to_unmasked + divide(relevance_of_masked, x.delta)}


def _log_softmax(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    shifted = x - tf.reduce_max(x, axes, keepdims=True)
    return shifted - tf.math.log(tf.reduce_sum(tf.exp(shifted), axes, keepdims=True))


def _logarithmic_mean(p: Pair, log_p: Pair) -> Tensor:
    """Return Δp / Δlog p. Where both are nearly 0, a blend of the arithmetic and the geometric mean is more exact."""
    log_delta = log_p.delta
    blend = (p.at() + 2 * tf.exp(log_p.at())) / 3
    return tf.where(abs(log_delta) < 1e-2, blend, divide(p.delta, log_delta))
