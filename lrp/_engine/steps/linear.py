"""Steps that a rule sees as z = xW + b."""

from dataclasses import dataclass, replace
from functools import partial

import keras
import tensorflow as tf

from lrp._base.kinds import Kind
from lrp._base.roles import Role
from lrp._base.tensors import Tensor, along, as_dtype, relevance_dtype
from lrp._engine.graph import operations as ops
from lrp._engine.graph import primitives
from lrp._engine.graph.constants import reduced_axes
from lrp._engine.graph.graph import Node, live
from lrp._engine.graph.run import Run
from lrp._engine.linear.background import Background, background
from lrp._engine.linear.base import Function, LinearMap
from lrp._engine.linear.dense import Centring, Diagonal
from lrp._engine.linear.pooling import Pooling, Reduction
from lrp._engine.steps import upstream
from lrp._engine.steps.search import Search, step_for
from lrp._engine.steps.step import Backward, Shares, Step
from lrp.rules import DampSinks, Epsilon, Rule, WinnerTakesAll, Z
from lrp.rules._base import cheapest, is_proportional
from lrp.rules._views import Facts, Linear, Maximum, without_padding

_LOUDEST = Role(
    "preprocessing",
    "decibels are cut off below each sample's own loudest cell, as in a batch of one (Keras takes the whole batch's)",
)


class LinearStep(Step):
    def default(self) -> Rule:
        return Z()

    def view(self, run: Run) -> Linear:
        """The step as a rule sees it."""
        raise NotImplementedError

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        step = without_padding(self.view(run), self.real(run)) if self.hides_padding(rule) else self.view(run)
        form = cheapest(rule, step, facts)

        def backward(relevance: Tensor) -> Shares:
            inputs, bias = form(as_dtype(relevance, step.x.dtype))
            return Shares(self.split(run, inputs), bias)

        return backward

    def linear(self, run: Run, map: LinearMap, w: Tensor, b: Tensor = 0, x: Tensor = None, z: Tensor = None) -> Linear:
        dtype = relevance_dtype(self.node.output.dtype)  # a sum may be one of counts

        def cast(a: Tensor) -> Tensor:
            return as_dtype(a, dtype) if tf.is_tensor(a) else tf.constant(a, dtype)

        x, w, b = (cast(a) for a in (self.x(run) if x is None else x, w, b))
        bounds = partial(upstream.input_bounds, run, self.inputs[0], self.sources[0]) if self.first else None
        return Linear(x, w, b, lambda: cast(run[self.node.output] if z is None else z), map, run.samples, bounds)

    @property
    def is_padded(self) -> bool:
        return any(map(upstream.is_padded, self.sources))

    def hides_padding(self, rule: Rule) -> bool:
        # Where the bias takes its share, it makes no difference to count padding as an input.
        if not self.is_padded or (type(rule) in (Z, Epsilon) and vars(rule)["bias"]):
            return False
        return not (is_proportional(rule) and all(map(upstream.is_zero_padded, self.sources)))

    def x(self, run: Run) -> Tensor:
        return run[self.inputs[0]]

    def real(self, run: Run) -> Tensor:
        return upstream.real_cells(run, self.inputs[0], self.sources[0])

    def split(self, run: Run, relevance: Tensor) -> list[Tensor]:
        return [relevance]


@dataclass(frozen=True, eq=False)
class Weighted(LinearStep):
    """A convolution, or a product with a constant matrix."""

    op: primitives.LinearLayer

    @property
    def label(self) -> str:
        return self.op.label

    def default(self) -> Rule:
        return Epsilon()

    def rectified(self, run: Run) -> Tensor:
        """max(z, 0), from one kernel."""
        x, w, *bias = (run[value] for value in self.node.inputs)
        return self.op.map.affine(as_dtype(x, w.dtype), w, bias[0] if bias else None, rectify=True)

    def view(self, run: Run) -> Linear:
        step = self.linear(run, self.op.map, *(run[value] for value in self.node.inputs[1:]))
        return replace(
            step,
            _background=partial(self.background, run),
            _level=partial(self.level, run),
            _starts_apart=run.starts_apart,
            _patches=self.op.patches,
        )

    def background(self, run: Run, keep_zero: bool) -> Background:
        x, real = as_dtype(self.x(run), relevance_dtype(self.node.output.dtype)), self.real(run)
        if patches := self.op.patches:
            found = background(patches.as_picture(x), patches.as_picture(real), False, keep_zero)
            return Background(*(patches.as_patches(each, x) for each in found))
        channels_first = self.kind is Kind.CONV and self.op.map.channel_axes(x.shape.rank) == (1,)
        return background(x, real, channels_first, keep_zero)


