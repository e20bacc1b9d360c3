"""Find the multipliers of quotients and norms.

For y = a / b, Δy = (Δa − ȳ·Δb) / b̄, where a bar is the mean of the two runs. This stays bounded as the divisor of one
run nears 0.
"""

import tensorflow as tf

from lrp._base.tensors import Tensor, divide, unbroadcast
from lrp._engine.deeplift.change import Change, Multipliers
from lrp._engine.deeplift.dispatch import multipliers
from lrp._engine.deeplift.elementwise import by_secants, secant_slopes
from lrp._engine.graph.operations import Division
from lrp._engine.graph.primitives import Norm


@multipliers.register
def _quotient(op: Division, change: Change) -> Multipliers:
    numerator, divisor = change.node.inputs
    if change.operands != [numerator, divisor] or not numerator.dtype.is_floating:
        return by_secants(op, change)
    b = change[divisor]
    inverse_of_mean = divide(tf.ones_like(change.multiplier), b.at())
    slopes = {numerator: inverse_of_mean, divisor: -change.output.at() * inverse_of_mean}

    # The mean of two divisors of opposite signs may be 0, so there the secants are used.
    has_same_sign = tf.sign(b.now) * tf.sign(b.then) > 0
    secants = secant_slopes(change)
    result = {}
    for operand in (numerator, divisor):
        slope = tf.where(has_same_sign, slopes[operand], secants[operand])
        result[operand] = unbroadcast(change.multiplier * slope, change.now[operand])
    return result


@multipliers.register
def _norm(op: Norm, change: Change) -> Multipliers:
    """Apply the formula of a quotient to a norm, which has a scale s = 1 / b in place of the divisor."""

    def centred(tensor: Tensor) -> Tensor:
        if not op.centred_axes:
            return tensor
        return tensor - tf.reduce_mean(tensor, op.centred_axes, keepdims=True)

    x, scale, _ = change.node.inputs
    s = change[scale]
    weight_now = divide(s.now, s.now + s.then)
    weight_then = divide(s.then, s.now + s.then)
    mean_of_x = weight_now * centred(change[x].now) + weight_then * centred(change[x].then)

    # 1 / b̄ is the harmonic mean of the two scales. Centring is its own transpose.
    to_x = centred(change.multiplier * 2 * s.now * weight_then)
    to_scale = change.multiplier * mean_of_x
    result = {x: to_x, scale: to_scale}
    return {value: unbroadcast(multiplier, change.now[value]) for value, multiplier in result.items() if value.live}
