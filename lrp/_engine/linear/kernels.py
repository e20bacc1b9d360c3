"""This module runs a plain channels-last convolution and its transpose, each in the form that is fastest on the device.

oneDNN is the library of CPU kernels that TensorFlow uses on some machines.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from lrp._base.private_api import cpu_kernels
from lrp._base.tensors import Length, Tensor, pull_back, shape_of

Finish = Callable[[Tensor], Tensor]


class _CellBlock(NamedTuple):
    """A _CellBlock is how many neighbouring cells one window of a convolution computes at once, as its channels."""

    rows: int
    columns: int


def unchanged(y: Tensor) -> Tensor:
    return y


def convolve(x: Tensor, w: Tensor, strides: tuple[int, ...], padding: str, finish: Finish = unchanged) -> Tensor:
    """Convolve x with w in one to three dimensions.

    `finish` adds the bias and may rectify. It comes straight after the kernel, so that TensorFlow fuses them.
    """
    dimensions = len(strides)
    if _is_pointwise(w, strides):
        *leading, channels = shape_of(x)
        y = finish(tf.matmul(tf.reshape(x, [-1, channels]), tf.reshape(w, w.shape[-2:])))
        return tf.reshape(y, [*leading, w.shape[-1]])
    if dimensions == 3 and _on_cpu_without_onednn(x):
        return _convolve_plane_by_plane(x, w, strides, padding, finish)

    # For a batch of one, oneDNN may run a 2D convolution on its reference kernel, a hundred times slower. Not so in 3D.
    kernel_dimensions = 3 if _on_onednn(x) else max(dimensions, 2)
    kernel = tf.nn.conv3d if kernel_dimensions == 3 else tf.nn.conv2d
    new_axes = [1] * (kernel_dimensions - dimensions)
    if new_axes:
        batch, *rest = shape_of(x)
        x = tf.reshape(x, [batch, *new_axes, *rest])
        w = tf.reshape(w, [*new_axes, *w.shape])
    y = finish(kernel(x, w, [1, *new_axes, *strides, 1], padding))
    return tf.squeeze(y, list(range(1, len(new_axes) + 1))) if new_axes else y


def transpose(s: Tensor, w: Tensor, x: Tensor, strides: tuple[int, ...], padding: str) -> Tensor:
    """Take s from the outputs of `convolve` back to its inputs. The values of x are not used."""
    if _is_pointwise(w, strides):
        rows = tf.matmul(tf.reshape(s, [-1, w.shape[-1]]), tf.reshape(w, w.shape[-2:]), transpose_b=True)
        return tf.reshape(rows, shape_of(x))
    block = _block_for_running_forwards(x, w, padding) if max(strides) == 1 else None
    if block is not None:
        return tf.reshape(_transpose_run_forwards(s, w, padding, block), shape_of(x))
    if len(strides) == 3 and _on_cpu_without_onednn(x):
        (result,) = pull_back(lambda x: [_convolve_plane_by_plane(x, w, strides, padding, unchanged)], [x], [s])
        return result
    result = tf.nn.conv_transpose(s, w, shape_of(x), strides, padding)
    result.set_shape(x.shape)
    return result


def same_padding(length: Length, span: int, stride: int) -> list[Length]:
    """Return how many cells the padding "SAME" puts before and after an axis, for a window of `span` cells."""
    total = span - 1 - (length - 1) % stride
    total = max(total, 0) if isinstance(total, int) else tf.maximum(total, 0)
    return [total // 2, total - total // 2]


def _on_onednn(x: Tensor) -> bool:
    return cpu_kernels() == "onednn" and x.dtype == tf.float32


def _on_cpu_without_onednn(x: Tensor) -> bool:
    return not _on_onednn(x) and bool(cpu_kernels())


def _is_pointwise(w: Tensor, strides: tuple[int, ...]) -> bool:
    """Tell whether the convolution only mixes the channels of each position, as a product with a matrix does."""
    return max(w.shape[:-2]) == 1 and max(strides) == 1


def _block_for_running_forwards(x: Tensor, w: Tensor, padding: str) -> _CellBlock | None:
    """Return the block with which `_transpose_run_forwards` beats the backward kernel, if there is one."""
    is_padded_unevenly = padding == "SAME" and any(size % 2 == 0 for size in w.shape[:-2])
    if not cpu_kernels() or is_padded_unevenly:
        return None
    channels = x.shape[-1]
    if not _on_onednn(x):
        return _CellBlock(rows=1, columns=1) if channels >= 8 else None

    # oneDNN works on up to sixteen channels at once, however few there are. A block must divide the input evenly.
    width = x.shape[-2]
    if channels > 3 or not width or width % 4:
        return None
    rows = 4 // channels
    height = x.shape[-3] if x.shape.rank > 3 else None
    if not height or height % rows:
        rows = 1
    return _CellBlock(rows=rows, columns=4)


def _transpose_run_forwards(s: Tensor, w: Tensor, padding: str, block: _CellBlock) -> Tensor:
    """Run a transpose of stride 1 as a forward convolution, with a block's cells side by side as channels.

    The result has the right cells in the right order, in any shape.
    """
    dimensions = w.shape.rank - 2
    if padding == "VALID":
        widths = [[size - 1, size - 1] for size in w.shape[:dimensions]]
        s = tf.pad(s, [[0, 0], *widths, [0, 0]])
    kernel = _flipped(w)
    strides = (1, block.rows, block.columns)[-dimensions:]
    if block.columns > 1:
        kernel = _one_copy_for_each_cell(kernel, strides)
    y = convolve(s, kernel, strides, padding)
    if block.rows == 1:
        return y
    # Bring the rows of each block out of the channels, to before the columns.
    by_rows = tf.reshape(y, [-1, y.shape[-2], block.rows, y.shape[-1] // block.rows])
    return tf.transpose(by_rows, [0, 2, 1, 3])


def _flipped(w: Tensor) -> Tensor:
    """Mirror a kernel along every axis of its window, and swap its input and output channels."""
    *window, inputs, outputs = w.shape
    mirrored = tf.reverse(tf.reshape(w, [-1, inputs, outputs]), [0])
    return tf.reshape(tf.transpose(mirrored, [0, 2, 1]), [*window, outputs, inputs])


def _one_copy_for_each_cell(w: Tensor, block_shape: tuple[int, ...]) -> Tensor:
    """Return a larger kernel whose output channels are copies of w, each shifted to one cell of a block."""
    copies = []
    for cell in np.ndindex(block_shape):
        widths = [[offset, length - 1 - offset] for offset, length in zip(cell, block_shape, strict=True)]
        copies.append(tf.pad(w, [*widths, [0, 0], [0, 0]]))
    return tf.concat(copies, -1)


def _convolve_plane_by_plane(x: Tensor, w: Tensor, strides: tuple[int, ...], padding: str, finish: Finish) -> Tensor:
    """Run a 3D convolution as a 2D one, whose channels are the planes that a window spans.

    Without oneDNN, the 3D kernels are slow.
    """
    window_depth = w.shape[0]
    depth_stride = strides[0]
    batch, depth, height, width, channels = shape_of(x)
    x = tf.reshape(x, [batch, depth, height * width * channels])  # slices of fewer axes are much faster
    if padding == "SAME":
        x = tf.pad(x, [[0, 0], same_padding(depth, window_depth, depth_stride), [0, 0]])
    starts = shape_of(x)[1] - window_depth + 1  # how many planes a window can start at
    planes = [
        tf.reshape(x[:, offset : offset + starts : depth_stride], [-1, height, width, channels])
        for offset in range(window_depth)
    ]
    y = finish(tf.nn.conv2d(tf.concat(planes, -1), tf.concat(tf.unstack(w), -2), strides[1:], padding))
    output_depth = (starts - 1) // depth_stride + 1
    return tf.reshape(y, [batch, output_depth, *shape_of(y)[1:]])
