"""Define the steps for activations. They hand relevance on unchanged, unless they are not 0 at 0 and get a rule."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from lrp._base.kinds import Kind
from lrp._base.tensors import Tensor, unbroadcast
from lrp._engine.graph.constants import is_weight
from lrp._engine.graph.graph import Node, Primitive
from lrp._engine.graph.operations import Curve
from lrp._engine.graph.primitives import LogSoftmax, LogSumExp, Softmax
from lrp._engine.graph.run import Run
from lrp._engine.steps.search import Search, step_for
from lrp._engine.steps.step import Backward, PassThrough, Shares, Step
from lrp.rules import Rule
from lrp.rules._views import Activation, Facts

_EXP = Curve("Exp", lambda x: [tf.exp(x)])


def view_activation(function: Callable[[Tensor], Tensor], z: Tensor, has_weights: bool = False) -> Activation:
    """Return an element-wise function f at z as a rule sees it: its value f(z), and its rise f(z) − f(0)."""
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(z)
        y = function(z)
    at_zero = function(tf.zeros_like(z))
    has_pole = ~tf.math.is_finite(at_zero)
    if has_weights:  # an infinite f(0) is never used, but would still turn their gradient into NaN
        avoids_zero = unbroadcast(tf.cast(has_pole, z.dtype), z) > 0
        at_zero = function(tf.where(avoids_zero, z, 0))
    rise = y - at_zero

    slope = tape.gradient(y, z, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    # Where a constant broadcasts z, its copies share the slope.
    share_of_copy = tf.cast(tf.size(z) / tf.maximum(tf.size(y), 1), z.dtype)
    rise_of_tangent = tf.cast(tf.math.multiply_no_nan(slope, z) * share_of_copy, y.dtype)

    # Near 0 the difference is mostly rounding, and the tangent, which agrees with it to that rounding, is exact.
    precision = float(max(np.finfo(tensor.dtype.as_numpy_dtype).eps for tensor in (y, z)))
    rounding = 4 * precision * abs(at_zero)
    use_tangent = has_pole | (abs(rise - rise_of_tangent) <= rounding)
    return Activation(y=y, rise=tf.where(use_tangent, rise_of_tangent, rise))


def off_zero(y: Tensor) -> Tensor:
    """Return y with a tiny number in place of each 0.

    A saturated unit's relevance R would otherwise be 0, which loses the slope R / y that its input needs.
    """
    return tf.where(y == 0, tf.constant(1e-20, y.dtype), y)


class NonlinearActivation(PassThrough):
    """A NonlinearActivation is an element-wise function of one tensor, which may be spelled in several nodes."""

    def view(self, run: Run) -> Activation:
        """Return the step as a rule sees it."""
        (x,) = self.inputs
        constants = [operand for node in (*self.absorbed, self.node) for operand in node.inputs if not operand.live]
        has_weights = any(is_weight(run.graph, constant) for constant in constants)
        return view_activation(lambda z: run.supposing({x: z}, self.node.output), run[x], has_weights)

    def prepare_without_rule(self, run: Run) -> Backward:
        pass_through = super().prepare_without_rule(run)
        if not (self.is_shifted and _reads_sum(self)):
            return pass_through
        # A sum of exactly 0, as in exp(a − a), has nothing to share relevance by. Its activation is a constant.
        is_constant = run[self.inputs[0]] == 0

        def backward(relevance: Tensor) -> Shares:
            (share,) = pass_through(relevance).inputs
            handed_on = tf.where(is_constant, tf.zeros_like(share), share)
            return Shares([handed_on], bias=lambda: share - handed_on)

        return backward

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        view = self.view(run)
        if facts.zero_gets_nothing:
            view = replace(view, y=off_zero(view.y))
        x = run[self.inputs[0]]

        def backward(relevance: Tensor) -> Shares:
            share = rule.propagate(view, relevance)
            return Shares([unbroadcast(share, x)], bias=lambda: relevance - share)

        return backward


def _reads_sum(step: Step) -> bool:
    """Return whether this step's only input is a sum or a mean, which may have been scaled or moved since."""
    if len(step.sources) != 1 or step.sources[0] is None:
        return False
    source = step.sources[0]
    if source.kind in (Kind.SCALE, Kind.MOVE):
        return _reads_sum(source)
    return source.kind in (Kind.SUM, Kind.AVG_POOL)


class SoftmaxBeforeLogarithm(Softmax):
    """A SoftmaxBeforeLogarithm is the first half of a log-softmax."""

    @property
    def name(self) -> str:
        return "LogSoftmax"  # rule files know the step by this name


class Logarithm(NonlinearActivation):
    """A Logarithm is the second half of a log-softmax."""

    @property
    def label(self) -> str:
        return "log"

    def view(self, run: Run) -> Activation:
        # The input p may have underflowed, but the rise of the tangent does not need it: p · log′ p is 1.
        y = run[self.node.output]
        return Activation(y=y, rise=tf.ones_like(y))


@step_for(LogSoftmax)
def _logarithm(op: LogSoftmax, node: Node, search: Search) -> Step:
    scores = node.inputs[0]
    softmax = node.beside(SoftmaxBeforeLogarithm(op.axes, _EXP), (scores, node.output), like=node.output)
    probabilities = search.add_first_half(softmax)
    return Logarithm(node, Kind.ACTIVATION, [probabilities], is_shifted=True)


class Reciprocal(Primitive):
    """A Reciprocal is the first half of a quotient: a / b is explained as a · (1 / b)."""

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        (divisor,) = tensors
        return [1 / divisor]


class Divisor(NonlinearActivation):
    """A Divisor is the step through the reciprocal in a quotient."""

    def view(self, run: Run) -> Activation:
        # A rule needs only the ratio of the two, and for f(z) = 1 / z the tangent's rise z · f′(z) is −f(z).
        ones = tf.ones_like(run[self.inputs[0]])
        return Activation(y=ones, rise=-ones)


@step_for(Reciprocal)
def _divisor(op: Reciprocal, node: Node, search: Search) -> Step:
    return Divisor(node, Kind.ACTIVATION, node.inputs, is_shifted=True)


@dataclass(frozen=True, eq=False)
class LogSumExpStep(Step):
    """A LogSumExpStep shares relevance among the cells along `axes` by their softmax p.

    A log-sum-exp is the sum of the cells, each weighted by its p, plus an entropy, which a rule sees as f(0).
    """

    axes: tuple[int, ...]

    def prepare_without_rule(self, run: Run) -> Backward:
        x = run[self.inputs[0]]
        y = tf.reduce_logsumexp(x, self.axes, keepdims=True)
        return lambda relevance: Shares([tf.exp(x - y) * tf.reshape(relevance, tf.shape(y))])

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        x = run[self.inputs[0]]
        y = tf.reduce_logsumexp(x, self.axes, keepdims=True)
        p = tf.exp(x - y)
        view = Activation(y=y, rise=tf.where(p == 0, tf.zeros_like(x), x) * p)  # a masked cell may be −∞

        def backward(relevance: Tensor) -> Shares:
            relevance = tf.reshape(relevance, tf.shape(y))
            share = rule.propagate(view, relevance)
            return Shares([share], bias=lambda: p * relevance - share)

        return backward


@step_for(LogSumExp)
def _log_sum_exp(op: LogSumExp, node: Node, search: Search) -> Step:
    scores = node.inputs[0]
    return LogSumExpStep(node, Kind.ACTIVATION, [scores], axes=op.axes, is_shifted=True)
