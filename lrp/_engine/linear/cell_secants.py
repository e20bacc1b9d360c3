"""This module takes a recurrent layer back through time by secants, so that its gates count too.

The layer has run twice, on a sample and on a reference, so each tensor is a `Pair`. A tensor's multiplier is how much
the score changes between the two runs for each unit by which the tensor does. Multipliers go back as gradients do, but
with each activation at the slope of its secant, and each product half-way between the runs.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import tensorflow as tf

from lrp._base.tensors import Tensor, pull_back
from lrp._engine.linear.cells import ActivationFunction, Cell, CellWeights, time_major, with_trailing_axes
from lrp._engine.linear.secants import Pair, secant


class CellMultipliers(NamedTuple):
    """These are the multipliers of what a recurrent layer, or one time step of it, reads."""

    x: Tensor
    mask: Tensor
    states: list[Tensor]  # of the states that it starts from


class _StepAndReference(NamedTuple):
    """A _StepAndReference holds what the way back needs to know of one time step."""

    x: Pair
    valid: Pair  # false where the step is masked
    states_before: list[Pair]
    arriving: list[Tensor]  # the multipliers that reach the states after it from outside the layer


def through_time(
    cell: Cell,
    weights: CellWeights,
    x: Pair,
    valid: Pair,
    initial: Sequence[Pair],
    after: Sequence[Pair],
    arrived: Sequence[Tensor | None],
) -> CellMultipliers:
    """Return the multipliers of the input `x`, the mask `valid` and the `initial` states.

    `after` has each state after every time step, and `arrived` the multipliers of those, or None where there are none.
    """
    before = [
        Pair(_states_before(first.now, later.now), _states_before(first.then, later.then))
        for first, later in zip(initial, after, strict=True)
    ]
    arriving = [
        tf.zeros_like(states.now) if multiplier is None else multiplier
        for multiplier, states in zip(arrived, before, strict=True)
    ]

    def step_back(later: CellMultipliers, step: _StepAndReference) -> CellMultipliers:
        of_new_states = list(map(tf.add, later.states, step.arriving))
        results = _through_cell(cell, weights, step, of_new_states)
        return tf.nest.map_structure(lambda new, old: tf.ensure_shape(new, old.shape), results, later)

    nothing_yet = CellMultipliers(
        x=tf.zeros_like(x.now[:, 0]),
        mask=tf.zeros_like(valid.now[:, 0], x.now.dtype),
        states=[tf.zeros_like(state.now) for state in initial],
    )
    steps = tf.nest.map_structure(time_major, _StepAndReference(x, valid, before, arriving))
    by_time = tf.scan(step_back, steps, nothing_yet, reverse=True)
    return CellMultipliers(
        x=time_major(by_time.x),
        mask=time_major(by_time.mask),
        states=[state_by_time[0] for state_by_time in by_time.states],
    )


def _states_before(initial: Tensor, after: Tensor) -> Tensor:
    """Return a state before every time step, from its initial value and its values after every time step."""
    return tf.concat([initial[:, None], after[:, :-1]], 1)


def _through_cell(
    cell: Cell, weights: CellWeights, step: _StepAndReference, of_new_states: Sequence[Tensor]
) -> CellMultipliers:
    """Return the multipliers of what one time step reads, from those of the states that it makes."""
    x = step.x
    states = step.states_before
    new_now, arguments_now = _recorded_update(cell, weights, x.now, [state.now for state in states])
    new_then, arguments_then = _recorded_update(cell, weights, x.then, [state.then for state in states])
    # Every update calls the activations in the same order.
    arguments = map(Pair, arguments_now, arguments_then)

    tape = tf.GradientTape(watch_accessed_variables=False)

    def along_secant(function: ActivationFunction, z: Tensor) -> Tensor:
        # Unlike `tf.stop_gradient`, this holds z still for this tape alone, and not for one that differentiates a map.
        with tape.stop_recording():
            held = tf.identity(z)
        return _along_secant(function, z - held, ends=next(arguments))

    midpoints = [x.at(), *(state.at() for state in states)]
    with tape:
        tape.watch(midpoints)
        updated_states = (
            _with_activations_through(along_secant, cell).update(midpoints[0], midpoints[1:], weights).states
        )

    # A masked step keeps the states: the result is valid · new + (1 − valid) · old. These products are half-way too.
    valid = Pair(tf.cast(step.valid.now, x.now.dtype), tf.cast(step.valid.then, x.now.dtype))
    rank = of_new_states[0].shape.rank
    share_updated = with_trailing_axes(valid.at(), rank)
    cotangents = [share_updated * multiplier for multiplier in of_new_states]
    to_x, *through_update = tape.gradient(updated_states, midpoints, cotangents)
    to_states = [
        updated + (1 - share_updated) * multiplier
        for updated, multiplier in zip(through_update, of_new_states, strict=True)
    ]

    new_states = map(Pair, new_now, new_then)
    gain_of_updating = sum(
        multiplier * (new.at() - old.at())
        for multiplier, new, old in zip(of_new_states, new_states, states, strict=True)
    )
    to_mask = valid.delta * tf.reduce_sum(gain_of_updating, range(1, rank))
    return CellMultipliers(to_x, to_mask, to_states)


def _recorded_update(
    cell: Cell, weights: CellWeights, x: Tensor, states: Sequence[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    """Run one time step, and return the new states and the argument of each activation in the order of the calls."""
    arguments: list[Tensor] = []

    def record(function: ActivationFunction, z: Tensor) -> Tensor:
        arguments.append(z)
        return function(z)

    update = _with_activations_through(record, cell).update(x, states, weights)
    return update.states, arguments


def _along_secant(function: ActivationFunction, offset: Tensor, ends: Pair) -> Tensor:
    """Stand in for the function with a straight line whose gradient is the slope of the secant between `ends`.

    At an `offset` of 0 it is the mean of the results at both ends, so that the products that follow are taken half-way.
    """
    y = Pair(function(ends.now), function(ends.then))
    middle = ends.at()
    (tangent,) = pull_back(lambda z: [function(z)], [middle], [tf.ones_like(middle)])
    slope = secant(y.delta, ends.delta, tangent, size=tf.maximum(abs(y.now), abs(y.then)))
    return y.at() + slope * offset


def _with_activations_through(call: Callable[[ActivationFunction, Tensor], Tensor], cell: Cell) -> Cell:
    """Return a cell that hands each of its activations, with the argument, to `call`."""
    return replace(cell, activation=lambda z: call(cell.activation, z), gate=lambda z: call(cell.gate, z))
