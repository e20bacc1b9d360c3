"""Rebuild the TensorFlow operations that Keras 2 stored as layers, such as `x + y`.

An operation becomes one of `keras.ops` where that is possible, and a `TFOpLambda` layer otherwise. Only arithmetic is
ever called.
"""

import operator
import re
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from keras import KerasTensor, ops
from numpy.typing import ArrayLike

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._io.models.advice import REBUILD

OPERATION_LAYERS = ("TFOpLambda", "SlicingOpLambda")
TensorFunction = Callable[..., KerasTensor]

# A file must not be able to call what reads files or runs code. Of tf.nn, a candidate sampler reads a vocabulary.
_ARITHMETIC = re.compile(
    r"(compat\.v1\.)?((math|nn|linalg|signal|image)\.(?!\w*sampler)[a-z]\w*"
    r"|__operators__\.(add|eq|ne|getitem)|(ones|zeros)(_like)?"
    r"|batch_to_space|broadcast_to|cast|clip_by_(norm|value)|concat|convert_to_tensor|einsum|expand_dims|fill|gather(_nd)?"
    r"|identity|norm|one_hot|pad|range|realdiv|repeat|reshape|reverse|roll|sequence_mask|shape|size|slice"
    r"|space_to_batch(_nd)?|split|squeeze|(un)?stack|stop_gradient|strided_slice|tensordot|tile|transpose|where)"
)


def _binary(operation: TensorFunction) -> TensorFunction:
    """Let an operation on two tensors also take a constant list, which gets the dtype of the other side."""

    def apply(x: KerasTensor, y: KerasTensor) -> KerasTensor:
        dtype = x.dtype if hasattr(x, "dtype") else y.dtype
        if isinstance(x, list | tuple):
            x = np.asarray(x, dtype)
        if isinstance(y, list | tuple):
            y = np.asarray(y, dtype)
        return operation(x, y)

    return apply


def _slice(x: KerasTensor, slice_spec: object) -> KerasTensor:
    """Index a tensor. Keras 2 stored each slice as a dict."""
    parts = slice_spec if isinstance(slice_spec, list | tuple) else [slice_spec]
    index = [slice(part["start"], part["stop"], part["step"]) if isinstance(part, dict) else part for part in parts]
    return x[tuple(index)]


def _bias_add(x: KerasTensor, bias: ArrayLike, data_format: str = "NHWC") -> KerasTensor:
    axes_after_channels = len(x.shape) - 2 if data_format.startswith("NC") else 0
    bias_shape = [-1] + [1] * axes_after_channels
    return ops.add(x, np.asarray(bias, x.dtype).reshape(bias_shape))


_OPERATORS: dict[str, TensorFunction] = {"add": operator.add, "eq": operator.eq, "ne": operator.ne, "getitem": _slice}
# The translations into `keras.ops`, by the name of TensorFlow's function.
_TRANSLATIONS: dict[str, TensorFunction] = {
    "__operators__.add": _binary(ops.add),
    "__operators__.getitem": _slice,
    "cast": ops.cast,
    "concat": lambda x, axis: ops.concatenate(x if isinstance(x, list) else [x], axis),
    "expand_dims": ops.expand_dims,
    "math.add": _binary(ops.add),
    "math.divide": _binary(ops.divide),
    "math.multiply": _binary(ops.multiply),
    "math.reduce_max": ops.max,
    "math.reduce_mean": ops.mean,
    "math.reduce_sum": ops.sum,
    "math.sigmoid": ops.sigmoid,
    "math.subtract": _binary(ops.subtract),
    "math.tanh": ops.tanh,
    "math.truediv": _binary(ops.divide),
    "nn.bias_add": _bias_add,
    "nn.relu": ops.relu,
    "nn.relu6": ops.relu6,
    "nn.silu": ops.silu,
    "nn.softmax": ops.softmax,
    "reshape": lambda x, shape: ops.reshape(x, shape),
    "squeeze": ops.squeeze,
    "transpose": lambda x, perm=None, conjugate=False: ops.transpose(x, perm),
}


@keras.saving.register_keras_serializable("lrp")
class TFOpLambda(keras.Layer):
    """A TFOpLambda calls TensorFlow's function itself.

    Args:
        function: the function's name without "tf.", such as "math.cumsum".
        arguments: its first argument, and a dict of its keyword arguments. They have the placeholder `{"tensor": n}`
            where the layer's nth input belongs.
    """

    def __init__(self, function: str, arguments: list[Nest], **options: object) -> None:
        super().__init__(**options | {"autocast": False})
        if not _ARITHMETIC.fullmatch(function):
            raise Error(f"layer '{self.name}' is the operation tf.{function}, which has no translation. {REBUILD}")
        self.function = function
        self.arguments = arguments

    def call(self, tensors: list[tf.Tensor]) -> Nest:
        x, options = _fill_placeholders(self.arguments, tensors)
        if self.function.startswith("__operators__."):
            python_operator = _OPERATORS[self.function.removeprefix("__operators__.")]
            return python_operator(x, *options.values())
        function = operator.attrgetter(self.function)(tf)
        return function(x, **options)

    def get_config(self) -> dict[str, object]:
        return super().get_config() | {"function": self.function, "arguments": self.arguments}


def _with_placeholders(arguments: Nest, tensors: list[KerasTensor]) -> Nest:
    """Return the arguments with a placeholder for each tensor, and append those tensors to the list."""
    if keras.backend.is_keras_tensor(arguments):
        tensors.append(arguments)
        return {"tensor": len(tensors) - 1}
    if isinstance(arguments, dict):
        return {key: _with_placeholders(part, tensors) for key, part in arguments.items()}
    if isinstance(arguments, list | tuple):
        return [_with_placeholders(part, tensors) for part in arguments]
    return arguments


def _fill_placeholders(arguments: Nest, tensors: list[tf.Tensor]) -> Nest:
    """Return the arguments with each placeholder replaced by its tensor."""
    if isinstance(arguments, dict):
        if list(arguments) == ["tensor"]:
            return tensors[arguments["tensor"]]
        return {key: _fill_placeholders(part, tensors) for key, part in arguments.items()}
    if isinstance(arguments, list | tuple):
        return [_fill_placeholders(part, tensors) for part in arguments]
    return arguments


def make_operation(settings: dict[str, str]) -> TensorFunction:
    """Return a function that applies the operation of this layer to symbolic tensors."""

    def apply(x: Nest, /, **options: Nest) -> KerasTensor:
        options.pop("name", None)
        # A translation is preferred, since any Keras 3 loads it again. It takes tensors only as `x` and `y`.
        translation = _TRANSLATIONS.get(settings["function"].removeprefix("compat.v1."))
        other_arguments = keras.tree.flatten([value for key, value in options.items() if key != "y"])
        if translation and not any(map(keras.backend.is_keras_tensor, other_arguments)):
            return translation(x, **options)

        tensors: list[KerasTensor] = []
        arguments = _with_placeholders([x, options], tensors)
        layer = TFOpLambda(settings["function"], arguments, name=settings["name"])
        if not tensors:  # as from tf.einsum
            raise Error(f"the inputs of layer '{layer.name}' were left out when the model was saved. {REBUILD}")
        return layer(tensors)

    return apply
