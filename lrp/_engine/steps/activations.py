"""Activations. They hand relevance on unchanged, unless they are not 0 at 0 and get a rule for that."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from lrp._base.kinds import Kind
from lrp._base.tensors import Tensor, unbroadcast
from lrp._engine.graph.graph import Node, Primitive
from lrp._engine.graph.operations import Curve
from lrp._engine.graph.primitives import LogSoftmax, LogSumExp, Softmax
from lrp._engine.graph.run import Run
from lrp._engine.steps.search import Search, step_for
from lrp._engine.steps.step import Backward, PassThrough, Shares, Step
from lrp.rules import Rule
from lrp.rules._views import Activation, Facts

_EXP = Curve("Exp", lambda x: [tf.exp(x)])


def activation(function: Callable[[Tensor], Tensor], z: Tensor) -> Activation:
    """An element-wise function at z, as a rule sees it."""
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(z)
        y = function(z)
    at_zero = function(tf.zeros_like(z))
    slope = tape.gradient(y, z, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    # Where a constant broadcasts z, its copies share the slope.
    tangent = tf.math.multiply_no_nan(slope, z) * tf.cast(tf.size(z) / tf.maximum(tf.size(y), 1), z.dtype)
    tangent = tf.cast(tangent, y.dtype)
    # Near 0 the difference is mostly rounding, and the tangent, which agrees with it to that rounding, is exact.
    rounding = 4 * float(max(np.finfo(a.dtype.as_numpy_dtype).eps for a in (y, z))) * abs(at_zero)
    by_tangent = ~tf.math.is_finite(at_zero) | (abs(y - at_zero - tangent) <= rounding)
    return Activation(y, tf.where(by_tangent, tangent, y - at_zero))


def off_zero(y: Tensor) -> Tensor:
    """A saturated unit's relevance would be 0, which loses the slope R / y that its input needs."""
    return tf.where(y == 0, tf.constant(1e-20, y.dtype), y)


class NonlinearActivation(PassThrough):
    def view(self, run: Run) -> Activation:
        (x,) = self.inputs
        return activation(lambda z: run.supposing({x: z}, self.node.output), run[x])

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        step, x = self.view(run), run[self.inputs[0]]
        step = replace(step, y=off_zero(step.y)) if facts.zero_gets_nothing else step

        def backward(relevance: Tensor) -> Shares:
            share = rule.propagate(step, relevance)
            return Shares([unbroadcast(share, x)], lambda: relevance - share)

        return backward


class Logarithm(NonlinearActivation):
    """The second half of a log-softmax, whose input p may have underflowed: p · log′ p is 1."""

    @property
    def label(self) -> str:
        return "log"

    def view(self, run: Run) -> Activation:
        return Activation(y := run[self.node.output], tf.ones_like(y))


@step_for(LogSoftmax)
def _logarithm(op: LogSoftmax, node: Node, search: Search) -> Step:
    p = node.beside(FirstHalf(op.axes, _EXP), (node.inputs[0], node.output), node.output)
    return Logarithm(node, Kind.ACTIVATION, search.half_way(p), is_shifted=True)


class FirstHalf(Softmax):
    @property
    def name(self) -> str:
        return "LogSoftmax"  # as rule files know it


class Reciprocal(Primitive):
    """The first half of a quotient."""

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        return [1 / tensors[0]]


class Divisor(NonlinearActivation):
    def view(self, run: Run) -> Activation:
        return Activation(one := tf.ones_like(run[self.inputs[0]]), -one)  # z · f′(z) = −f(z)


@step_for(Reciprocal)
def _divisor(op: Reciprocal, node: Node, search: Search) -> Step:
    return Divisor(node, Kind.ACTIVATION, node.inputs, is_shifted=True)


@dataclass(frozen=True, eq=False)
class SoftMaximum(Step):
    """A log-sum-exp: the sum of the cells, each weighted by its softmax p, plus an entropy that a rule sees as f(0)."""

    axes: tuple[int, ...]

    def prepare_without_rule(self, run: Run) -> Backward:
        x, y = self._operands(run)
        return lambda relevance: Shares([tf.exp(x - y) * tf.reshape(relevance, tf.shape(y))])

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        x, y = self._operands(run)
        step = Activation(y, tf.math.multiply_no_nan(x, p := tf.exp(x - y)))

        def backward(relevance: Tensor) -> Shares:
            share = rule.propagate(step, relevance := tf.reshape(relevance, tf.shape(y)))
            return Shares([share], lambda: p * relevance - share)

        return backward

    def _operands(self, run: Run) -> tuple[Tensor, Tensor]:
        return (x := run[self.inputs[0]]), tf.reduce_logsumexp(x, self.axes, keepdims=True)


@step_for(LogSumExp)
def _soft_maximum(op: LogSumExp, node: Node, search: Search) -> Step:
    return SoftMaximum(node, Kind.ACTIVATION, node.inputs[:1], op.axes, is_shifted=True)
