"""Weights as operands that stay out of the traced function, in which every operation takes its time."""

from collections.abc import Callable
from dataclasses import dataclass

import keras
import tensorflow as tf

from lrp._base import private_api
from lrp._base.tensors import Tensor, work_dtype


@dataclass(frozen=True, eq=False)
class Stored:
    """A function of some variables, shaped like the first."""

    function: Callable[..., Tensor]
    variables: tuple[tf.Variable, ...]

    @property
    def shape(self) -> tf.TensorShape:
        return self.variables[0].shape

    @property
    def dtype(self) -> tf.DType:
        return self.variables[0].dtype

    def read(self, *sources: Tensor) -> Tensor:
        """Each source is a variable's handle, or what the model has just assigned to it."""
        tensors = [
            tf.raw_ops.ReadVariableOp(resource=x, dtype=self.dtype) if x.dtype == tf.resource else x for x in sources
        ]
        for tensor in filter(tf.is_symbolic_tensor, tensors):
            tensor.set_shape(self.shape)
        return self.function(*tensors)


Operand = Tensor | Stored


def stored(layer: keras.Layer, *weights: Tensor, function: Callable[..., Tensor] = lambda w: w) -> Operand:
    """A function of a layer's weights, in the precision that we compute in."""
    dtype = work_dtype(tf.as_dtype(layer.compute_dtype))
    values = [w.value if isinstance(w, keras.Variable) else w for w in weights]
    if not tf.executing_eagerly() and all(private_api.is_plain_variable(x) and x.dtype == dtype for x in values):
        return Stored(function, tuple(values))
    return function(*(tf.cast(w, dtype) for w in weights))


def as_tensor(x: Operand) -> Tensor:
    return x.function(*map(tf.convert_to_tensor, x.variables)) if isinstance(x, Stored) else tf.convert_to_tensor(x)
