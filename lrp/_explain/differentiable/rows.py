"""Bring the user's tensors into the types of the model, with a row for each sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.tensors import Length, Tensor, as_dtype, shape_of
from lrp._engine.plan.program import Program
from lrp._explain import references
from lrp._explain.differentiable.checks import Checks
from lrp._explain.differentiable.stand_ins import as_tensor, as_tensors


@dataclass(frozen=True)
class RowFitter:
    """A RowFitter gives tensors a row for each of the `samples`, and checks those that have rows already."""

    samples: Length
    checks: Checks

    def one_or_each(self, tensor: Tensor, argument: str, may_have_one_row: bool = False) -> Tensor:
        """Return a row for each sample, from a single number or from rows."""
        if not tensor.shape.rank:
            return tf.fill([self.samples], tensor)
        count, *rest = shape_of(tensor)
        message = f"{argument} does not have one entry for each sample of x. Pass one for all, or one per sample."
        if tf.is_tensor(count) or tf.is_tensor(self.samples):
            self.checks.require(tf.equal(count, self.samples) | (tf.equal(count, 1) & may_have_one_row), message)
        elif count != self.samples and not (count == 1 and may_have_one_row):
            raise Error(message)
        return tf.broadcast_to(tensor, [self.samples, *rest])

    def shaped(self, tensor: Tensor, sample_shape: Sequence[int | None], argument: str) -> Tensor:
        """Return a row of this shape for each sample, from one such row or from rows."""
        rows = tensor[None] if tensor.shape.rank == len(sample_shape) else tensor
        shape = [None, *sample_shape]
        if not rows.shape.is_compatible_with(shape):
            raise Error(
                f"{argument} has shape {tensor.shape}. Pass one of shape {tuple(sample_shape)}, or one for each sample."
            )
        return self.one_or_each(tf.ensure_shape(rows, shape), argument, may_have_one_row=True)


def converted(tensor: Tensor, dtype: tf.DType, checks: Checks, message: str) -> Tensor:
    """Cast a tensor. Unless the new type is one of floats, check that it holds all values."""
    result = as_dtype(tensor, dtype)
    if result is not tensor and not dtype.is_floating:
        checks.require(tf.cast(result, tf.float64) == tf.cast(tensor, tf.float64), message)
    return result


def model_inputs(program: Program, tensors: Sequence[Tensor], checks: Checks, argument: str) -> list[Tensor]:
    """Return a batch as the graph takes it, after checking that all its inputs have the same number of rows."""
    rows = RowFitter(shape_of(tensors[0])[0], checks)
    result: list[Tensor] = []
    for value, tensor in zip(program.graph.inputs, tensors, strict=True):
        name = value.dtype.name
        message = f"{argument} has values that the model's {name} input cannot hold. Pass it as {name}."
        tensor = tf.ensure_shape(converted(tensor, value.dtype, checks, message), [None, *value.shape[1:]])
        result.append(rows.one_or_each(tensor, f"An input in {argument}") if result else tensor)
    return result


def baseline_for(program: Program, x: Nest, baseline: Nest, checks: Checks) -> list[Tensor]:
    """Return a baseline for each sample. An input that it leaves out stays as it is in the sample."""
    samples = nest.named(x)
    given = references.baseline_by_name(program, list(samples), baseline)
    tensors = [
        tensor if given.get(name) is None else _shaped_like(tensor, as_tensor(given[name], "baseline"))
        for name, tensor in samples.items()
    ]
    return model_inputs(program, tensors, checks, "baseline")


def background_for(program: Program, x: Nest, background: Nest, checks: Checks) -> list[Tensor]:
    """Return a batch of references that are shaped like the samples."""
    samples = nest.named(x)
    found = nest.named(as_tensors(background, "background"))
    fix = "Pass a batch of samples that are shaped like those of x."
    if found.keys() != samples.keys():
        raise Error(f"background does not have the structure of x. {fix}")
    for name, tensor in samples.items():
        shape = found[name].shape
        if not shape.is_compatible_with([None, *tensor.shape[1:]]) or shape[0] == 0:
            raise Error(f"background has shape {shape}, and x has {tensor.shape}. {fix}")
        checks.require(tf.shape(found[name])[1:] == tf.shape(tensor)[1:], f"background has another shape. {fix}")
    return model_inputs(program, [found[name] for name in samples], checks, "background")


def _shaped_like(x: Tensor, baseline: Tensor) -> Tensor:
    lengths = zip(reversed(baseline.shape), reversed(x.shape), strict=False)
    fits = all(given in (1, None, wanted) or wanted is None for given, wanted in lengths)
    if baseline.shape.rank > x.shape.rank or not fits:
        raise Error(
            f"baseline has shape {baseline.shape}, and x has {x.shape}. Pass a number, one sample, or one for each "
            "sample; for the mean over a set of references, use background=."
        )
    return tf.broadcast_to(baseline, shape_of(x))
