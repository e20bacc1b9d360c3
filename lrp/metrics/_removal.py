"""Cut one input into regions, and remove them step by step in the order that a map gives."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.options import checked_count
from lrp.metrics._arrays import ChannelAxes, aligned, find_channels, omissible_axes, summed_to, whole_labels
from lrp.metrics._curves import Curves

if TYPE_CHECKING:
    from lrp.metrics._readout import Readout
    from lrp.metrics._subject import Subject

_MOST_FIRST = 0
_LEAST_FIRST = 1


class _ChangedSample(NamedTuple):
    """A _ChangedSample is one sample with some regions removed, and the points of its curves that it gives."""

    row: int
    orders: list[int]
    step: int
    values: np.ndarray


class Removal:
    """A Removal knows how one input of the subject is cut into regions, and what replaces them.

    Attributes:
        values: that input, for all samples.
        channels: its axes of channels.
        work: the number of points that are computed for the curves of one map.
    """

    def __init__(
        self,
        subject: Subject,
        name: str,
        patch: int | Sequence[int] | None,
        segments: ArrayLike | None,
        baseline: ArrayLike | None,
        steps: int,
        up_to: float,
        channel_axis: int | None,
    ) -> None:
        inputs = nest.named(subject.x)
        if name not in inputs and not (name == "" and len(inputs) == 1):
            fix = "It has only one, so pass one array" if list(inputs) == [""] else "Pass one of these as `input`"
            raise Error(f"It is not clear which input the relevance is for: `x` has {list(inputs)}. {fix}.")
        self._subject = subject
        self._name = name if name in inputs else next(iter(inputs))
        self.values = inputs[self._name]
        self._baseline = _baseline(baseline, self.values)
        shape = self.values.shape
        self.channels = find_channels(shape[1:], channel_axis, subject.layout_of(self._name))
        if segments is None:
            self._labels = aligned("patch", _patches(patch, shape[1:], self.channels)[None], shape, self.channels)
        elif patch is None:
            self._labels = aligned("segments", whole_labels("segments", segments), shape, self.channels)
        else:
            raise Error("`segments` takes the place of `patch`. Pass only one of them.")
        if not isinstance(up_to, int | float | np.floating) or not 0 < up_to <= 1:
            raise Error(f"`up_to` is {up_to!r}. Pass a share above 0 and at most 1.")
        self._fractions = np.linspace(0, up_to, checked_count("steps", steps) + 1)
        self.work = 2 * steps * len(self.values)

    def check(self, maps: np.ndarray) -> None:
        """Refuse maps that do not have the shape of the input."""
        if maps.shape != self.values.shape:
            raise Error(
                f"The relevance has shape {maps.shape}, but the input has {self.values.shape}. "
                "Pass a value for each input value, as with `np.broadcast_to` for a map without channels."
            )

    def curves(self, maps: np.ndarray, readout: Readout, advance: Callable[[int], None]) -> Curves:
        """Return the curves for the order that these maps give. `advance` is told of the points that are done."""
        points = np.empty((len(maps), 2, len(self._fractions)))
        points[:] = readout.unchanged[:, None, None]
        for batch in _in_batches(self._changed_samples(maps), self._subject.samples_per_batch):
            rows = np.array([sample.row for sample in batch])
            x = self.replaced(self._subject.rows(rows), np.stack([sample.values for sample in batch]))
            for sample, value in zip(batch, readout(x, rows), strict=True):
                points[sample.row, sample.orders, sample.step] = value
                advance(len(sample.orders))
        return Curves(self._fractions, points[:, _MOST_FIRST], points[:, _LEAST_FIRST], readout.measure)

    def _changed_samples(self, maps: np.ndarray) -> Iterator[_ChangedSample]:
        """Yield the changed samples one by one, so that only a batch of them is in memory."""
        for row, (values, labels) in enumerate(zip(self.values, self._labels, strict=True)):
            ranks, regions = _ranks(maps[row], labels, row)
            counts = np.round(self._fractions[1:] * regions)
            if not counts[-1]:
                raise Error(f"`up_to` removes none of the {regions} regions of sample {row}. Pass a larger share.")
            for step, count in enumerate(counts, start=1):
                without_most = np.where((ranks >= 0) & (ranks < count), self._baseline[row], values)
                if count == regions:  # then both orders have removed the same
                    yield _ChangedSample(row, [_MOST_FIRST, _LEAST_FIRST], step, without_most)
                    continue
                without_least = np.where(ranks >= regions - count, self._baseline[row], values)
                yield _ChangedSample(row, [_MOST_FIRST], step, without_most)
                yield _ChangedSample(row, [_LEAST_FIRST], step, without_least)

    def replaced(self, x: Nest, values: np.ndarray) -> Nest:
        """Return `x` with these values in place of the input that is perturbed."""
        return nest.filled(x, (nest.named(x) | {self._name: values}).values())


def _in_batches(samples: Iterator[_ChangedSample], size: int) -> Iterator[list[_ChangedSample]]:
    while True:
        batch = list(islice(samples, size))
        if not batch:
            return
        yield batch


def _ranks(relevance: np.ndarray, labels: np.ndarray, row: int) -> tuple[np.ndarray, int]:
    """Return for each position the rank of its region, and the number of ranks.

    The most relevant region has the rank 0, and a position that is never removed has -1.
    """
    removable = labels >= 0
    _, regions = np.unique(labels[removable], return_inverse=True)
    sums = np.bincount(regions, summed_to(relevance, labels.shape)[removable])
    if len(sums) < 2:
        raise Error(f"Sample {row} has fewer than two regions to rank. Pass a smaller `patch`, or more `segments`.")
    # Ties in reading order would favour whatever lies at the top left.
    order = np.lexsort((np.random.default_rng(0).random(len(sums)), -sums))
    ranks = np.full(labels.shape, -1)
    ranks[removable] = np.argsort(order)[regions]
    return ranks, len(sums)


def _patches(patch: ArrayLike | None, shape: tuple[int, ...], channels: ChannelAxes) -> np.ndarray:
    """Return for each position of a sample the number of its patch."""
    if np.iterable(patch) and np.ndim(patch):
        sides = [checked_count("patch", side) for side in patch]
    else:
        sides = [checked_count("patch", 1 if patch is None else patch)] * (len(shape) - len(channels))
    fitting = [axes for axes in omissible_axes(shape, channels) if len(sides) + len(axes) == len(shape)]
    if not fitting or not shape:
        raise Error(f"`patch={patch!r}` does not fit samples of shape {shape}. Pass one side, or one for each axis.")
    for axis in fitting[0]:  # a patch spans these
        shape = (*shape[:axis], 1, *shape[axis + 1 :])
        sides.insert(axis, 1)
    cells = [np.arange(length) // side for length, side in zip(shape, sides, strict=True)]
    return np.asarray(np.ravel_multi_index(np.ix_(*cells), [cell[-1] + 1 for cell in cells]))


def _baseline(baseline: ArrayLike | None, values: np.ndarray) -> np.ndarray:
    """Return what replaces each of the values, in their own type if that can hold it."""
    if baseline is None and values.dtype.kind == "i":
        raise Error(
            "The input holds integers, which may be token ids, and 0 may be a word or switch on a mask. "
            "Pass `baseline`, such as the id of the mask token."
        )
    filler = np.asarray(0 if baseline is None else baseline)
    if filler.dtype.kind not in "biuf" or not np.isfinite(filler).all():
        raise Error("`baseline` is not made of finite numbers. Pass a number, or an array such as the mean sample.")
    fits = values.dtype.kind == "f" or (filler.astype(values.dtype) == filler).all()
    try:
        return np.broadcast_to(filler.astype(values.dtype if fits else np.float32), values.shape)
    except ValueError:
        raise Error(
            f"`baseline` has shape {filler.shape}. Pass a number, or an array that broadcasts to {values.shape}."
        ) from None
