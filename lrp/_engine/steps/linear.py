"""Define the steps that a rule sees as z = xW + b: weighted layers, fixed linear operations, pools and norms."""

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
from lrp._engine.steps import padding
from lrp._engine.steps.bounds import input_bounds
from lrp._engine.steps.search import Search, step_for
from lrp._engine.steps.step import Backward, Shares, Step
from lrp.rules import DampSinks, Epsilon, Rule, WinnerTakesAll, Z
from lrp.rules._base import cheapest, is_proportional
from lrp.rules._views import Facts, Linear, Maximum, without_padding

_LOUDEST_CELL = Role(
    "preprocessing",
    "decibels are cut off below each sample's own loudest cell, as in a batch of one (Keras takes the whole batch's)",
)


class LinearStep(Step):
    """A LinearStep shows itself to a rule as z = xW + b. A subclass defines `view`, with the help of `linear_view`."""

    def default(self) -> Rule:
        return Z()

    def view(self, run: Run) -> Linear:
        """Return the step as a rule sees it."""
        raise NotImplementedError

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        return self._prepare_view(run, self.view(run), rule, facts)

    def prepare_as_if_positive(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        """Return the way back in which a negative output is raised to |z| by a larger bias.

        The z-rule shares as it did. Any other rule now shows what speaks for the output, where it would have shown what
        is missing, or turned the signs round.
        """
        view = self.view(run)
        z = view.z
        raised = replace(view, b=view.b + (abs(z) - z), _z=lambda: abs(z))
        share = self._prepare_view(run, raised, rule, facts)

        def backward(relevance: Tensor) -> Shares:
            raised_relevance = tf.where(z < 0, -relevance, relevance)
            shares = share(raised_relevance)

            def to_bias() -> Tensor:
                by_rule = shares.bias()
                return tf.reduce_sum(relevance - raised_relevance) + (0 if by_rule is None else tf.reduce_sum(by_rule))

            return Shares(shares.inputs, bias=to_bias)

        return backward

    def _prepare_view(self, run: Run, view: Linear, rule: Rule, facts: Facts) -> Backward:
        if self.hides_padding(rule):
            view = without_padding(view, self.real_cells(run))
        propagate = cheapest(rule, view, facts)

        def backward(relevance: Tensor) -> Shares:
            to_x, to_bias = propagate(as_dtype(relevance, view.x.dtype))
            return Shares(self.split_among_inputs(run, to_x), bias=to_bias)

        return backward

    def linear_view(
        self, run: Run, map: LinearMap, w: Tensor, b: Tensor = 0, *, x: Tensor | None = None, z: Tensor | None = None
    ) -> Linear:
        """Return the view with this map, these weights and this bias. x and z are the step's own unless given."""
        dtype = relevance_dtype(self.node.output.dtype)  # a sum may be one of counts, which are integers

        def as_floats(array: Tensor) -> Tensor:
            return as_dtype(array, dtype) if tf.is_tensor(array) else tf.constant(array, dtype)

        def output() -> Tensor:
            return as_floats(run[self.node.output] if z is None else z)

        if x is None:
            x = self.x(run)
        bounds = partial(input_bounds, run, self.inputs[0], self.sources[0]) if self.first else None
        return Linear(
            x=as_floats(x),
            w=as_floats(w),
            b=as_floats(b),
            _z=output,
            _map=map,
            _samples=run.samples,
            _input_bounds=bounds,
        )

    @property
    def is_padded(self) -> bool:
        """Return whether some cells of x are padding."""
        return any(padding.is_padded(source) for source in self.sources)

    @property
    def is_zero_padded(self) -> bool:
        """Return whether all the padding in x, if there is any, is sure to be 0."""
        return all(padding.is_zero_padded(source) for source in self.sources)

    def hides_padding(self, rule: Rule) -> bool:
        """Return whether this rule must see x without its padding, which would otherwise take a share."""
        if not self.is_padded:
            return False
        # Where the bias takes its share, it makes no difference to count padding as an input.
        if (type(rule) is Z or type(rule) is Epsilon) and rule.bias:
            return False
        return not (is_proportional(rule) and self.is_zero_padded)

    def x(self, run: Run) -> Tensor:
        """Return the x of z = xW + b."""
        return run[self.inputs[0]]

    def real_cells(self, run: Run) -> Tensor:
        """Return a mask of the cells of x that are data and not padding."""
        return padding.real_cells(run, self.inputs[0], self.sources[0])

    def split_among_inputs(self, run: Run, relevance: Tensor) -> list[Tensor]:
        """Turn the relevance of x into that of each of the step's inputs."""
        return [relevance]


@dataclass(frozen=True, eq=False)
class Weighted(LinearStep):
    """A Weighted step is a convolution, or a product with a constant matrix."""

    op: primitives.LinearLayer

    @property
    def label(self) -> str:
        return self.op.label

    def default(self) -> Rule:
        return Epsilon()

    def rectified(self, run: Run) -> Tensor:
        """Compute max(z, 0) in one of TensorFlow's kernels, without keeping z."""
        x, w, *bias = (run[value] for value in self.node.inputs)
        b = bias[0] if bias else None
        return self.op.map.affine(as_dtype(x, w.dtype), w, b, rectify=True)

    def view(self, run: Run) -> Linear:
        _, kernel, *bias = self.node.inputs
        b = run[bias[0]] if bias else 0
        return replace(
            self.linear_view(run, self.op.map, w=run[kernel], b=b),
            _background=partial(self.background, run),
            _level=partial(self.level, run),
            _starts_apart=run.starts_apart,
            _patches=self.op.patches,
        )

    def background(self, run: Run, keep_zero: bool) -> Background:
        x = as_dtype(self.x(run), relevance_dtype(self.node.output.dtype))
        real = self.real_cells(run)
        patches = self.op.patches
        if patches is not None:
            picture = patches.as_picture(x)
            of_picture = background(picture, patches.as_picture(real), channels_first=False, keep_zero=keep_zero)
            return Background(*(patches.as_patches(tensor, x) for tensor in of_picture))
        channels_first = self.kind is Kind.CONV and self.op.map.channel_axes(x.shape.rank) == (1,)
        return background(x, real, channels_first=channels_first, keep_zero=keep_zero)


@step_for(primitives.LinearLayer)
def _weighted(op: primitives.LinearLayer, node: Node, search: Search) -> Step:
    x = node.inputs[0]
    return Weighted(node, op.kind, [x], op=op)


@dataclass(frozen=True, eq=False)
class FixedWeights(LinearStep):
    """A FixedWeights step is an operation that has its weights built in, such as an interpolation or a running sum.

    A rule cannot see those weights. So if they are `signed`, only the rules that ignore signs apply.
    """

    signed: bool = False

    def accepts(self, rule: Rule) -> bool:
        if self.signed:
            return type(rule) in (Z, Epsilon)
        return super().accepts(rule)

    def view(self, run: Run) -> Linear:
        def forward(x: Tensor, w: Tensor) -> Tensor:
            return self.carry(run, [x])[0] * w

        return self.linear_view(run, Function(forward), w=1)


@step_for(ops.FixedLinear)
def _fixed_weights(op: ops.FixedLinear, node: Node, search: Search) -> Step | None:
    x = node.inputs[op.cells]
    reads_other_floats = any(operand.dtype.is_floating and operand is not x for operand in live(node.inputs))
    is_exact = node.output.dtype.is_floating or op.name == "Cumsum"
    if not x.live or reads_other_floats or not is_exact:
        return None
    return FixedWeights(node, Kind.AVG_POOL, [x], signed=op.signed)


@step_for(ops.EinsumProduct)
def _einsum_of_one_tensor(op: ops.EinsumProduct, node: Node, search: Search) -> Step | None:
    if len(node.inputs) != 1 or not node.output.dtype.is_floating:
        return None
    return FixedWeights(node, Kind.AVG_POOL, node.inputs)


@dataclass(frozen=True, eq=False)
class Pooled(LinearStep):
    """A Pooled step is an average, a sum, a maximum or, with `smallest`, a minimum over windows.

    To a linear rule, a maximum is an average.
    """

    map: Pooling
    smallest: bool = False

    def default(self) -> Rule:
        return WinnerTakesAll() if self.kind is Kind.MAX_POOL else Z()

    def view(self, run: Run) -> Linear:
        if self.kind is not Kind.MAX_POOL:
            return self.linear_view(run, self.map, w=1)
        x = self.x(run)
        if self.is_padded:
            # Padding for a maximum is a stand-in for nothing, often −∞, and has no place in the average.
            x = tf.where(self.real_cells(run), x, 0)
        return self.linear_view(run, self.map, w=1, x=x, z=self.map.forward(x, 1))

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        if not isinstance(rule, WinnerTakesAll):
            return super().prepare(run, rule, facts)
        x = tf.cast(self.x(run), relevance_dtype(self.node.output.dtype))
        if self.smallest:
            x = -x
        # Padding must not win. Zeros can still be a window's maximum, if such a window has no relevance.
        if self.is_padded and not (facts.zero_gets_nothing and self.is_zero_padded):
            x = tf.where(self.real_cells(run), x, x.dtype.min)
        view = Maximum(to_winners=lambda relevance: self.map.to_winners(relevance, x))

        def backward(relevance: Tensor) -> Shares:
            return Shares(self.split_among_inputs(run, rule.propagate(view, relevance)))

        return backward


@step_for(primitives.Pool)
def _pool(op: primitives.Pool, node: Node, search: Search) -> Step:
    return Pooled(node, op.kind, node.inputs, map=op.map)


@step_for(ops.Reduce)
def _reduction(op: ops.Reduce, node: Node, search: Search) -> Step | None:
    axes = reduced_axes(search.graph, node)
    is_exact = node.output.dtype.is_floating or op.name == "Sum"
    if axes is None or not is_exact:
        return None
    finds_loudest_cell = op.name == "Max" and isinstance(node.call.layer, keras.layers.MelSpectrogram)
    return Pooled(
        node,
        Kind.MAX_POOL if op.name in ("Max", "Min") else Kind.AVG_POOL,
        [node.inputs[0]],
        map=Reduction(axes, op.keep_dims, mean=op.name != "Sum"),
        smallest=op.name == "Min",
        role=_LOUDEST_CELL if finds_loudest_cell else None,
    )


class Normalised(LinearStep):
    """A Normalised step is a batch norm that could not be folded, or a normalisation whose divisor is held constant."""

    def accepts(self, rule: Rule) -> bool:
        if isinstance(rule, DampSinks):
            return isinstance(self.node.op, primitives.Norm) and self.node.op.of_tokens
        return super().accepts(rule)

    def view(self, run: Run) -> Linear:
        op = self.node.op
        x, scale, shift = (run[value] for value in self.node.inputs)
        if isinstance(op, primitives.BatchNorm):
            scale = along(scale, op.axis, x.shape.rank)
            shift = along(shift, op.axis, x.shape.rank)
        if isinstance(op, primitives.Norm) and op.centred_axes:
            centring = Centring(op.centred_axes)
            return self.linear_view(run, centring, w=centring.weights(x, scale), b=shift)
        return self.linear_view(run, Diagonal(), w=scale, b=shift)


@step_for(primitives.BatchNorm, primitives.Norm)
def _normalised(op: primitives.Fused, node: Node, search: Search) -> Step:
    x = node.inputs[0]
    return Normalised(node, Kind.NORM, [x])
