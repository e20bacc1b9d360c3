"""Fit an objective whose targets, weights, positions or regions are tensors, as `Objective.fitted` does for arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.tensors import Length, Tensor, shape_of
from lrp._engine.graph.run import Run
from lrp._engine.plan.program import Program
from lrp._explain import input_checks
from lrp._explain.differentiable.checks import Checks, is_binary
from lrp._explain.differentiable.rows import RowFitter, converted
from lrp._explain.differentiable.stand_ins import as_tensor, has_tensors, keyword_stand_in
from lrp._explain.keywords import Position, Target
from lrp.targets._classes import Class, with_target
from lrp.targets._last_step import LastStep
from lrp.targets._objective import Objective, arrays_of, unplaced, with_arrays
from lrp.targets._outputs import OutputSpec
from lrp.targets._position import AtPosition
from lrp.targets._region import Region
from lrp.targets._weights import Weights


@dataclass(frozen=True, eq=False)
class Keywords:
    """Keywords holds those arguments of `Analyzer.relevance` that become the objective, and that may be tensors."""

    target: Target
    weights: Nest
    position: Position
    region: Nest

    def read(self) -> Keywords:
        """Return them with one tensor in place of a variable, or of a list of tensors."""

        def read(given: Nest, argument: str) -> Nest:
            return as_tensor(given, argument) if has_tensors(given) else given

        position = self.position
        if position is not None:
            by_axis = position if isinstance(position, tuple) else (position,)
            position = tuple(read(index, "position") for index in by_axis)
        return Keywords(
            read(self.target, "target"), read(self.weights, "weights"), position, read(self.region, "region")
        )

    def put_into(self, objective: Objective, checks: Checks) -> Objective:
        """Return the objective that was made from stand-ins, with the tensors themselves, and check their values."""
        if tf.is_tensor(self.weights):
            weights = tf.convert_to_tensor(self.weights)
            checks.require(tf.math.is_finite(tf.cast(weights, tf.float64)), "weights is not finite. Pass finite ones.")
            return Weights(weights)
        if tf.is_tensor(self.target):
            target = _whole_numbers(self.target, "target", checks)
            checks.require(target >= 0, "A target is out of range. Classes are counted from 0; use one of the model's.")
            objective = with_target(objective, target)
        if isinstance(objective, Region) and tf.is_tensor(self.region):
            checks.require(is_binary(self.region), "region is no mask of True and False. For shades, use weights=.")
            return replace(objective, mask=tf.cast(self.region, tf.bool))
        if isinstance(objective, AtPosition) and objective.position and isinstance(self.position, tuple):
            position = tuple(
                _whole_numbers(given, "position", checks) if tf.is_tensor(given) else checked
                for given, checked in zip(self.position, objective.position, strict=True)
            )
            return replace(objective, position=position)
        return objective


def _whole_numbers(tensor: Tensor, argument: str, checks: Checks) -> Tensor:
    message = f"{argument} has fractions or huge numbers. Pass whole numbers: one, or one for each sample."
    numbers = converted(tensor, tf.int32, checks, message)
    return tf.squeeze(numbers, 1) if numbers.shape.rank == 2 else numbers


def fitted(objective: Objective, output: OutputSpec, rows: RowFitter) -> Objective:
    """Check that the objective suits the output, and return it with tensors that have a row for each sample.

    `output` is that of one sample.
    """
    match objective:
        case LastStep():
            return Weights(tf.ones([rows.samples]), output.class_axis)
        case Weights():
            weights = rows.shaped(tf.convert_to_tensor(objective.weights), output.shape[1:], "weights")
            return Weights(weights, output.class_axis)
        case Region():
            return _fitted_region(objective, output, rows)
        case AtPosition():
            return _fitted_position(objective, output, rows)
        case Class():
            _for_one_sample(objective).fitted(output)
            return _with_rows(objective, "target", rows)
    return _fitted_users_objective(objective, output, rows)


def _for_one_sample(objective: Class) -> Class:
    """Return a question about one class, which suits an output only if the objective's classes may."""
    return replace(objective, target=0 if tf.is_tensor(objective.target) else np.max(objective.target))


def _with_rows(objective: Objective, argument: str, rows: RowFitter) -> Objective:
    return with_arrays(objective, lambda given: rows.one_or_each(as_tensor(given, argument), argument))


def _fitted_region(objective: Region, output: OutputSpec, rows: RowFitter) -> Objective:
    lengths = output.position_lengths
    any_mask = None if objective.mask is None else np.ones([length or 1 for length in lengths], bool)
    Region(_for_one_sample(objective.of), any_mask).fitted(output)
    asked = _with_rows(objective.of, "target", rows)
    assert isinstance(asked, Class)
    if objective.mask is None:
        return Region(asked)
    mask = tf.convert_to_tensor(objective.mask)
    if mask.shape.rank == len(lengths) + 2 and mask.shape[-1] in (1, None):
        mask = tf.squeeze(mask, -1)
    return Region(asked, rows.shaped(mask, lengths, "region"))


