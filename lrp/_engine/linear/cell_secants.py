"""The way back through time, with each activation at its secant and each product half-way, gates included."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import tensorflow as tf

from lrp._base.nest import Nest
from lrp._base.tensors import Tensor, pull_back
from lrp._engine.linear.cells import Cell, Weights, time_major
from lrp._engine.linear.secants import Pair, secant

Function = Callable[[Tensor], Tensor]


def through_time(
    cell: Cell,
    weights: Weights,
    x: Pair,
    valid: Pair,
    initial: Sequence[Pair],
    after: Sequence[Pair],
    arrived: Sequence[Tensor | None],
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """The multipliers of the input, the mask and the initial states, from those of the states `after` every step."""
    before = [
        Pair(*(tf.concat([first[:, None], states[:, :-1]], 1) for first, states in zip(start, ends, strict=True)))
        for start, ends in zip(initial, after, strict=True)
    ]
    arriving = [tf.zeros_like(y.now) if m is None else m for m, y in zip(arrived, before, strict=True)]

    def step_back(carried: Nest, given: Nest) -> Nest:
        x, valid, states, arriving = given
        results = _through_cell(cell, weights, x, valid, states, list(map(tf.add, carried[2], arriving)))
        return tf.nest.map_structure(lambda new, old: tf.ensure_shape(new, old.shape), results, carried)

    start = (
        tf.zeros_like(x.now[:, 0]),
        tf.zeros_like(valid.now[:, 0], x.now.dtype),
        [tf.zeros_like(s.now) for s in initial],
    )
    steps = tf.nest.map_structure(time_major, (x, valid, before, arriving))
    to_x, to_mask, to_states = tf.scan(step_back, steps, start, reverse=True)
    return time_major(to_x), time_major(to_mask), [each[0] for each in to_states]


def _through_cell(
    cell: Cell, weights: Weights, x: Pair, valid: Pair, states: Sequence[Pair], arrived: Sequence[Tensor]
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """The multipliers of one time step's input, of its mask, and of the states before it."""
    arguments: list[Tensor] = []

    def noted(function: Function, z: Tensor) -> Tensor:
        arguments.append(z)
        return function(z)

    new = [_with(cell, noted).update(x[end], [s[end] for s in states], weights).states for end in (0, 1)]
    pairs = map(Pair, arguments, arguments[len(arguments) // 2 :])

    def straightened(function: Function, z: Tensor) -> Tensor:
        """With the mean of the two results for its value, so that the products that follow are taken half-way."""
        ends = next(pairs)
        y, middle = Pair(*map(function, ends)), ends.at()
        slope = pull_back(lambda z: [function(z)], [middle], [tf.ones_like(middle)])[0]
        return y.at() + secant(y.delta, ends.delta, slope, tf.maximum(*map(abs, y))) * (z - tf.stop_gradient(z))

    def update(x: Tensor, *states: Tensor) -> list[Tensor]:
        return _with(cell, straightened).update(x, states, weights).states

    # A masked step keeps the states, which is a product with the mask.
    shown = Pair(*(tf.cast(each, x.now.dtype) for each in valid))
    share = shown.at()[(slice(None), *[None] * (arrived[0].shape.rank - 1))]
    to_x, *to_states = pull_back(update, [x.at(), *(s.at() for s in states)], [share * m for m in arrived])
    gains = (m * (Pair(*ends).at() - old.at()) for m, old, *ends in zip(arrived, states, *new, strict=True))
    to_mask = shown.delta * tf.reduce_sum(sum(gains), range(1, share.shape.rank))
    return to_x, to_mask, [each + (1 - share) * m for each, m in zip(to_states, arrived, strict=True)]


def _with(cell: Cell, call: Callable[[Function, Tensor], Tensor]) -> Cell:
    """A cell that hands its activations and their arguments to `call`."""
    return replace(cell, activation=lambda z: call(cell.activation, z), gate=lambda z: call(cell.gate, z))
