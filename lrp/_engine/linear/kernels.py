"""A plain channels-last convolution and its transpose, each in the form that this machine's kernels run fastest."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from lrp._base.private_api import cpu_kernels
from lrp._base.tensors import Length, Tensor, pull_back, shape_of

Finish = Callable[[Tensor], Tensor]


def unchanged(y: Tensor) -> Tensor:
    return y


def convolve(x: Tensor, w: Tensor, strides: tuple[int, ...], padding: str, finish: Finish = unchanged) -> Tensor:
    """`finish` adds the bias and may rectify. It comes straight after the kernel, so that TensorFlow fuses them."""
    rank = len(strides)
    if _is_pointwise(w, strides):
        *leading, channels = shape_of(x)
        y = finish(tf.matmul(tf.reshape(x, [-1, channels]), tf.reshape(w, w.shape[-2:])))
        return tf.reshape(y, [*leading, w.shape[-1]])
    if rank == 3 and not _on_onednn(x) and cpu_kernels():
        return _plane_by_plane(x, w, strides, padding, finish)
    # For a batch of one, oneDNN may run a 2D convolution on its reference kernel, a hundred times slower. Not so in 3D.
    added = (3 if _on_onednn(x) else max(rank, 2)) - rank
    if added:
        batch, *rest = shape_of(x)
        x, w = tf.reshape(x, [batch, *[1] * added, *rest]), tf.reshape(w, [*[1] * added, *w.shape])
    kernel = tf.nn.conv3d if rank + added == 3 else tf.nn.conv2d
    y = finish(kernel(x, w, [1, *[1] * added, *strides, 1], padding))
    return tf.squeeze(y, list(range(1, added + 1))) if added else y


def transpose(s: Tensor, w: Tensor, x: Tensor, strides: tuple[int, ...], padding: str) -> Tensor:
    if _is_pointwise(w, strides):
        rows = tf.matmul(tf.reshape(s, [-1, w.shape[-1]]), tf.reshape(w, w.shape[-2:]), transpose_b=True)
        return tf.reshape(rows, shape_of(x))
    if max(strides) == 1 and (block := _forward_block(x, w, padding)):
        return tf.reshape(_flipped(s, w, padding, block), shape_of(x))
    if len(strides) == 3 and not _on_onednn(x) and cpu_kernels():
        return pull_back(lambda x: [_plane_by_plane(x, w, strides, padding, unchanged)], [x], [s])[0]
    result = tf.nn.conv_transpose(s, w, shape_of(x), strides, padding)
    result.set_shape(x.shape)
    return result


def same_padding(length: Length, span: int, stride: int) -> list[Length]:
    """The cells that the padding "SAME" puts before and after an axis."""
    total = span - 1 - (length - 1) % stride
    total = max(total, 0) if isinstance(total, int) else tf.maximum(total, 0)
    return [total // 2, total - total // 2]


def _on_onednn(x: Tensor) -> bool:
    return cpu_kernels() == "onednn" and x.dtype == tf.float32


def _is_pointwise(w: Tensor, strides: tuple[int, ...]) -> bool:
    return max(w.shape[:-2]) == max(strides) == 1


def _forward_block(x: Tensor, w: Tensor, padding: str) -> tuple[int, int] | None:
    """The rows and columns of the block with which `_flipped` beats the backward kernel, if there is one."""
    if not cpu_kernels() or (padding == "SAME" and any(size % 2 == 0 for size in w.shape[:-2])):
        return None
    if not _on_onednn(x):
        return (1, 1) if x.shape[-1] >= 8 else None
    # oneDNN works on up to sixteen channels at once, however few there are.
    if x.shape[-1] > 3 or not x.shape[-2] or x.shape[-2] % 4:
        return None
    rows = 4 // x.shape[-1]
    return rows if x.shape.rank > 3 and x.shape[-3] and x.shape[-3] % rows == 0 else 1, 4


def _flipped(s: Tensor, w: Tensor, padding: str, block: tuple[int, int]) -> Tensor:
    """A transpose of stride 1 as a forward convolution, with a block's cells side by side as channels.

    The result has the right cells in the right order, in any shape.
    """
    rank, (rows, columns) = w.shape.rank - 2, block
    if padding == "VALID":
        s = tf.pad(s, [[0, 0], *([size - 1] * 2 for size in w.shape[:rank]), [0, 0]])
    taps = tf.reverse(tf.reshape(w, [-1, *w.shape[rank:]]), [0])
    w = tf.reshape(tf.transpose(taps, [0, 2, 1]), [*w.shape[:rank], w.shape[-1], w.shape[-2]])
    strides = (1, rows, columns)[-rank:]
    if columns > 1:
        shifts = ([[at, n - 1 - at] for at, n in zip(cell, strides, strict=True)] for cell in np.ndindex(strides))
        w = tf.concat([tf.pad(w, [*widths, [0, 0], [0, 0]]) for widths in shifts], -1)
    y = convolve(s, w, strides, padding)
    return y if rows == 1 else tf.transpose(tf.reshape(y, [-1, y.shape[-2], rows, y.shape[-1] // rows]), [0, 2, 1, 3])


def _plane_by_plane(x: Tensor, w: Tensor, strides: tuple[int, ...], padding: str, finish: Finish) -> Tensor:
    """Without oneDNN, 3D kernels are slow. The planes that a window spans become channels of one 2D convolution."""
    size, stride = w.shape[0], strides[0]
    batch, depth, height, width, channels = shape_of(x)
    x = tf.reshape(x, [batch, depth, height * width * channels])  # slices of fewer axes are much faster
    if padding == "SAME":
        x = tf.pad(x, [[0, 0], same_padding(depth, size, stride), [0, 0]])
    starts = shape_of(x)[1] - size + 1
    planes = [tf.reshape(x[:, at : at + starts : stride], [-1, height, width, channels]) for at in range(size)]
    y = finish(tf.nn.conv2d(tf.concat(planes, -1), tf.concat(tf.unstack(w), -2), strides[1:], padding))
    return tf.reshape(y, [batch, (starts - 1) // stride + 1, *shape_of(y)[1:]])
