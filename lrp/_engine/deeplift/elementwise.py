"""Element-wise nodes: the slope of the secant, and for several operands each one's mean effect in two orders."""

from contextlib import suppress

import tensorflow as tf

from lrp._base.tensors import Tensor, as_dtype, divide, relevance_dtype, unbroadcast
from lrp._engine.deeplift.change import Change, Multipliers
from lrp._engine.deeplift.linear import half_way, multipliers
from lrp._engine.graph import operations as ops
from lrp._engine.graph.graph import Primitive, Value
from lrp._engine.graph.primitives import Derived
from lrp._engine.linear.secants import Pair, secant


@multipliers.register
def _linear(op: ops.Identity | ops.Addition | ops.Scaling, change: Change) -> Multipliers:
    if not all(x.dtype.is_floating for x in (*change.operands, change.node.output)):
        return by_secants(op, change)
    return {change.node.inputs[0]: change.m} if isinstance(op, ops.Identity) else half_way(op, change)


@multipliers.register
def _derived(op: Derived, change: Change) -> Multipliers:
    """The scale that a pass derives for a norm is element-wise, unless it comes straight from the norm's input."""
    node, readers = change.node, change.now.graph.readers(change.node.inputs[0])
    is_own = any(reader.inputs[:2] == (node.inputs[0], node.output) for reader in readers)
    return (multipliers.dispatch(object) if is_own else by_secants)(op, change)


@multipliers.register(ops.Elementwise | ops.Selection | ops.Fill)
def by_secants(op: Primitive, change: Change) -> Multipliers:
    return {x: unbroadcast(change.m * rate, change.now[x]) for x, rate in secants(change).items()}


def secants(change: Change) -> dict[Value, Tensor]:
    """For each operand, in the output's shape."""
    y, operands = change[change.node.output], change.operands
    dtype = relevance_dtype(y.now.dtype)
    deltas = {x: tf.broadcast_to(as_dtype(change[x].delta, dtype), tf.shape(y.now)) for x in operands}
    if y.now.dtype.is_floating:
        effects, slopes, size = _effects(change), _slopes(change), tf.maximum(abs(y.now), abs(y.then))
        return {x: secant(effects[x], deltas[x], slopes.get(x, tf.zeros_like(y.now)), size) for x in operands}
    share = divide(y.delta, tf.add_n([abs(tf.sign(delta)) for delta in deltas.values()]))  # for each that changed
    return {x: divide(share, deltas[x]) for x in operands}


def _effects(change: Change) -> dict[Value, Tensor]:
    """Change the operands one by one, from the first and from the last. For two, that gives their Shapley values."""
    operands, y = change.operands, change[change.node.output]
    if len(operands) == 1:
        return {operands[0]: y.delta}
    effects: dict[Value, Tensor] = dict.fromkeys(operands, 0)
    limit = 1e3 * tf.maximum(abs(y.now), abs(y.then))
    for order, instead in ((operands, y.now), (operands[::-1], y.then)):
        between = (change.compute({x: change.then[x] for x in order[count:]})[0] for count in range(1, len(order)))
        # A wild mixture, such as the branch that a `where` guards against, leaves the change to the first operand.
        ends = [y.then, *(tf.where(abs(each) <= limit, each, instead) for each in between), y.now]
        for x, before, after in zip(order, ends, ends[1:], strict=False):
            effects[x] += Pair(after, before).delta / 2
    return effects


def _slopes(change: Change) -> dict[Value, Tensor]:
    """Half-way, for the float operands, in the output's shape."""
    y, floats = change.now[change.node.output], [x for x in change.operands if x.dtype.is_floating]
    ends = (change.now, change.then) if floats != change.operands else (change.now,)
    slopes: dict[Value, Tensor] = {}
    for end in ends if floats else ():
        given = {x: tf.broadcast_to(change[x].at(), tf.shape(y)) for x in floats}
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(list(given.values()))
            (middle,) = change.compute({x: end[x] for x in change.operands} | given)
        with suppress(LookupError):  # TensorFlow has no gradient for it
            found = tape.gradient(middle, list(given.values()), unconnected_gradients="zero")
            for x, slope in zip(given, found, strict=True):
                slopes[x] = slopes.get(x, 0) + as_dtype(slope, y.dtype) / len(ends)
    return slopes