@step_for(primitives.LinearLayer)
def _weighted(op: primitives.LinearLayer, node: Node, search: Search) -> Step:
    return Weighted(node, op.kind, node.inputs[:1], op)


@dataclass(frozen=True, eq=False)
class FixedWeights(LinearStep):
    """An interpolation or a running sum: a TensorFlow operation that has its weights built in."""

    signed: bool = False

    def accepts(self, rule: Rule) -> bool:
        return type(rule) in (Z, Epsilon) if self.signed else super().accepts(rule)

    def view(self, run: Run) -> Linear:
        return self.linear(run, Function(lambda x, w: self.carry(run, [x])[0] * w), 1)


@step_for(ops.FixedLinear)
def _fixed_weights(op: ops.FixedLinear, node: Node, search: Search) -> Step | None:
    cells = node.inputs[op.cells]
    alone = cells.live and not any(value.dtype.is_floating for value in live(node.inputs) if value is not cells)
    exact = node.output.dtype.is_floating or op.name == "Cumsum"
    return FixedWeights(node, Kind.AVG_POOL, [cells], op.signed) if alone and exact else None


@step_for(ops.Einsum)
def _rearranged(op: ops.Einsum, node: Node, search: Search) -> Step | None:
    alone = len(node.inputs) == 1 and node.output.dtype.is_floating
    return FixedWeights(node, Kind.AVG_POOL, node.inputs) if alone else None


@dataclass(frozen=True, eq=False)
class Pooled(LinearStep):
    """An average, a sum, a maximum or a minimum over windows. To a linear rule a maximum is an average."""

    map: Pooling
    smallest: bool = False

    def default(self) -> Rule:
        return WinnerTakesAll() if self.kind is Kind.MAX_POOL else Z()

    def view(self, run: Run) -> Linear:
        if self.kind is not Kind.MAX_POOL:
            return self.linear(run, self.map, 1)
        # Padding for a maximum is a stand-in for nothing, often −∞, and has no place in the average.
        x = tf.where(self.real(run), self.x(run), 0) if self.is_padded else self.x(run)
        return self.linear(run, self.map, 1, x=x, z=self.map.forward(x, 1))

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        if not isinstance(rule, WinnerTakesAll):
            return super().prepare(run, rule, facts)
        x = tf.cast(self.x(run), relevance_dtype(self.node.output.dtype))
        x = -x if self.smallest else x
        # Zeros can still be a window's maximum, but such a window has no relevance.
        if self.is_padded and not (facts.zero_gets_nothing and all(map(upstream.is_zero_padded, self.sources))):
            x = tf.where(self.real(run), x, x.dtype.min)
        step = Maximum(lambda relevance: self.map.to_winners(relevance, x))
        return lambda relevance: Shares(self.split(run, rule.propagate(step, relevance)))


@step_for(primitives.Pool)
def _pooled(op: primitives.Pool, node: Node, search: Search) -> Step:
    return Pooled(node, op.kind, node.inputs, op.map)


@step_for(ops.Reduce)
def _reduced(op: ops.Reduce, node: Node, search: Search) -> Step | None:
    if (axes := reduced_axes(search.graph, node)) is None or not (node.output.dtype.is_floating or op.name == "Sum"):
        return None
    kind = Kind.MAX_POOL if op.name in ("Max", "Min") else Kind.AVG_POOL
    role = _LOUDEST if op.name == "Max" and isinstance(node.call.layer, keras.layers.MelSpectrogram) else None
    map = Reduction(axes, op.keep_dims, mean=op.name != "Sum")
    return Pooled(node, kind, node.inputs[:1], map, op.name == "Min", role=role)


class Normalised(LinearStep):
    """A batch norm that could not be folded, or a normalisation whose divisor is held constant."""

    def accepts(self, rule: Rule) -> bool:
        of_tokens = isinstance(op := self.node.op, primitives.Norm) and op.of_tokens
        return of_tokens if isinstance(rule, DampSinks) else super().accepts(rule)

    def view(self, run: Run) -> Linear:
        op, (x, scale, shift) = self.node.op, (run[value] for value in self.node.inputs)
        if isinstance(op, primitives.BatchNorm):
            scale, shift = (along(vector, op.axis, x.shape.rank) for vector in (scale, shift))
        if isinstance(op, primitives.Norm) and op.centred_axes:
            centring = Centring(op.centred_axes)
            return self.linear(run, centring, centring.weights(x, scale), shift)
        return self.linear(run, Diagonal(), scale, shift)


@step_for(primitives.BatchNorm, primitives.Norm)
def _normalised(op: primitives.Fused, node: Node, search: Search) -> Step:
    return Normalised(node, Kind.NORM, node.inputs[:1])
