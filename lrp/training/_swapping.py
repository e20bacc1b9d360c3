"""Replace what the masks cover with the same part of another sample, so that it says nothing about the label."""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from lrp._base import nest
from lrp._base.errors import warn
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor, along
from lrp.training._donors import Dice, Donors, Reservoir, has_mask

_MOST_HIDDEN = 0.2  # the share of a sample's allowed values that another sample's mask may cover, on average
_TRIES = 8  # donors that are asked for a background


class Swapper:
    """A Swapper swaps the masked parts of one batch after another, and keeps donors for each input."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._reservoirs: dict[tuple[int, tf.DType], Reservoir] = {}

    def forget(self) -> None:
        for reservoir in self._reservoirs.values():
            reservoir.forget()

    def swapped(self, x: Nest, masks: Sequence[Tensor | None], step: Tensor) -> Nest:
        """Return the batch with other samples' values under its masks. As long as all were empty, it stays as it is."""
        inputs = nest.leaves(x)
        for place, mask in enumerate(masks):
            if mask is not None:
                dice = Dice(self._seed, step)  # the same for each input, so that inputs with like masks share a donor
                inputs[place] = _swapped(inputs[place], mask, self._donors(place, inputs[place], mask, dice), dice)
        return nest.filled(x, inputs)

    def _donors(self, place: int, values: Tensor, masks: Tensor, dice: Dice) -> Donors:
        key = (place, values.dtype)
        if key not in self._reservoirs and values.shape[1:].is_fully_defined():
            self._reservoirs[key] = Reservoir(values.shape[1:], values.dtype)
        if key in self._reservoirs and self._reservoirs[key].fits(values):
            return self._reservoirs[key].donors_with(values, masks, dice)
        warn(
            "The samples have no fixed size, so masked parts are swapped only within a batch. Shuffle the data and use "
            "large batches, or give all samples one size, which a data set declares with tf.ensure_shape."
        )
        return Donors.of_batch(values, masks)


def _swapped(values: Tensor, masks: Tensor, donors: Donors, dice: Dice) -> Tensor:
    allowed = 1 - donors.frequency
    hides_little = tf.reduce_sum(donors.frequency * allowed) <= _MOST_HIDDEN * tf.reduce_sum(allowed)
    return tf.cond(
        hides_little,
        lambda: _with_other_marks(values, masks, donors, dice),
        lambda: _with_other_backgrounds(values, masks, donors, dice),
    )


def _with_other_marks(values: Tensor, masks: Tensor, donors: Donors, dice: Dice) -> Tensor:
    """Take each sample's own mark out, and put its donor's in, if that has one."""
    is_masked = has_mask(masks)
    # A patch that only the masked samples got would be a mark itself, so the others borrow a mask.
    borrowed = donors.draw(tf.ones_like(is_masked), dice).masks
    own = tf.where(along(is_masked, 0, masks.shape.rank), masks, borrowed)
    # However rare the mark, half of the donors carry it. That unteaches a model that already relies on it.
    donor = donors.draw(dice.below(tf.fill(tf.shape(is_masked), tf.constant(2, tf.int64))) == 1, dice)
    return tf.where(own | donor.masks, donor.values, values)


def _with_other_backgrounds(values: Tensor, masks: Tensor, donors: Donors, dice: Dice) -> Tensor:
    """Change a masked sample only under its own mask, as far as possible to what a donor has under its mask.

    These masks are large and differ, as those of all that lies around an object do. A donor's mask would hide the
    sample's object, and what that mask leaves out is the donor's object.
    """
    is_masked = has_mask(masks)
    everyone = tf.ones_like(is_masked)
    background = donors.draw(everyone, dice).values
    for _ in range(_TRIES):
        donor = donors.draw(everyone, dice)
        background = tf.where(donor.masks, donor.values, background)

    # If only some samples have a mask, to have such a background at all is a mark. So all get one equally often.
    gets_background = dice.below(tf.fill(tf.shape(is_masked), tf.reduce_sum(donors.seen))) < donors.seen[1]
    donor = donors.draw(gets_background, dice)
    rank = masks.shape.rank
    own = tf.where(along(is_masked, 0, rank), masks, donor.masks)
    return tf.where(own, tf.where(along(gets_background, 0, rank), background, donor.values), values)
