"""Checks on a real sample that the graph computes what the model does, and that samples do not mix."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lrp._trace import ops
from lrp._trace.graph import Call, Node, Run, Value, literal
from lrp._trace.record import Substitution

# Of the largest value. Sums in another order differ by much more than one rounding.
_TOLERANCE = {"float64": 1e-6, "float32": 1e-3, "float16": 5e-2, "bfloat16": 2e-1}
_NO_KERNEL = (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError, tf.errors.NotFoundError)


def unreproduced(substitutions: list[Substitution], needed: set[Node], example: Run) -> Iterator[Call]:
    """The known layers whose own output, on the same input, is not what their primitives give."""
    for substitution in substitutions:
        call, layer = substitution.call, substitution.call.layer
        values = keras.tree.flatten(call.outputs)
        if isinstance(layer, keras.layers.TimeDistributed | keras.layers.Bidirectional):
            continue  # they only move data, and the layers inside them are checked
        if not any(value.node in needed for value in values):
            continue
        args, kwargs = keras.tree.map_structure(partial(_argument, layer, example), substitution.arguments)
        try:
            theirs = keras.tree.flatten(layer(*args, **kwargs))
        except _NO_KERNEL:
            continue  # Keras itself cannot run this layer here, as with channels-first data on many CPUs
        tolerance = _TOLERANCE.get(layer.compute_dtype, 1e-3)
        scale = max(_largest(x) for x in keras.tree.flatten(args)[:1]) if args else 0
        for value, their in zip(values, theirs, strict=True):
            if not close(example[value], their, tolerance, floor=1e-3 * scale):
                yield call
                break


def _argument(layer: keras.Layer, example: Run, item: Any) -> Any:
    if not isinstance(item, Value):
        return item
    return tf.cast(example[item], layer.compute_dtype) if item.dtype.is_floating else example[item]


def _largest(a: Any) -> float:
    magnitudes = np.abs(np.asarray(a, np.float64))
    return float(magnitudes[np.isfinite(magnitudes)].max(initial=0))


def close(a: Any, b: Any, tolerance: float, floor: float = 0) -> bool:
    """Equal to within a share of the largest value. Cells that overflowed say nothing."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    if a.shape != b.shape:
        return False
    with np.errstate(invalid="ignore"):
        return _largest(a - b) <= tolerance * max(_largest(b), floor) + (1e-6 if tolerance > 1e-2 else 0)


def may_mix_samples(nodes: list[Node]) -> bool:
    """Whether hand-written code combines cells in a way that could cross the batch axis."""
    harmless = ops.ELEMENTWISE | {"Linear", "Pool", "BatchNorm", "Norm", "Recurrent"}
    return any(node.op not in harmless and node.outputs[0].live and not _is_stock(node.call.layer) for node in nodes)


def _is_stock(layer: keras.Layer) -> bool:
    generic = isinstance(layer, keras.Model | keras.layers.Lambda)
    return not generic and getattr(keras.layers, type(layer).__name__, None) is type(layer)


def mixing_call(nodes: list[Node], output: Value, alone: Run, in_company: Run) -> Call | None:
    """Where the first sample's activations come to depend on the second sample, if its output does."""

    def changed(value: Value) -> bool:
        one, two = alone[value], in_company[value]
        if not value.dtype.is_floating or one.shape[1:] != two.shape[1:] or not one.shape.rank:
            return False
        return not close(two[: one.shape[0]], one, 1e-2)

    if in_company[output].shape[0] != alone[output].shape[0] and not changed(output):
        return None
    return next(
        (node.call for node in nodes if node.outputs[0].live and changed(node.outputs[0])), output.producer.call
    )


def reorders_samples(nodes: list[Node]) -> bool:
    """Whether some tensor may not hold its samples one after another along its first axis."""

    def reorders(node: Node) -> bool:
        rank = node.outputs[0].shape.rank
        if node.op == "Transpose":
            return (order := literal(node.inputs[1])) is None or order[0] != 0
        if node.op == "ConcatV2":
            return (axis := literal(node.inputs[-1])) is None or axis % rank == 0
        if node.op == "Pack":
            return node.attrs["axis"] % rank == 0
        if node.op == "Tile":
            return (multiples := literal(node.inputs[1])) is None or multiples[0] != 1
        return node.op in ("SpaceToBatchND", "Einsum") and (node.op != "Einsum" or _moves_first_axis(node))

    return any(node.outputs[0].live and reorders(node) for node in nodes)


def _moves_first_axis(einsum: Node) -> bool:
    equation = einsum.attrs["equation"]
    return equation[0] != equation.split("->")[1][:1]
