"""Whether a graph keeps the samples of a batch apart, and in order."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from lrp._trace import known, ops
from lrp._trace.check import close
from lrp._trace.graph import Call, Level, Node, Run, Value, literal

_KEEP_APART = ops.ELEMENTWISE | {"Linear", "Pool", "BatchNorm", "Norm", "Recurrent"}


def mixing_call(
    nodes: list[Node], output: Value, run: Callable[..., Run], example: Run, sample: list[np.ndarray], size: int
) -> Call | None:
    """Where a sample's activations come to depend on the others in its batch, if its output does.

    `example` is a run on copies of `sample`, and `run` makes one from a batch of `size` for each input.
    """
    if not any(map(_may_mix, nodes)):
        return None
    if any(x.dtype.kind == "f" and x.min() == x.max() for x in sample):  # a blank sample would hide a common factor
        sample = [x + _ripple(x) if x.dtype.kind == "f" else x for x in sample]
        example = run([x.repeat(example[output].shape[0], 0) for x in sample])
    try:
        in_company = run([_with_extremes(x, size) for x in sample])
    except tf.errors.InvalidArgumentError:  # those were ids, and out of range
        in_company = run([np.concatenate([np.flip(x), x, np.zeros_like(x).repeat(size - 2, 0)]) for x in sample])

    def changed(value: Value) -> bool:
        one, two = example[value], in_company[value]
        if not value.live or not value.dtype.is_floating or one.shape[1:] != two.shape[1:]:
            return False
        if not one.shape.rank:
            return not close(two, one, 1e-3)
        rows = two.shape[0] // size  # of one sample
        return not close(two[rows : 2 * rows], one[:rows], 1e-3, 1e-3) if rows else not close(two, one, 1e-3, 1e-3)

    if in_company[output].shape[0] == size and not changed(output):
        return None
    return next((node.call for node in nodes if _may_mix(node) and changed(node.outputs[0])), output.producer.call)


def _may_mix(node: Node) -> bool:
    layer = node.call.layer
    by_hand = isinstance(layer, keras.Model) or not known.is_built_in(layer)
    if not node.outputs[0].live or not (by_hand or 0 in np.ravel(getattr(layer, "axis", ()))):
        return False
    # What is made from a shape may count the samples, or number them.
    return node.op not in _KEEP_APART or any(value.level == Level.SHAPED for value in node.inputs)


def _ripple(x: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).uniform(0.1, 0.9, x.shape).astype(x.dtype)


def _with_extremes(x: np.ndarray, size: int) -> np.ndarray:
    """The sample second, between others that move every statistic of the batch, running ones too."""
    if x.dtype.kind not in "fiu":
        return np.concatenate([np.flip(x), x, np.flip(x).repeat(size - 2, 0)])
    high = np.flip(x) + 3 * np.abs(x.astype(float)).max() + 1
    others = np.concatenate([high, (-high / 2).repeat(size - 2, 0)])
    limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
    return np.insert(others.clip(limits.min, limits.max).astype(x.dtype), [1], x, 0)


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
        if node.op == "Einsum":
            return node.attrs["equation"][0] != node.attrs["equation"].split("->")[1][:1]
        if node.op == "GatherV2" and node.inputs[0].live and not node.attrs["batch_dims"]:
            return (axis := literal(node.inputs[2])) is None or axis % node.inputs[0].shape.rank == 0
        return node.op == "SpaceToBatchND" or (node.op == "GatherNd" and node.inputs[0].live)

    return any(node.outputs[0].live and reorders(node) for node in nodes)
