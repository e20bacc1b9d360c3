"""Define the leaves of a graph, and the primitives that stand for many TensorFlow operations at once."""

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

_MOST_EAGER_STEPS = 50  # of a recurrent layer. With more, a graph is faster even for one run.


@dataclass(frozen=True, eq=False)
class Input(Primitive):
    """An Input is one of the model's inputs.

    Attributes:
        key: its name.
        role: set if the input is a mask wherever it meets a signal.
        guessed: whether only its dtype suggests that role.
    """

    key: str
    role: Role | None = None
    guessed: bool = False


@dataclass(frozen=True, eq=False)
class Constant(Primitive):
    """A Constant is an array that is written into the model's code."""

    contents: np.ndarray
    dtype: tf.DType

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        return [tf.constant(self.contents, self.dtype)]


@dataclass(frozen=True, eq=False)
class Captured(Primitive):
    """A Captured is an eager tensor that the model closes over."""

    tensor: Tensor

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        return [tf.cast(self.tensor, work_dtype(self.tensor.dtype))]


@dataclass(frozen=True, eq=False)
class Handle(Captured):
    """A Handle refers to a `variable`, or else to a lookup table. The contents of both may change."""

    variable: tf.Variable | None = None

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        return [self.tensor]


@dataclass(frozen=True, eq=False)
class Derived(Primitive):
    """A Derived computes what a rewritten node reads, such as a folded kernel. It carries no relevance."""

    function: Callable[..., Tensor]

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        return [self.function(*tensors)]


def derive(node: Node, function: Callable[..., Tensor], *inputs: Value) -> Node:
    """Return a node that computes `function(*inputs)`, in the same layer as `node`."""
    level = max((value.level for value in inputs), default=Level.FIXED)
    return node.beside(Derived(function), inputs, Value(node.output.dtype, tf.TensorShape(None), level))


class Fused(Primitive):
    """A Fused primitive stands for a known layer. It keeps samples apart, and makes a signal even of ids."""


@dataclass(frozen=True, eq=False)
class LinearLayer(Fused):
    """A LinearLayer is a dense layer, a convolution or the like, without its activation.

    It reads x, the weights w and perhaps a bias, which broadcasts against the output.
    """

    map: LinearMap
    kind: Kind
    label: str = "linear"
    units: tuple[int, ...] = ()  # the output's axes, from the end, that come from w, if they are not its channels
    folded: Call | None = None  # the batch norm that was folded into the weights
    patches: Patches | None = None  # if x lists the patches of a picture
    copies: bool = False  # whether its kernel is fixed, and only cuts out those patches

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        x, w, *bias = tensors
        return [self.map.affine(as_dtype(x, w.dtype), w, bias[0] if bias else None)]

    def output_shape(self, *shapes: tf.TensorShape) -> tf.TensorShape | None:
        return self.map.output_shape(*shapes[:2])


@dataclass(frozen=True, eq=False)
class Pool(Primitive):
    """A Pool takes the maximum or the average of each window."""

    map: Pooling
    kind: Kind

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        x = tensors[0]
        if self.kind is Kind.MAX_POOL:
            return [self.map.maximum(x)]
        return [self.map.forward(x, 1)]


@dataclass(frozen=True, eq=False)
class BatchNorm(Fused):
    """A BatchNorm reads x, and a scale and a shift for each channel along `axis`."""

    axis: int

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        x, scale, shift = tensors
        return [x * along(scale, self.axis, x.shape.rank) + along(shift, self.axis, x.shape.rank)]

    def output_shape(self, *shapes: tf.TensorShape) -> tf.TensorShape:
        return shapes[0]


@dataclass(frozen=True, eq=False)
class Norm(Fused):
    """A Norm normalises each sample by its own statistics, as a layer norm does.

    It reads x, a scale and a shift. The scale holds the divisor, which relevance treats as a constant.
    """

    centred_axes: tuple[int, ...] = ()
    of_tokens: bool = False  # whether each vector along the last axis is normalised by itself

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        x, scale, shift = tensors
        centred = x - tf.reduce_mean(x, self.centred_axes, keepdims=True) if self.centred_axes else x
        return [centred * scale + shift]


@dataclass(frozen=True, eq=False)
class Recurrent(Fused):
    """A Recurrent runs a cell over a sequence, and makes each state at every time step.

    It reads x, the mask, three weights and the initial states.
    """

    cell: cells.Cell

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        def run(
            x: Tensor, mask: Tensor, kernel: Tensor, recurrent_kernel: Tensor, bias: Tensor, *states: Tensor
        ) -> list[Tensor]:
            return cells.run(self.cell, x, mask, cells.CellWeights(kernel, recurrent_kernel, bias), states)

        if tf.executing_eagerly() and tensors[0].shape[1] > _MOST_EAGER_STEPS:
            return tf.function(run, autograph=False).get_concrete_function(*tensors)(*tensors)
        return run(*tensors)


@dataclass(frozen=True, eq=False)
class OfScores(Primitive):
    """These primitives are functions of the scores in their first operand, along `axes`.

    The result is still computed as the model wrote it, with whatever guards against 0 that has: the primitive
    `original` makes it from the other operands.
    """

    axes: tuple[int, ...]
    original: Primitive

    def compute(self, *tensors: Tensor) -> Sequence[Tensor]:
        return self.original.compute(*tensors[1:])


class Softmax(OfScores):
    """A Softmax turns scores into probabilities."""


class LogSoftmax(OfScores):
    """A LogSoftmax turns scores into the logarithms of probabilities."""


class LogSumExp(OfScores):
    """A LogSumExp is the logarithm of a softmax's divisor, which is a smooth maximum of the scores."""


@dataclass(frozen=True)
class Slot:
    """A Slot stands for one of a node's inputs or outputs in a nested structure."""

    place: int
    dtype: tf.DType


@dataclass(frozen=True, eq=False)
class Registered(Primitive):
    """A Registered is a layer for which the user has given `propagate`.

    `x` and `y` are the layer's arguments and results, with slots in place of tensors.
    """

    call_layer: Callable[..., list[Tensor]]
    propagate: Callable[..., Nest]
    x: Nest
    y: Nest

    def compute(self, *tensors: Tensor) -> list[Tensor]:
        return self.call_layer(*tensors)


@dataclass(frozen=True, eq=False)
class Refused(Primitive):
    """A Refused stands for something that cannot even be run again, and says why.

    It is `registrable` if `lrp.register` is another fix.
    """

    reason: str
    fix: str
    registrable: bool = False
