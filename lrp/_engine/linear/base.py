"""What all linear maps have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from lrp._base.tensors import Length, Tensor, add_bias, positive, pull_back


class Striding(NamedTuple):
    strides: tuple[int, ...]
    channels_first: bool
    window_sums: Callable[[Tensor], Tensor]  # of one channel, up to a factor


class LinearMap:
    """A function that is linear in x, whose matrix has the entries of w and zeros. Rules may put in any w."""

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        raise NotImplementedError

    def transpose(self, s: Tensor, w: Tensor, x: Tensor) -> Tensor:
        """Pull `s` back from the outputs to the inputs. Only the shape of `x` is used."""
        return pull_back(lambda x: [self.forward(x, w)], [x], [s])[0]

    def affine(self, x: Tensor, w: Tensor, b: Tensor | None, rectify: bool = False) -> Tensor:
        """f(x, w) + b, or its positive part, in one kernel where the map has one."""
        return finished(self.forward(x, w), b, rectify)

    def output_shape(self, x: tf.TensorShape, w: tf.TensorShape) -> tf.TensorShape | None:
        """If that is quicker to work out than to trace."""
        return None

    def output_lengths(self, shape: Sequence[Length]) -> list[Length]:
        """Along the axes that a window moves on, for an input of this shape. Below 1, the input is too small."""
        return []

    def kernel_scale(self, scale: Tensor, w: Tensor) -> Tensor:
        """The factor for w that scales the outputs by the vector `scale` along one of `channel_axes`."""
        return scale

    def channel_axes(self, rank: int) -> tuple[int, ...]:
        """The axis of an output of this rank that `kernel_scale` works on, if there is one."""
        return ()

    def joinable_axis(self, x: Tensor, w: Tensor) -> int | None:
        """The axis of x on which to join two inputs, with their kernels joined on axis −2, if one pass then pays."""
        return None

    def striding(self) -> Striding | None:
        """For a map whose window slides."""
        return None

    @property
    def skips_inputs(self) -> bool:
        """Whether the stride is longer than the window, so that some inputs are never read."""
        return False


@dataclass(frozen=True)
class Function(LinearMap):
    """Any operation that is linear in x for a fixed w."""

    function: Callable[[Tensor, Tensor], Tensor]

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        return self.function(x, w)


@dataclass(frozen=True)
class Masked(LinearMap):
    """A map that reads only the real cells of a padded input."""

    inner: LinearMap
    real: Tensor

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        return self.inner.forward(tf.where(self.real, x, 0), w)

    def transpose(self, s: Tensor, w: Tensor, x: Tensor) -> Tensor:
        return tf.where(self.real, self.inner.transpose(s, w, x), 0)

    def striding(self) -> Striding | None:
        return self.inner.striding()


def finished(y: Tensor, b: Tensor | None, rectify: bool) -> Tensor:
    z = y if b is None else add_bias(y, b)
    return positive(z) if rectify else z


def channels_last(a: Tensor, channels_first: bool) -> Tensor:
    """Most CPU kernels take only channels-last tensors."""
    return tf.transpose(a, [0, *range(2, a.shape.rank), 1]) if channels_first else a


def channels_back(a: Tensor, channels_first: bool) -> Tensor:
    return tf.transpose(a, [0, a.shape.rank - 1, *range(1, a.shape.rank - 1)]) if channels_first else a
