"""Fix an objective at what it means for the unchanged samples, so that it stays the same while they are changed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.private_api import mask_of
from lrp._base.tensors import Tensor
from lrp._engine.graph.run import Run
from lrp._engine.trace.levels import names_a_mask
from lrp._engine.walk import start
from lrp._explain.job import Job
from lrp.metrics._objectives import is_about_a_class
from lrp.metrics._subject import Subject
from lrp.targets._classes import Class
from lrp.targets._last_step import LastStep
from lrp.targets._objective import (
    NO_CLASS,
    Objective,
    Placed,
    arrays_of,
    in_same_place,
    unplaced,
    weights_and_target,
    with_arrays,
)
from lrp.targets._outputs import Meaning, Outputs, OutputSpec, cells_at, classes_last, outputs_at
from lrp.targets._position import AtPosition
from lrp.targets._region import Region
from lrp.targets._weights import Weights


@dataclass(frozen=True)
class HeldWeights(Objective):
    """HeldWeights holds what another objective has answered for the unchanged samples, with the classes last."""

    weights: Tensor
    target: Tensor
    is_one_logit: bool = False

    per_sample = ("weights", "target")

    def start(self, outputs: Outputs) -> tuple[Tensor, Tensor]:
        return self.weights, self.target

    @property
    def explains_one_logit(self) -> bool:
        return self.is_one_logit


def fixed_objective(subject: Subject, output: OutputSpec) -> Objective:
    """Return the subject's objective with a row for each sample, and with positions that count from the start.

    It is a class at a position or in a region, or else `HeldWeights`, which may be at a position too.
    """
    objective = Class() if subject.objective is None else subject.objective
    if isinstance(objective, LastStep):  # its score is the one output that is left
        return HeldWeights(np.ones((output.samples, 1)), np.full(output.samples, NO_CLASS))
    if isinstance(objective, Weights):
        return HeldWeights(_broadcast_weights(objective.weights, output), np.full(output.samples, NO_CLASS))
    if isinstance(objective, Region):
        return replace(objective, mask=objective.checked_mask(output))
    if isinstance(objective, AtPosition):
        objective = replace(objective, position=_position_from_start(subject, objective, output))
    elif is_about_a_class(objective):
        objective = AtPosition(objective, AtPosition(objective).checked_position(output))
    return objective if is_about_a_class(objective) else _as_fixed_weights(subject, objective, output)


def read_the_same(one: Objective, other: Objective) -> bool:
    """Tell whether two fixed objectives read the same part of the output, or give it the same weights."""
    if is_about_a_class(one) != is_about_a_class(other):
        return False
    if isinstance(one, Placed) or isinstance(other, Placed):
        places = [arrays_of(in_same_place(each, Objective())) for each in (one, other)]
        if type(one) is not type(other) or len(places[0]) != len(places[1]) or not all(map(np.array_equal, *places)):
            return False
    first = unplaced(one)
    second = unplaced(other)
    if isinstance(first, HeldWeights) and isinstance(second, HeldWeights):
        return np.allclose(first.weights, second.weights, rtol=0, atol=1e-6 * np.abs(first.weights).max())
    return True


def _broadcast_weights(weights: np.ndarray, output: OutputSpec) -> np.ndarray:
    """Return a weight for each output of each sample, with the classes last. One unit may have a weight per sample."""
    has_class_axis = len(output.shape) > 1
    shape = (output.samples, *output.shape[1:]) if has_class_axis else (output.samples, 1)
    is_one_per_sample = shape[1:] == (1,) and weights.ndim == 1
    try:
        full = np.broadcast_to(weights[:, None] if is_one_per_sample else weights, np.array(shape))
    except ValueError:
        raise Error(f"`weights` has shape {weights.shape}. Pass an array shaped like the output, {shape}.") from None
    return np.moveaxis(full, output.class_axis, -1) if has_class_axis else full


def _position_from_start(subject: Subject, objective: AtPosition, output: OutputSpec) -> tuple[np.ndarray, ...]:
    """Return each sample's index along each axis of positions, where `explain` would read it."""
    position = objective.checked_position(output)
    if objective.position is not None and subject.job:
        position = subject.job.position()
    elif len(position) == 1 and (position[0] < 0).any() and _ends_in_padding(subject, output):
        raise Error(
            "`position` counts from the end, but some samples end in padding. Count from the start, with a "
            "position for each sample."
        )
    lengths = np.array(output.position_lengths, np.int32)
    return tuple(indices % length for indices, length in zip(position, lengths, strict=True))


def _ends_in_padding(subject: Subject, output: OutputSpec) -> bool:
    """Tell whether some sample does, by an input that is named as a mask or by the mask that Keras gives the output."""
    masks = [array for name, array in nest.named(subject.x).items() if names_a_mask(name)]
    if subject.is_keras:
        masks += map(mask_of, nest.leaves(subject.model(subject.x, training=False)))
    return any(np.shape(mask) == output.shape[:2] and not np.all(np.asarray(mask)[:, -1]) for mask in masks)


def _as_fixed_weights(subject: Subject, objective: Objective, output: OutputSpec) -> Objective:
    """Ask the objective once about the unchanged samples, and keep its answer."""
    if subject.job:
        output = replace(output, meaning=subject.job.output.meaning)
        batches = _outputs_of_graph(subject.job, subject.samples_per_batch)
    else:
        default_head = "regression" if output.units == 1 else "multiclass"
        output = replace(output, meaning=Meaning(subject.head or default_head))
        batches = _outputs_of_function(subject, output)
    objective = objective.fitted(output)

    weights = []
    targets = []
    for rows, real, outputs in batches:
        asked = with_arrays(objective.rows(rows), tf.constant)
        if isinstance(asked, AtPosition) and asked.position is not None:
            outputs = outputs_at(outputs, cells_at(outputs, asked.position))
        weights_of_batch, targets_of_batch = weights_and_target(unplaced(asked), outputs)
        weights.append(weights_of_batch.numpy()[:real])
        targets.append(targets_of_batch.numpy()[:real])
    fixed = HeldWeights(np.concatenate(weights), np.concatenate(targets), objective.explains_one_logit)
    if not np.isfinite(fixed.weights).all():
        raise Error(f"{type(unplaced(objective)).__name__}.start gave NaN or infinite weights. Make them finite.")
    return in_same_place(objective, fixed)


def _outputs_of_graph(job: Job, size: int) -> Iterator[tuple[np.ndarray, int, Outputs]]:
    """Yield the rows of each batch, how many of them count, and the outputs that the objective sees in `explain`."""
    graph = job.program.graph
    for rows, real in job.traced.filled_batches(len(job.inputs), size):
        run = Run.on(graph, job.inputs.rows(rows))
        yield rows, real, start.outputs_of(job.program, run, run[graph.output])


def _outputs_of_function(subject: Subject, output: OutputSpec) -> Iterator[tuple[np.ndarray, int, Outputs]]:
    """Yield the same for a model that has no graph. Its outputs must be the logits themselves."""
    forward = subject.forward()
    batches = [(rows, forward(subject.rows(rows))) for rows in subject.batches()]
    if all(((values >= 0) & (values <= 1)).all() for _, values in batches):
        raise Error(
            "An objective needs the logits, and this model may return probabilities: all its outputs lie between 0 "
            "and 1. Pass a function that returns the logits, or pass the objective's weights as `weights`."
        )
    for rows, values in batches:
        logits = classes_last(tf.constant(values), output.class_axis)
        yield rows, len(rows), Outputs(logits, logits, output.meaning.head)
