"""A plain channels-last convolution and its transpose, each in the form that this machine's kernels run fastest."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from lrp._tensorflow import cpu_kernels
from lrp._tensors import Tensor, pull_back, shape_of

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
    if len(strides) == 3 and not _on_onednn(x) and cpu_kernels():
        return pull_back(lambda x: [_plane_by_plane(x, w, strides, padding, unchanged)], [x], [s])[0]
    result = tf.nn.conv_transpose(s, w, shape_of(x), strides, padding)
    result.set_shape(x.shape)
    return result


def same_padding(length: Any, span: int, stride: int) -> list[Any]:
    """The cells that the padding "SAME" puts before and after an axis."""
    total = span - 1 - (length - 1) % stride
    total = max(total, 0) if isinstance(total, int) else tf.maximum(total, 0)
    return [total // 2, total - total // 2]


def _on_onednn(x: Tensor) -> bool:
    return cpu_kernels() == "onednn" and x.dtype == tf.float32


def _is_pointwise(w: Tensor, strides: tuple[int, ...]) -> bool:
    return max(w.shape[:-2]) == max(strides) == 1


def _plane_by_plane(x: Tensor, w: Tensor, strides: tuple[int, ...], padding: str, finish: Finish) -> Tensor:
    """Without oneDNN, 3D kernels are slow. The planes that a window spans become channels of one 2D convolution."""
    size, stride = w.shape[0], strides[0]
    if padding == "SAME":
        x = tf.pad(x, [[0, 0], same_padding(shape_of(x)[1], size, stride), [0, 0], [0, 0], [0, 0]])
    starts = shape_of(x)[1] - size + 1
    planes = tf.concat([x[:, offset : offset + starts : stride] for offset in range(size)], -1)
    batch, depth, *plane = shape_of(planes)
    y = finish(tf.nn.conv2d(tf.reshape(planes, [-1, *plane]), tf.concat(tf.unstack(w), -2), strides[1:], padding))
    return tf.reshape(y, [batch, depth, *shape_of(y)[1:]])
