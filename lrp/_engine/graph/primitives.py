"""The leaves of a graph, and the primitives that stand for many TensorFlow operations at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from lrp._base.kinds import Kind
from lrp._base.nest import Nest
from lrp._base.roles import Role
from lrp._base.tensors import Tensor, along, as_dtype, work_dtype
from lrp._engine.graph.graph import Call, Level, Node, Primitive, Value
from lrp._engine.linear import cells
from lrp._engine.linear.base import LinearMap
from lrp._engine.linear.patches import Patches
from lrp._engine.linear.pooling import Pooling


@dataclass(frozen=True, eq=False)
class Input(Primitive):
    """`role` is there if the input is a mask wherever it meets a signal. `guessed` if only its dtype says so."""

    key: str
    role: Role | None = None
    guessed: bool = False


@dataclass(frozen=True, eq=False)
class Constant(Primitive):
    contents: np.ndarray
    dtype: tf.DType

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        return [tf.constant(self.contents, self.dtype)]


@dataclass(frozen=True, eq=False)
class Captured(Primitive):
    """An eager tensor that the model closes over."""

    tensor: Tensor

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        return [self.tensor if isinstance(self, Handle) else tf.cast(self.tensor, work_dtype(self.tensor.dtype))]


class Handle(Captured):
    """That of a variable or a lookup table, whose contents may change."""


@dataclass(frozen=True, eq=False)
class Derived(Primitive):
    """Something for a rewritten node to read, such as a folded kernel. It carries no relevance."""

    function: Callable[..., Tensor]

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        return [self.function(*tensors)]


def derive(node: Node, function: Callable[..., Tensor], *inputs: Value) -> Node:
    level = max((value.level for value in inputs), default=Level.FIXED)
    return node.beside(Derived(function), inputs, Value(node.output.dtype, tf.TensorShape(None), level))


class Fused(Primitive):
    """What a known layer is traced as. It treats each sample by itself, and makes a signal even of ids."""


@dataclass(frozen=True, eq=False)
class LinearLayer(Fused):
    """Reads x, w and perhaps a bias, which broadcasts against the output."""

    map: LinearMap
    kind: Kind
    label: str = "linear"
    units: tuple[int, ...] = ()  # the output's axes, from the end, that come from w, if they are not its channels
    folded: Call | None = None  # a batch norm
    patches: Patches | None = None  # if x lists the patches of a picture
    copies: bool = False  # whether its kernel is fixed, and only cuts out those patches

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        x, w, *bias = tensors
        return [self.map.affine(as_dtype(x, w.dtype), w, bias[0] if bias else None)]

    def output_shape(self, *shapes: tf.TensorShape) -> tf.TensorShape | None:
        return self.map.output_shape(*shapes[:2])


@dataclass(frozen=True, eq=False)
class Pool(Primitive):
    map: Pooling
    kind: Kind

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        return [self.map.maximum(tensors[0]) if self.kind is Kind.MAX_POOL else self.map.forward(tensors[0], 1)]


@dataclass(frozen=True, eq=False)
class BatchNorm(Fused):
    """Reads x, and a scale and a shift for each channel along `axis`."""

    axis: int

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        x, scale, shift = tensors
        return [x * along(scale, self.axis, x.shape.rank) + along(shift, self.axis, x.shape.rank)]

    def output_shape(self, *shapes: tf.TensorShape) -> tf.TensorShape:
        return shapes[0]


@dataclass(frozen=True, eq=False)
class Norm(Fused):
    """Reads x, a scale and a shift. The scale holds the divisor, which relevance treats as a constant."""

    centred_axes: tuple[int, ...] = ()
    of_tokens: bool = False  # whether each vector along the last axis is normalised by itself

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        x, scale, shift = tensors
        centred = x - tf.reduce_mean(x, self.centred_axes, keepdims=True) if self.centred_axes else x
        return [centred * scale + shift]


@dataclass(frozen=True, eq=False)
class Recurrent(Fused):
    """Reads x, the mask, three weights and the initial states. Makes each state at every time step."""

    cell: cells.Cell

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        def run(x: Tensor, mask: Tensor, *rest: Tensor) -> list[Tensor]:
            return cells.run(self.cell, x, mask, cells.Weights(*rest[:3]), rest[3:])

        if tf.executing_eagerly() and tensors[0].shape[1] > 50:  # then a graph is faster, even for one run
            return tf.function(run, autograph=False).get_concrete_function(*tensors)(*tensors)
        return run(*tensors)


@dataclass(frozen=True, eq=False)
class OfScores(Primitive):
    """A function of its first operand along `axes`.

    It is still computed as the model wrote it, with whatever guards against 0 that has: by `written`, from the others.
    """

    axes: tuple[int, ...]
    written: Primitive

    def compute(self, *tensors: Tensor) -> Sequence[Tensor]:
        return self.written.compute(*tensors[1:])


class Softmax(OfScores): ...


class LogSoftmax(OfScores): ...


class LogSumExp(OfScores): ...


@dataclass(frozen=True)
class Slot:
    """Stands in a structure for one of a node's inputs or outputs."""

    place: int
    dtype: tf.DType


@dataclass(frozen=True, eq=False)
class Registered(Primitive):
    """A layer for which the user has given `propagate`. `x` and `y` are its arguments and results, as slots."""

    call_layer: Callable[..., list[Tensor]]
    propagate: Callable[..., Nest]
    x: Nest
    y: Nest

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        return self.call_layer(*tensors)


@dataclass(frozen=True, eq=False)
class Refused(Primitive):
    """Something that cannot even be run again. `registrable` if `lrp.register` is another fix."""

    reason: str
    fix: str
    registrable: bool = False
