"""Convolutions of every kind, in one to three dimensions.

TensorFlow's kernels for dilation, groups and channels-first data are missing or wrong in some modes, so everything is
reduced to plain channels-last convolutions, whose transposes are right in all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import tensorflow as tf

from lrp._base.tensors import Length, Tensor, shape_of
from lrp._engine.linear import kernels
from lrp._engine.linear.base import LinearMap, Striding, channels_back, channels_last, finished


@dataclass(frozen=True)
class Convolution(LinearMap):
    """`padding` is "VALID", "SAME", "CAUSAL", or a pair of widths per axis. Groups follow from the kernel's shape."""

    size: tuple[int, ...]
    strides: tuple[int, ...]
    padding: str | tuple[tuple[int, int], ...]
    dilations: tuple[int, ...]
    channels_first: bool = False
    depthwise: bool = False

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        x = channels_last(x, self.channels_first)
        if self._is_plain:
            y = self._convolve(x, w, self.strides, str(self.padding))
        else:
            x = tf.pad(x, [[0, 0], *self._pad_widths(shape_of(x)[1:-1]), [0, 0]])
            if self._can_stride:
                y = self._convolve(x, w, self.strides, "VALID")
            else:
                y = self._convolve(x, w, (1,) * len(self.size), "VALID")
                y = y[(slice(None), *(slice(None, None, stride) for stride in self.strides))]
        return channels_back(y, self.channels_first)

    def transpose(self, s: Tensor, w: Tensor, x: Tensor) -> Tensor:
        if not self._is_direct(x, w):
            return super().transpose(s, w, x)
        return kernels.transpose(s, w, x, self.strides, str(self.padding))

    def affine(self, x: Tensor, w: Tensor, b: Tensor | None, rectify: bool = False) -> Tensor:
        differs_by_position = b is not None and b.shape[:-1].num_elements() != 1
        if differs_by_position or not self._is_direct(x, w):
            return super().affine(x, w, b, rectify)
        return kernels.convolve(x, w, self.strides, str(self.padding), lambda y: finished(y, b, rectify))

    def output_shape(self, x: tf.TensorShape, w: tf.TensorShape) -> tf.TensorShape | None:
        if not x[1:].is_fully_defined() or min(lengths := self.output_lengths(list(x))) < 1:
            return None
        channels = w[-1] * (w[-2] if self.depthwise else 1)
        return tf.TensorShape([x[0], channels, *lengths] if self.channels_first else [x[0], *lengths, channels])

    def output_lengths(self, shape: Sequence[Length]) -> list[Length]:
        lengths = list(shape[2:] if self.channels_first else shape[1:-1])
        axes = zip(lengths, self._pad_widths(lengths), self._spans, self.strides, strict=True)
        return [(length + sum(widths) - span) // stride + 1 for length, widths, span, stride in axes]

    def kernel_scale(self, scale: Tensor, w: Tensor) -> Tensor:
        return tf.reshape(scale, w.shape[-2:]) if self.depthwise else scale

    def channel_axes(self, rank: int) -> tuple[int, ...]:
        return (1 if self.channels_first else rank - 1,)

    def joinable_axis(self, x: Tensor, w: Tensor) -> int | None:
        axis = 1 if self.channels_first else -1
        return axis if not self.depthwise and x.shape[axis] == w.shape[-2] <= w.shape[-1] // 2 else None

    def striding(self) -> Striding:
        ones = (*self.size, 1, 1)
        return Striding(self.strides, self.channels_first, lambda x: self.forward(x, tf.ones(ones, x.dtype)))

    @property
    def skips_inputs(self) -> bool:
        return any(stride > span for stride, span in zip(self.strides, self._spans, strict=True))

    @property
    def _spans(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilations, strict=True)]

    @property
    def _can_stride(self) -> bool:
        uneven = self.depthwise and len(set(self.strides)) > 1
        return max(self.strides) == 1 or (max(self.dilations) == 1 and not uneven)

    @property
    def _is_plain(self) -> bool:
        if self.padding == "SAME" and len(self.size) == 3 and self.skips_inputs:
            return False  # the 3D kernel would read shifted cells
        return self.padding in ("VALID", "SAME") and max(self.dilations) == 1 and self._can_stride

    def _is_direct(self, x: Tensor, w: Tensor) -> bool:
        """Whether one kernel does it all."""
        return self._is_plain and not self.channels_first and not self.depthwise and x.shape[-1] == w.shape[-2]

    def _pad_widths(self, lengths: list[Length]) -> list[list[Length]]:
        if not isinstance(self.padding, str):
            return [list(pair) for pair in self.padding]
        if self.padding != "SAME":
            return [[span - 1 if self.padding == "CAUSAL" else 0, 0] for span in self._spans]
        return list(map(kernels.same_padding, lengths, self._spans, self.strides))

    def _convolve(self, x: Tensor, w: Tensor, strides: tuple[int, ...], padding: str) -> Tensor:
        groups = x.shape[-1] // w.shape[-2]
        if groups > 1 and w.shape[-2] == 1 and len(strides) < 3 and len(set(strides)) == 1:
            return self._depthwise(x, tf.reshape(w, [*self.size, groups, -1]), strides, padding)
        if self.depthwise:
            return self._depthwise(x, w, strides, padding)
        if groups == 1 and max(self.dilations) == 1:
            return kernels.convolve(x, w, strides, padding)
        if groups == 1:
            return tf.nn.convolution(x, w, strides, padding, dilations=self.dilations)
        parts = zip(tf.split(x, groups, -1), tf.split(w, groups, -1), strict=True)
        return tf.concat([self._convolve(x, w, strides, padding) for x, w in parts], -1)

    def _depthwise(self, x: Tensor, w: Tensor, strides: tuple[int, ...], padding: str) -> Tensor:
        steps = [1, strides[0], strides[0], 1]
        if len(strides) == 2:
            return tf.nn.depthwise_conv2d(x, w, steps, padding, dilations=self.dilations)
        y = tf.nn.depthwise_conv2d(tf.expand_dims(x, 1), w[None], steps, padding, dilations=(1, *self.dilations))
        return tf.squeeze(y, 1)


@dataclass(frozen=True)
class Transposed(LinearMap):
    """The transpose of `convolution`. `shape_after` gives the shape of the result from the input."""

    convolution: Convolution
    shape_after: Callable[[Tensor], list[Length]]

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        shape = self.shape_after(x)
        like = tf.ensure_shape(tf.zeros(shape, x.dtype), [n if isinstance(n, int) else None for n in shape])
        return self.convolution.transpose(x, w, like)

    def transpose(self, s: Tensor, w: Tensor, x: Tensor) -> Tensor:
        return self.convolution.forward(s, w)

    def kernel_scale(self, scale: Tensor, w: Tensor) -> Tensor:
        return scale[:, None]

    def channel_axes(self, rank: int) -> tuple[int, ...]:
        return self.convolution.channel_axes(rank)