def _fitted_position(objective: AtPosition, output: OutputSpec, rows: RowFitter) -> Objective:
    """Fit the positions too, unless none were asked for. Their values are checked in `in_output`."""
    axes = len(output.position_lengths)
    position = objective.position
    if position is not None and len(position) == 1 and axes > 1 and np.ndim(position[0]):
        position = tuple(tf.unstack(position[0]))  # a list, in place of the tuple
    any_position = None if position is None else tuple(0 for _ in position)
    AtPosition(objective.of, any_position).checked_position(output)

    asked = fitted(objective.of, replace(output, shape=(1, output.units), class_axis=1), rows)
    if not axes:
        return asked
    by_axis = position or (0,) * axes
    return AtPosition(asked, tuple(rows.one_or_each(tf.cast(index, tf.int32), "position") for index in by_axis))


def _fitted_users_objective(objective: Objective, output: OutputSpec, rows: RowFitter) -> Objective:
    name = type(objective).__name__
    example = with_arrays(objective, lambda given: np.asarray(keyword_stand_in(given)))
    samples = max((len(array) for array in arrays_of(example) if array.ndim), default=1)
    output = replace(output, shape=(samples, *output.shape[1:]))
    has_own_fitting = type(objective).fitted is not Objective.fitted
    if has_own_fitting and any(map(tf.is_symbolic_tensor, arrays_of(objective))):
        raise Error(f"{name}.fitted needs values, which a graph's tensors do not have. Pass arrays, or leave it out.")

    with tf.init_scope():
        example = example.fitted(output)
        input_checks.check_samples_are_apart(example, output)
    if has_own_fitting:
        return with_arrays(
            example, lambda array: rows.shaped(tf.constant(array), array.shape[1:], f"A field of {name}")
        )
    return _with_rows(objective, f"A field of {name}", rows)


def in_output(objective: Objective, program: Program, run: Run, checks: Checks, skips_padding: bool) -> Objective:
    """Check a fitted objective against the output that this run has, and count its positions among the real steps."""
    output = program.graph.output
    shape = output.shape.as_list() if output.shape[1:].is_fully_defined() else shape_of(run[output])
    lengths = [length for axis, length in enumerate(shape) if axis not in (0, program.class_axis)]

    asked = unplaced(objective)
    if isinstance(asked, Class):
        units = 1 if len(shape) == 1 else shape[program.class_axis]
        classes = 2 if program.meaning.head == "binary" else units
        known = "" if tf.is_tensor(classes) else f", which are 0 to {classes - 1}"
        checks.require(asked.target < classes, f"A target is out of range. Use one of the model's classes{known}.")
    if isinstance(objective, Weights):
        _check_lengths(objective.weights, shape[1:], checks, "weights does not have the output's shape. Give it that.")
    if isinstance(objective, Region) and objective.mask is not None:
        _check_lengths(objective.mask, lengths, checks, "region does not fit the output's positions. Give it theirs.")
    if not isinstance(objective, AtPosition):
        return objective

    assert objective.position is not None
    for index, length in zip(objective.position, lengths, strict=True):
        checks.require((index >= -length) & (index < length), "position is out of range. Use one that the output has.")
    if program.padding is None or not skips_padding:
        return objective
    first, *others = objective.position
    is_real = tf.cast(run[program.padding.mask], tf.bool)
    first = _among_real_steps(first, is_real, lengths[0], program.padding.certain, checks)
    return replace(objective, position=(first, *others))


def _check_lengths(rows: Tensor, lengths: list[Length], checks: Checks, message: str) -> None:
    if any(map(tf.is_tensor, lengths)):  # those that are known have been checked
        checks.require(tf.shape(rows)[1:] == tf.stack(lengths), message)


def _among_real_steps(positions: Tensor, is_real: Tensor, length: Length, is_certain: bool, checks: Checks) -> Tensor:
    """Do what `positions.among_real_steps` does for arrays. `length` is the number of the output's steps."""
    samples = tf.shape(positions)[0]
    mask_rows, steps = shape_of(is_real)
    # A mask with other rows than the samples says nothing about them.
    is_real = tf.gather(is_real, tf.range(samples) % mask_rows) | tf.not_equal(mask_rows, samples)
    marks_output = tf.equal(steps, length) & is_certain

    from_end = -tf.cumsum(tf.cast(is_real, tf.int32), axis=1, reverse=True)
    numbers = tf.where(positions[:, None] < 0, from_end, tf.range(steps))
    is_chosen = is_real & (numbers == positions[:, None])
    checks.require(
        tf.reduce_any(is_chosen, 1) | ~marks_output,
        "A position is not among the steps of its sample that are no padding, so the model predicts nothing there. "
        "Pass -1 for each sample's last real step, or a position for each sample.",
    )
    checks.require(
        (positions >= 0) | is_real[:, -1] | marks_output,
        "position= counts from the end, but a sample ends in padding, and it is not clear which of the output's "
        "positions belong to that. Count from the start, with a position for each sample.",
    )
    return tf.where(marks_output, tf.argmax(tf.cast(is_chosen, tf.int32), 1, tf.int32), positions)
