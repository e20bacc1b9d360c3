"""The windows within which a strided step's relevance is shared."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor, pull_back, shape_of
from lrp._engine.linear.base import LinearMap, Striding, channels_back, channels_last
from lrp._engine.linear.convolution import Convolution
from lrp._engine.linear.pooling import Windows


@dataclass(frozen=True)
class Tiles(LinearMap):
    """Each channel's sums over windows as large as the strides."""

    of: Striding

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        strides, channels_first, _ = self.of
        return Windows(strides, strides, "END", channels_first).forward(x, w * math.prod(strides))


class Tents(Tiles):
    """Sums around the same centres, with weights that fall to 0 at the next centre, as in linear interpolation."""

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        strides, channels_first, _ = self.of
        x = channels_last(x, channels_first)
        ends = [-length % stride for length, stride in zip(shape_of(x)[1:-1], strides, strict=True)]
        if any(tf.is_tensor(end) or end for end in ends):
            x = tf.pad(x, [[0, 0], *([0, end] for end in ends), [0, 0]])
        offsets = (np.arange(size) - (size - 1) / 2 for size in (2 * n - n % 2 for n in strides))
        tent = reduce(np.multiply.outer, (1 - abs(each) / n for each, n in zip(offsets, strides, strict=True)))
        kernel = tf.constant(np.tile(tent[..., None, None], x.shape[-1]), x.dtype) * w
        return channels_back(
            Convolution(tent.shape, strides, "SAME", (1,) * tent.ndim).forward(x, kernel), channels_first
        )


def tiling(size: tuple[int, ...]) -> Striding:
    """That of a step whose windows lie side by side."""
    return Striding(size, False, lambda x: Windows(size, size, "VALID").forward(x, 1))


def coverage(sums: Callable[[Tensor], Tensor], x: Tensor, channels_first: bool) -> Tensor:
    """The total weight that each cell of x has in these sums, for all samples and channels."""
    ones = tf.ones_like(x[:1, :1] if channels_first else x[:1, ..., :1])
    return pull_back(lambda x: [tf.reduce_sum(sums(x))], [ones], [tf.ones([], x.dtype)])[0]
