"""The TensorFlow operations that Keras 2 stored as layers, such as `x + y`. Only arithmetic is ever called."""

import operator
import re
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import KerasTensor, ops
from numpy.typing import ArrayLike

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._io.models.fixes import REBUILD

OPERATION_LAYERS = ("TFOpLambda", "SlicingOpLambda")
Operation = Callable[..., KerasTensor]

# A file must not be able to call what reads files or runs code. Of tf.nn, a candidate sampler reads a vocabulary.
_ARITHMETIC = re.compile(
    r"(compat\.v1\.)?((math|nn|linalg|signal|image)\.(?!\w*sampler)[a-z]\w*"
    r"|__operators__\.(add|eq|ne|getitem)|(ones|zeros)(_like)?"
    r"|batch_to_space|broadcast_to|cast|clip_by_(norm|value)|concat|convert_to_tensor|einsum|expand_dims|fill|gather(_nd)?"
    r"|identity|norm|one_hot|pad|range|realdiv|repeat|reshape|reverse|roll|sequence_mask|shape|size|slice"
    r"|space_to_batch(_nd)?|split|squeeze|(un)?stack|stop_gradient|strided_slice|tensordot|tile|transpose|where)"
)
_OPERATORS = {"add": operator.add, "eq": operator.eq, "ne": operator.ne}


def _binary(operation: Operation) -> Operation:
    def apply(x: KerasTensor, y: KerasTensor) -> KerasTensor:
        dtype = x.dtype if hasattr(x, "dtype") else y.dtype
        return operation(*(np.asarray(side, dtype) if isinstance(side, list | tuple) else side for side in (x, y)))

    return apply


def _slice(x: KerasTensor, slice_spec: object) -> KerasTensor:
    def index(part: object) -> object:
        return slice(part["start"], part["stop"], part["step"]) if isinstance(part, dict) else part

    return x[tuple(map(index, slice_spec if isinstance(slice_spec, list | tuple) else [slice_spec]))]


def _bias_add(x: KerasTensor, bias: ArrayLike, data_format: str = "NHWC") -> KerasTensor:
    trailing = len(x.shape) - 2 if data_format.startswith("NC") else 0
    return ops.add(x, np.asarray(bias, x.dtype).reshape(-1, *[1] * trailing))


_OPERATIONS: dict[str, Operation] = {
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
    """Calls TensorFlow's function itself. `arguments` has `{"tensor": n}` in the place of the layer's nth input."""

    def __init__(self, function: str, arguments: list[Nest], **options: Any) -> None:
        super().__init__(**options | {"autocast": False})
        if not _ARITHMETIC.fullmatch(function):
            raise Error(f"layer '{self.name}' is the operation tf.{function}, which has no translation. {REBUILD}")
        self.function, self.arguments = function, arguments

    def call(self, tensors: list[tf.Tensor]) -> Nest:
        x, options = _replaced(self.arguments, lambda part: tensors[part["tensor"]] if _is_place(part) else part)
        if (name := self.function.removeprefix("__operators__.")) != self.function:
            return _OPERATORS.get(name, _slice)(x, *options.values())
        return operator.attrgetter(name)(tf)(x, **options)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"function": self.function, "arguments": self.arguments}


def _is_place(part: object) -> bool:
    return isinstance(part, dict) and list(part) == ["tensor"]


def _replaced(structure: Nest, replace: Callable[[Nest], Nest]) -> Nest:
    if (new := replace(structure)) is not structure or not isinstance(structure, dict | list | tuple):
        return new
    if isinstance(structure, dict):
        return {key: _replaced(part, replace) for key, part in structure.items()}
    return [_replaced(part, replace) for part in structure]


def make_operation(config: dict[str, str]) -> Operation:
    def apply(x: Nest, /, **options: Nest) -> KerasTensor:
        options.pop("name", None)
        translation = _OPERATIONS.get(config["function"].removeprefix("compat.v1."))
        settings = keras.tree.flatten([value for key, value in options.items() if key != "y"])
        if translation and not any(map(keras.backend.is_keras_tensor, settings)):  # which any Keras 3 loads again
            return translation(x, **options)
        tensors: list[KerasTensor] = []

        def place(part: Nest) -> Nest:
            if not keras.backend.is_keras_tensor(part):
                return part
            tensors.append(part)
            return {"tensor": len(tensors) - 1}

        layer = TFOpLambda(config["function"], _replaced([x, options], place), name=config["name"])
        if not tensors:  # as from tf.einsum
            raise Error(f"the inputs of layer '{layer.name}' were left out when the model was saved. {REBUILD}")
        return layer(tensors)

    return apply
