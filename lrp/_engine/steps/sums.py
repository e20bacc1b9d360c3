"""Linear steps with several inputs, which a rule sees stacked along a new last axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import tensorflow as tf

from lrp._base.tensors import Tensor, along, unbroadcast
from lrp._engine.graph.graph import Value
from lrp._engine.graph.operations import Addition
from lrp._engine.graph.run import Run
from lrp._engine.linear import dense
from lrp._engine.steps import upstream
from lrp._engine.steps.linear import LinearStep, Pooled
from lrp._engine.steps.step import Backward, Shares
from lrp.rules._base import Rule, cheaper_sum
from lrp.rules._views import Facts, Linear, Terms


class _Stacked(LinearStep):
    def x(self, run: Run) -> Tensor:
        return self._stack(run, [tf.cast(run[value], self.node.output.dtype) for value in self.inputs])

    def real(self, run: Run) -> Tensor:
        pairs = zip(self.inputs, self.sources, strict=True)
        return self._stack(run, [upstream.real_cells(run, *pair) for pair in pairs])

    def _stack(self, run: Run, tensors: list[Tensor]) -> Tensor:
        output = run[self.node.output]
        stacked = tf.stack([tf.broadcast_to(x, tf.shape(output)) for x in tensors], -1)
        stacked.set_shape([*output.shape, len(tensors)])
        return stacked

    def split(self, run: Run, relevance: Tensor) -> list[Tensor]:
        return self._unbroadcast(run, tf.unstack(relevance, len(self.inputs), -1))

    def _unbroadcast(self, run: Run, parts: list[Tensor]) -> list[Tensor]:
        return [unbroadcast(part, run[value]) for part, value in zip(parts, self.inputs, strict=True)]


class Extreme(_Stacked, Pooled):
    """The element-wise maximum or minimum of tensors."""


@dataclass(frozen=True, eq=False)
class Sum(_Stacked):
    """Tensors and constants, each with a sign."""

    signs: Sequence[int]
    constants: Sequence[tuple[int, Value]]

    def view(self, run: Run) -> Linear:
        return self.linear(run, dense.Terms(), self.signs, self._bias(run), z=self._z(run))

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        x = [_signed(sign, run[value]) for sign, value in zip(self.signs, self.inputs, strict=True)]
        terms = Terms(x, self._bias(run) if self.constants else None, self._z(run))
        if self.hides_padding(rule) or not (form := cheaper_sum(rule, terms, facts)):
            return super().prepare(run, rule, facts)

        def backward(relevance: Tensor) -> Shares:
            shares, bias = form(relevance)
            return Shares(self._unbroadcast(run, shares), bias)

        return backward

    def carry(self, run: Run, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [sum(map(_signed, self.signs, tensors), self._bias(run))]

    def _z(self, run: Run) -> Tensor:
        if self.node.op.name == "SquaredDifference":  # the square is an activation
            return self.carry(run, [run[value] for value in self.inputs])[0]
        return run[self.node.output]

    def _bias(self, run: Run) -> Tensor:
        terms = [_signed(sign, run[value]) for sign, value in self.constants]
        if terms and isinstance(self.node.op, Addition) and self.node.op.data_format == "NCHW":
            terms[-1] = along(terms[-1], 1, self.node.output.shape.rank)
        return reduce(tf.add, terms) if terms else tf.zeros([], self.node.output.dtype)


def _signed(sign: int, x: Tensor) -> Tensor:
    return x if sign > 0 else -x
