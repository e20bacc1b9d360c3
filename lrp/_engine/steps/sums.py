"""Define the linear steps that have several inputs: element-wise sums, maxima and minima."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import tensorflow as tf

from lrp._base.tensors import Tensor, along, unbroadcast
from lrp._engine.graph.graph import Value
from lrp._engine.graph.operations import Addition
from lrp._engine.graph.run import Run
from lrp._engine.linear import dense
from lrp._engine.steps import padding
from lrp._engine.steps.linear import LinearStep, Pooled
from lrp._engine.steps.step import Backward, Shares
from lrp.rules._base import Rule, cheaper_sum
from lrp.rules._views import Facts, Linear, Terms


class _StackedInputs(LinearStep):
    """A step with _StackedInputs shows them to a rule as one x, stacked along a new last axis."""

    def x(self, run: Run) -> Tensor:
        return self._stack(run, [tf.cast(run[value], self.node.output.dtype) for value in self.inputs])

    def real_cells(self, run: Run) -> Tensor:
        pairs = zip(self.inputs, self.sources, strict=True)
        return self._stack(run, [padding.real_cells(run, value, source) for value, source in pairs])

    def split_among_inputs(self, run: Run, relevance: Tensor) -> list[Tensor]:
        return self._unbroadcast(run, tf.unstack(relevance, num=len(self.inputs), axis=-1))

    def _stack(self, run: Run, tensors: list[Tensor]) -> Tensor:
        """Broadcast a tensor for each input to the output's shape, and stack them."""
        output = run[self.node.output]
        stacked = tf.stack([tf.broadcast_to(tensor, tf.shape(output)) for tensor in tensors], axis=-1)
        stacked.set_shape([*output.shape, len(tensors)])
        return stacked

    def _unbroadcast(self, run: Run, shares: list[Tensor]) -> list[Tensor]:
        """Bring each input's share from the output's shape to that of the input."""
        return [unbroadcast(share, run[value]) for share, value in zip(shares, self.inputs, strict=True)]


class ElementwiseExtreme(_StackedInputs, Pooled):
    """An ElementwiseExtreme is the maximum or the minimum of several tensors, which is a pool over their stack."""


class Summand(NamedTuple):
    """A Summand is added if its sign is 1, and subtracted if that is −1."""

    sign: int
    value: Value


@dataclass(frozen=True, eq=False)
class Sum(_StackedInputs):
    """A Sum adds up its inputs, each with one of the `signs`, and its `constants`, which are its bias."""

    signs: Sequence[int]
    constants: Sequence[Summand]

    def view(self, run: Run) -> Linear:
        return self.linear_view(run, dense.StackedTerms(), w=self.signs, b=self._bias(run), z=self._z(run))

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        # Some rules have a form that does without the stack.
        unstacked = Terms(
            x=self._with_signs([run[value] for value in self.inputs]),
            b=self._bias(run) if self.constants else None,
            z=self._z(run),
        )
        propagate = None if self.hides_padding(rule) else cheaper_sum(rule, unstacked, facts)
        if propagate is None:
            return super().prepare(run, rule, facts)

        def backward(relevance: Tensor) -> Shares:
            to_inputs, to_bias = propagate(relevance)
            return Shares(self._unbroadcast(run, to_inputs), bias=to_bias)

        return backward

    def carry(self, run: Run, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [sum(self._with_signs(tensors), self._bias(run))]

    def _with_signs(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [_signed(sign, tensor) for sign, tensor in zip(self.signs, tensors, strict=True)]

    def _z(self, run: Run) -> Tensor:
        """Return the sum. That is the output, except in a squared difference, whose square is an activation."""
        if self.node.op.name == "SquaredDifference":
            (difference,) = self.carry(run, [run[value] for value in self.inputs])
            return difference
        return run[self.node.output]

    def _bias(self, run: Run) -> Tensor:
        """Return the sum of the constants, in a shape that broadcasts against the output."""
        if not self.constants:
            return tf.zeros([], self.node.output.dtype)
        constants = [_signed(constant.sign, run[constant.value]) for constant in self.constants]
        if isinstance(self.node.op, Addition) and self.node.op.data_format == "NCHW":
            # The last one is the vector of a `BiasAdd` with channels first.
            constants[-1] = along(constants[-1], 1, self.node.output.shape.rank)
        return reduce(tf.add, constants)


def _signed(sign: int, x: Tensor) -> Tensor:
    return x if sign > 0 else -x
