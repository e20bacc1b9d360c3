"""Quotients and norms: Δ(a/b) = (Δa − ȳ·Δb) / b̄, with bars for means. It stays bounded as one divisor nears 0."""

import tensorflow as tf

from lrp._base.tensors import Tensor, divide, unbroadcast
from lrp._engine.deeplift.change import Change, Multipliers
from lrp._engine.deeplift.elementwise import by_secants, secants
from lrp._engine.deeplift.linear import multipliers
from lrp._engine.graph.operations import Division
from lrp._engine.graph.primitives import Norm


@multipliers.register
def _quotient(op: Division, change: Change) -> Multipliers:
    a, b = change.node.inputs
    if change.operands != [a, b] or not a.dtype.is_floating:
        return by_secants(op, change)
    divisor, rates = change[b], secants(change)
    to_a = divide(tf.ones_like(change.m), divisor.at())
    same_sign = tf.sign(divisor.now) * tf.sign(divisor.then) > 0  # or else their mean may be 0
    pairs = (a, to_a), (b, -change[change.node.output].at() * to_a)
    return {x: unbroadcast(change.m * tf.where(same_sign, rate, rates[x]), change.now[x]) for x, rate in pairs}


@multipliers.register
def _normalised(op: Norm, change: Change) -> Multipliers:
    """The same, in terms of the scale 1 / b."""

    def centred(a: Tensor) -> Tensor:
        return a - tf.reduce_mean(a, op.centred_axes, keepdims=True) if op.centred_axes else a

    x, scale = change.node.inputs[:2]
    (s, s0), (c, c0) = change[scale], map(centred, change[x])
    share, share0 = divide(s, s + s0), divide(s0, s + s0)
    found = {x: centred(change.m * 2 * s * share0), scale: change.m * (share * c + share0 * c0)}
    return {value: unbroadcast(m, change.now[value]) for value, m in found.items() if value.live}
