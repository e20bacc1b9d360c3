"""Keep the weights of known layers out of the traced function, in which every operation takes its time."""

from collections.abc import Callable
from dataclasses import dataclass

import keras
import tensorflow as tf

from lrp._base import private_api
from lrp._base.tensors import Tensor, work_dtype


@dataclass(frozen=True, eq=False)
class Stored:
    """A Stored is an operand that is a function of some variables. It has the shape and dtype of the first."""

    function: Callable[..., Tensor]
    variables: tuple[tf.Variable, ...]

    @property
    def shape(self) -> tf.TensorShape:
        return self.variables[0].shape

    @property
    def dtype(self) -> tf.DType:
        return self.variables[0].dtype

    def read(self, *sources: Tensor) -> Tensor:
        """Compute the operand. Each source is a variable's handle, or what the model has just assigned to it."""
        tensors = [
            tf.raw_ops.ReadVariableOp(resource=x, dtype=self.dtype) if x.dtype == tf.resource else x for x in sources
        ]
        for tensor in filter(tf.is_symbolic_tensor, tensors):
            tensor.set_shape(self.shape)
        return self.function(*tensors)


Operand = Tensor | Stored


def stored(layer: keras.Layer, *weights: Tensor, function: Callable[..., Tensor] = lambda w: w) -> Operand:
    """Return a function of a layer's weights as an operand, in the precision that we compute in.

    It is computed at once in eager mode, or if a weight needs a cast or is no plain variable.
    """
    dtype = work_dtype(tf.as_dtype(layer.compute_dtype))
    values = [w.value if isinstance(w, keras.Variable) else w for w in weights]
    if not tf.executing_eagerly() and all(private_api.is_plain_variable(x) and x.dtype == dtype for x in values):
        return Stored(function, tuple(values))
    return function(*(tf.cast(w, dtype) for w in weights))


def as_tensor(x: Operand) -> Tensor:
    if isinstance(x, Stored):
        return x.function(*map(tf.convert_to_tensor, x.variables))
    return tf.convert_to_tensor(x)
