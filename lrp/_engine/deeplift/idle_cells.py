"""Find by experiment the cells whose change does not matter to a node whose inside is not known.

A cell without a gradient may still act through a step, such as a rounding. So it counts as idle only if the sample and
its reference can exchange it, and both keep the outputs that have relevance.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import tensorflow as tf

from lrp._base.tensors import Tensor, shape_of
from lrp._engine.deeplift.change import Change, Multipliers
from lrp._engine.graph.graph import Value
from lrp._engine.graph.run import Run
from lrp._engine.linear.secants import Pair

_NEGLIGIBLE = 1e-5  # of a sample's relevance at the node's outputs

# For some operands, a truth value for each cell, with one row for each sample.
Cells = Mapping[Value, Tensor]


def idle_cells(change: Change, gradients: Multipliers, samples: Tensor) -> Cells:
    """Return the cells of these operands that have changed, but have no gradient and make no difference.

    Most often that holds for all cells without a gradient. Otherwise it is tested from both ends of the sample, since
    the idle ones lie there in a sequence: after the explained token, or in the padding.
    """
    exchange = _Exchange(change, samples)
    suspects = {x: exchange.in_rows((gradient == 0) & (change[x].delta != 0)) for x, gradient in gradients.items()}
    idle: Cells = {x: tf.zeros_like(cells) for x, cells in suspects.items()}
    for from_end in (True, False):
        idle = _with_idle_stretch(idle, suspects, exchange, from_end)
    return idle


@dataclass(frozen=True)
class _Exchange:
    """An _Exchange runs a node after the sample and its reference have exchanged some cells."""

    change: Change
    samples: Tensor

    def in_rows(self, tensor: Tensor) -> Tensor:
        return tf.reshape(tensor, [self.samples, -1])

    def makes_no_difference(self, cells: Cells) -> Tensor:
        """Tell for each sample whether both runs keep the outputs that have relevance."""
        now = self.change.now
        then = self.change.then
        return self._keeps_outputs(now, cells, donor=then) & self._keeps_outputs(then, cells, donor=now)

    def _keeps_outputs(self, run: Run, cells: Cells, donor: Run) -> Tensor:
        change = self.change
        operands = {x: run[x] for x in change.operands}
        for x, chosen in cells.items():
            mixture = tf.where(chosen, self.in_rows(donor[x]), self.in_rows(run[x]))
            operands[x] = tf.reshape(mixture, shape_of(run[x]))

        difference = 0
        relevance = 0
        for y, found, multiplier in zip(change.node.outputs, change.compute(operands), change.arrived, strict=True):
            if multiplier is not None:
                difference += self._size(multiplier * Pair(_if_same_shape(found, donor[y]), run[y]).delta)
                relevance += self._size(multiplier * change[y].delta)
        return difference <= _NEGLIGIBLE * relevance

    def _size(self, tensor: Tensor) -> Tensor:
        return tf.reduce_sum(self.in_rows(tf.cast(abs(tensor), tf.float64)), 1, keepdims=True)


def _if_same_shape(found: Tensor, otherwise: Tensor) -> Tensor:
    """Return the output that was found, unless its shape has changed, as that of a list of places may."""
    return tf.cond(tf.reduce_all(tf.shape(found) == tf.shape(otherwise)), lambda: found, lambda: otherwise)


def _with_idle_stretch(idle: Cells, suspects: Cells, exchange: _Exchange, from_end: bool) -> Cells:
    """Return the idle cells, and the suspects in the longest stretch at one end that bisection proves to be idle."""
    lengths = {x: tf.shape(cells, out_type=tf.int64)[1] for x, cells in suspects.items()}
    longest = tf.reduce_max(list(lengths.values()))

    def within(reach: Tensor) -> Cells:
        cells = {}
        for x, length in lengths.items():
            distances = tf.range(length) * longest // length  # a smaller operand, such as a mask, is stretched
            is_near = (distances[::-1] if from_end else distances) < reach
            cells[x] = idle[x] | (suspects[x] & is_near)
        return cells

    def bisect(proved: Tensor, most: Tensor) -> tuple[Tensor, Tensor]:
        reach = tf.where(most == longest, longest, (proved + most + 1) // 2)  # the whole sample is tried first
        is_idle = exchange.makes_no_difference(within(reach)) | (proved == most)
        return tf.where(is_idle, reach, proved), tf.where(is_idle, most, reach - 1)

    has_suspects = tf.reduce_any([tf.reduce_any(suspects[x] & ~idle[x], 1, keepdims=True) for x in suspects], 0)
    at_most = tf.cast(has_suspects, tf.int64) * longest
    proved, _ = tf.while_loop(
        lambda proved, most: tf.reduce_any(proved < most),
        bisect,
        (tf.zeros_like(at_most), at_most),
        shape_invariants=(tf.TensorShape([None, None]),) * 2,
    )
    return within(proved)
