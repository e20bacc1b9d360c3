"""Products with a matrix, and the other maps that are not windows."""

from dataclasses import dataclass

import tensorflow as tf

from lrp._base.private_api import in_xla
from lrp._base.tensors import Tensor, along, shape_of, unbroadcast
from lrp._engine.linear.base import LinearMap

_VOCABULARY = 8192  # so many outputs are worth a look at which rows have any relevance


@dataclass(frozen=True)
class Matrix(LinearMap):
    """The last axis of x times a matrix."""

    transposed: bool = False

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        return _rows_times(x, w, self.transposed)

    def transpose(self, s: Tensor, w: Tensor, x: Tensor) -> Tensor:
        if (s.shape[-1] or 0) < _VOCABULARY or in_xla():
            return _rows_times(s, w, not self.transposed)
        used = tf.where(tf.reduce_any(s != 0, -1))  # relevance mostly starts at one position of many
        rows = _rows_times(tf.gather_nd(s, used), w, not self.transposed)
        return tf.ensure_shape(tf.scatter_nd(used, rows, tf.shape(x, tf.int64)), x.shape)

    def output_shape(self, x: tf.TensorShape, w: tf.TensorShape) -> tf.TensorShape | None:
        return x[:-1] + [w[0 if self.transposed else 1]] if x.rank else None

    def kernel_scale(self, scale: Tensor, w: Tensor) -> Tensor:
        return scale[:, None] if self.transposed else scale

    def channel_axes(self, rank: int) -> tuple[int, ...]:
        return (rank - 1,)


def _rows_times(x: Tensor, w: Tensor, transposed: bool) -> Tensor:
    if x.shape.rank == 2:
        return tf.matmul(x, w, transpose_b=transposed)
    *leading, last = shape_of(x)
    rows = tf.matmul(tf.reshape(x, [-1, last]), w, transpose_b=transposed)
    return tf.reshape(rows, [*leading, shape_of(rows)[-1]])


@dataclass(frozen=True)
class Einsum(LinearMap):
    """A product written as an equation, with x as its first operand."""

    equation: str

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        return tf.einsum(self.equation, x, w)

    def kernel_scale(self, scale: Tensor, w: Tensor) -> Tensor:
        return along(scale, self._kernel_labels.index(self.equation[-1]), w.shape.rank)

    def channel_axes(self, rank: int) -> tuple[int, ...]:
        labels = self._kernel_labels
        return (rank - 1,) if self.equation[-1] in labels and "." not in labels else ()

    @property
    def _kernel_labels(self) -> str:
        return self.equation.split("->")[0].split(",")[1]


@dataclass(frozen=True)
class Diagonal(LinearMap):
    """Each input times its own weight."""

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        return x * w

    def transpose(self, s: Tensor, w: Tensor, x: Tensor) -> Tensor:
        return unbroadcast(s * w, x)


@dataclass(frozen=True)
class Centring(LinearMap):
    """scale · (x − mean x). An output weighs its own input by w[0], and each other input along `axes` by w[1]."""

    axes: tuple[int, ...]

    def weights(self, x: Tensor, scale: Tensor) -> Tensor:
        count = tf.cast(tf.reduce_prod(tf.gather(tf.shape(x), self.axes)), x.dtype)
        return tf.stack([scale - scale / count, -scale / count])

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        return w[0] * x + w[1] * self._others(x)

    def transpose(self, s: Tensor, w: Tensor, x: Tensor) -> Tensor:
        return w[0] * s + self._others(w[1] * s)

    def _others(self, a: Tensor) -> Tensor:
        return tf.reduce_sum(a, self.axes, keepdims=True) - a


@dataclass(frozen=True)
class Terms(LinearMap):
    """A weighted sum of tensors that are stacked along the last axis."""

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        return tf.reduce_sum(x * w, -1)

    def transpose(self, s: Tensor, w: Tensor, x: Tensor) -> Tensor:
        return s[..., None] * w


@dataclass(frozen=True)
class Joint(LinearMap):
    """The sum of several maps, each times a gate, as one map of their flattened and joined inputs and kernels."""

    maps: tuple[LinearMap, ...]
    inputs: tuple[Tensor, ...]
    kernels: tuple[Tensor, ...]
    gates: tuple[Tensor, ...]

    def join_inputs(self, parts: tuple[Tensor, ...]) -> Tensor:
        return tf.concat([tf.reshape(part, [tf.shape(part)[0], _row_size(part)]) for part in parts], 1)

    def split_inputs(self, x: Tensor) -> list[Tensor]:
        parts = tf.split(x, [_row_size(like) for like in self.inputs], 1)
        return [tf.reshape(part, shape_of(like)) for part, like in zip(parts, self.inputs, strict=True)]

    def join_kernels(self) -> Tensor:
        return tf.concat([tf.reshape(kernel, [-1]) for kernel in self.kernels], 0)

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        parts = zip(self.maps, self.gates, self.split_inputs(x), self._split_kernels(w), strict=True)
        return tf.add_n([gate * map.forward(x, w) for map, gate, x, w in parts])

    def transpose(self, s: Tensor, w: Tensor, x: Tensor) -> Tensor:
        parts = zip(self.maps, self.gates, self.inputs, self._split_kernels(w), strict=True)
        return self.join_inputs(tuple(map.transpose(gate * s, w, x) for map, gate, x, w in parts))

    def _split_kernels(self, w: Tensor) -> list[Tensor]:
        parts = tf.split(w, [kernel.shape.num_elements() for kernel in self.kernels])
        return [tf.reshape(part, kernel.shape) for part, kernel in zip(parts, self.kernels, strict=True)]


def _row_size(a: Tensor) -> Tensor:
    return a.shape[1:].num_elements() or tf.reduce_prod(tf.shape(a)[1:])
