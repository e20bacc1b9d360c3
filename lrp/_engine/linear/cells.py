"""One time step of each recurrent cell, as a linear candidate and gates that mix it into the states."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from lrp._base.tensors import Tensor
from lrp._engine.linear.base import LinearMap
from lrp._engine.linear.dense import Joint


class Weights(NamedTuple):
    kernel: Tensor
    recurrent_kernel: Tensor
    bias: Tensor


class Update(NamedTuple):
    """The last state becomes `kept` + `added`: its gated old value, and the gated activation of z."""

    states: list[Tensor]
    kept: Tensor
    added: Tensor
    z: Tensor
    bias: Tensor
    candidate: Joint  # z − bias, as a map of the input and the first state


@dataclass(frozen=True)
class Cell:
    """A SimpleRNN cell, and the base of the others. Tensors are channels-last."""

    input_map: LinearMap
    state_map: LinearMap
    activation: Callable[[Tensor], Tensor]
    gate: Callable[[Tensor], Tensor] = tf.sigmoid

    def update(self, x: Tensor, states: Sequence[Tensor], weights: Weights) -> Update:
        (h,) = states
        z = self._both(x, h, weights) + weights.bias
        h_new = self.activation(z)
        return Update([h_new], tf.zeros_like(h), h_new, z, weights.bias, self._candidate(x, h, weights, 0, 1))

    def _both(self, x: Tensor, h: Tensor, weights: Weights) -> Tensor:
        return self.input_map.forward(x, weights.kernel) + self.state_map.forward(h, weights.recurrent_kernel)

    def _candidate(self, x: Tensor, h: Tensor, weights: Weights, part: int, parts: int, gate: Tensor = 1) -> Joint:
        kernels = tuple(tf.split(kernel, parts, -1)[part] for kernel in weights[:2])
        return Joint((self.input_map, self.state_map), (x, h), kernels, (1, gate))


class LSTM(Cell):
    def update(self, x: Tensor, states: Sequence[Tensor], weights: Weights) -> Update:
        h, c = states
        i, f, z, o = tf.split(self._both(x, h, weights) + weights.bias, 4, -1)
        kept, added = self.gate(f) * c, self.gate(i) * self.activation(z)
        new = [self.gate(o) * self.activation(kept + added), kept + added]
        return Update(new, kept, added, z, tf.split(weights.bias, 4)[2], self._candidate(x, h, weights, 2, 4))


class GRU(Cell):
    """The reset gate acts after the recurrent kernel, which has a bias of its own."""

    def update(self, x: Tensor, states: Sequence[Tensor], weights: Weights) -> Update:
        (h,) = states
        x_u, x_r, x_z = tf.split(self.input_map.forward(x, weights.kernel) + weights.bias[0], 3, -1)
        h_u, h_r, h_z = tf.split(self.state_map.forward(h, weights.recurrent_kernel) + weights.bias[1], 3, -1)
        u, r = self.gate(x_u + h_u), self.gate(x_r + h_r)
        z, (x_b, h_b) = x_z + r * h_z, tf.unstack(tf.split(weights.bias, 3, -1)[2])
        kept, added = u * h, (1 - u) * self.activation(z)
        return Update([kept + added], kept, added, z, x_b + r * h_b, self._candidate(x, h, weights, 2, 3, r))


class ResetFirstGRU(Cell):
    """The reset gate acts before the recurrent kernel."""

    def update(self, x: Tensor, states: Sequence[Tensor], weights: Weights) -> Update:
        (h,) = states
        x_u, x_r, x_z = tf.split(self.input_map.forward(x, weights.kernel) + weights.bias, 3, -1)
        w_u, w_r, w_z = tf.split(weights.recurrent_kernel, 3, -1)
        u, r = self.gate(x_u + self.state_map.forward(h, w_u)), self.gate(x_r + self.state_map.forward(h, w_r))
        z = x_z + self.state_map.forward(r * h, w_z)
        kept, added = u * h, (1 - u) * self.activation(z)
        return Update(
            [kept + added], kept, added, z, tf.split(weights.bias, 3)[2], self._candidate(x, r * h, weights, 2, 3)
        )


def time_major(a: Tensor) -> Tensor:
    """Swap batch and time, which also swaps them back."""
    return tf.transpose(a, [1, 0, *range(2, a.shape.rank)])


def where_valid(mask: Tensor, valid: Tensor, masked: Tensor) -> Tensor:
    """Choose by a mask that lacks the trailing axes."""
    return tf.where(mask[(..., *[None] * (valid.shape.rank - mask.shape.rank))], valid, masked)


def run(cell: Cell, x: Tensor, mask: Tensor, weights: Weights, initial: Sequence[Tensor]) -> list[Tensor]:
    """Each state after every time step. A masked step keeps the states as they are."""

    def advance(states: list[Tensor], now: tuple[Tensor, Tensor]) -> list[Tensor]:
        new = cell.update(now[0], states, weights).states
        return [tf.ensure_shape(where_valid(now[1], a, b), b.shape) for a, b in zip(new, states, strict=True)]

    sequences = tf.scan(advance, (time_major(x), time_major(mask)), list(initial))
    results = [time_major(sequence) for sequence in sequences]
    for result in results:
        result.set_shape([*x.shape[:2], *result.shape[2:]])
    return results
