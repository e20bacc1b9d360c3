"""Perturbation curves: what happens to the output as the input is removed in the order that a map gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.options import checked_count
from lrp._base.progress import progress_bar
from lrp._results import Explanation
from lrp.metrics._arrays import InputName, aligned, batch, find_channels, one_map, summed_to, whole_labels
from lrp.metrics._readout import Readout
from lrp.metrics._subject import Model, Subject
from lrp.plot import curves


@dataclass(frozen=True, eq=False, repr=False)
class Curves:
    """The model's output as more and more of each sample is removed.

    Attributes:
        fractions: the share of the regions that is removed at each point, from 0.
        most_first: the output, of shape (samples, points), with the most relevant regions removed first.
        least_first: the same with the least relevant removed first.
        measure: what the values are, in words.
    """

    fractions: np.ndarray
    most_first: np.ndarray
    least_first: np.ndarray
    measure: str

    @property
    def area(self) -> np.ndarray:
        """For each sample, the mean gap between the curves. Higher is better, and a random order gives 0 on average."""
        gap = self.least_first - self.most_first
        return ((gap[:, 1:] + gap[:, :-1]) / 2).mean(1)

    def plot(self, **options: Any) -> Figure:
        """Draw the mean curves, with the options of `lrp.plot.curves`."""
        return curves(self, **options)

    def __repr__(self) -> str:
        return f"Curves(area {mean_and_error(self.area)}, {len(self.area)} samples, {self.measure})"


def perturbation(
    model: Model,
    x: Nest,
    relevance: Explanation | Nest,
    target: ArrayLike | None = None,
    *,
    patch: int | Sequence[int] | None = None,
    segments: ArrayLike | None = None,
    baseline: ArrayLike | None = None,
    steps: int = 10,
    up_to: float = 1.0,
    softmax: bool | None = None,
    channel_axis: int | None = None,
    input: InputName = None,
    weights: ArrayLike | None = None,
    output: str | int | None = None,
    position: ArrayLike | None = None,
    region: ArrayLike | None = None,
    preprocess: bool | None = None,
    batch_size: int | None = None,
    progress: bool | None = None,
) -> Curves:
    """Remove regions of each sample, once the most and once the least relevant first, and record the output.

    A region's relevance is its sum. Equal regions come in a fixed random order.

    Args:
        model: any Keras model, or a function from a batch to its outputs.
        relevance: an `Explanation` of `x`, or an array shaped like `x` from any tool.
        target: the class that an array explains; by default the predicted one. An `Explanation` knows its own.
        patch: the side of a region, or one per axis. By default one pixel, time step, voxel, feature or token.
            A region spans all channels, unless they are given a side too.
        segments: in place of `patch`, a label for each position. Negative labels are never removed.
        baseline: what replaces a removed value: a number, or an array that broadcasts to `x`. By default 0;
            token ids need one, such as the id of the mask token.
        steps: the number of equal steps in which the regions go.
        up_to: the share of the regions that is gone after the last step.
        softmax: record probabilities for a model that returns logits (a sigmoid, if it has one unit or
            independent labels). By default that is done for an explanation that was made with `contrast=True`.
        input: the name or index of the input to perturb, where several have relevance.
        weights, output, position, region: as in `Analyzer.explain`. An `Explanation` knows its own.
        preprocess: as in `Analyzer`. An `Explanation` knows its own.
    """
    subject = Subject(model, batch(x), output, position, region, weights, preprocess, batch_size).like([relevance])
    name, maps = one_map(relevance, input)
    removal = Removal(subject, name, patch, segments, baseline, steps, up_to, channel_axis)
    removal.check(maps)
    readout = Readout(subject, target, relevance if isinstance(relevance, Explanation) else None, softmax)
    with progress_bar(removal.work, "Perturbing", progress) as advance:
        return removal.curves(maps, readout, advance)


class Removal:
    """How one input of the subject is cut into regions, and what replaces them."""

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
        self._subject, self._name = subject, name if name in inputs else next(iter(inputs))
        self.values = inputs[self._name]
        self._baseline = _baseline(baseline, self.values)
        shape = self.values.shape
        if segments is None:
            self._labels = aligned("patch", _patches(patch, shape[1:], channel_axis)[None], shape, channel_axis)
        elif patch is None:
            self._labels = aligned("segments", whole_labels("segments", segments), shape, channel_axis)
        else:
            raise Error("`segments` takes the place of `patch`. Pass only one of them.")
        if not isinstance(up_to, int | float | np.floating) or not 0 < up_to <= 1:
            raise Error(f"`up_to` is {up_to!r}. Pass a share above 0 and at most 1.")
        self._fractions = np.linspace(0, up_to, checked_count("steps", steps) + 1)
        self.work = 2 * steps * len(self.values)

    def check(self, maps: np.ndarray) -> None:
        if maps.shape != self.values.shape:
            raise Error(
                f"The relevance has shape {maps.shape}, but the input has {self.values.shape}. "
                "Pass a value for each input value, as with `np.broadcast_to` for a map without channels."
            )

    def curves(self, maps: np.ndarray, readout: Readout, advance: Callable[[int], None]) -> Curves:
        results = np.empty((len(maps), 2, len(self._fractions)))
        results[:] = readout.unchanged[:, None, None]
        variants = self._variants(maps)
        while chunk := list(islice(variants, readout.batch_size)):
            rows, places, changed = zip(*chunk, strict=True)
            values = readout(self.replaced(self._subject.rows(np.array(rows)), np.stack(changed)), np.array(rows))
            for row, place, value in zip(rows, places, values, strict=True):
                results[row][place] = value
                advance(results[row][place].size)
        return Curves(self._fractions, results[:, 0], results[:, 1], readout.measure)

    def _variants(self, maps: np.ndarray) -> Iterator[tuple[int, tuple[slice | int, int], np.ndarray]]:
        """Each changed sample, made only when it is needed, with its row and its place in that row's curves."""
        for row, (values, labels) in enumerate(zip(self.values, self._labels, strict=True)):
            ranks, regions = _ranks(maps[row], labels, row)
            counts = np.round(self._fractions[1:] * regions)
            if not counts[-1]:
                raise Error(f"`up_to` removes none of the {regions} regions of sample {row}. Pass a larger share.")
            for step, count in enumerate(counts, start=1):
                most, least = (ranks >= 0) & (ranks < count), ranks >= regions - count
                for order, removed in [(slice(None), most)] if count == regions else [(0, most), (1, least)]:
                    yield row, (order, step), np.where(removed, self._baseline[row], values)

    def replaced(self, x: Nest, values: np.ndarray) -> Nest:
        """`x` with these values in place of the input that is perturbed."""
        return nest.filled(x, (nest.named(x) | {self._name: values}).values())


def _ranks(relevance: np.ndarray, labels: np.ndarray, row: int) -> tuple[np.ndarray, int]:
    """For each position the rank of its region, 0 for the most relevant and -1 if it stays; and the number of ranks."""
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


def _patches(patch: ArrayLike | None, shape: tuple[int, ...], channel_axis: int | None) -> np.ndarray:
    channels = find_channels(shape, channel_axis)
    spatial = len(shape) - (channels is not None)
    given = patch if np.iterable(patch) and np.ndim(patch) else [1 if patch is None else patch] * spatial
    sides = [checked_count("patch", side) for side in given]
    if channels is not None and len(sides) == spatial:
        shape = (*shape[:channels], 1, *shape[channels + 1 :])
        sides.insert(channels, 1)
    if len(sides) != len(shape) or not shape:
        raise Error(f"`patch={patch!r}` does not fit samples of shape {shape}. Pass one side, or one for each axis.")
    cells = [np.arange(length) // side for length, side in zip(shape, sides, strict=True)]
    return np.asarray(np.ravel_multi_index(np.ix_(*cells), [cell[-1] + 1 for cell in cells]))


def _baseline(baseline: ArrayLike | None, values: np.ndarray) -> np.ndarray:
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


def mean_and_error(values: np.ndarray) -> str:
    """The mean and its standard error, leaving out NaN."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return f"{values[0]:.3f}" if len(values) else "-"
    return f"{values.mean():.3f} \N{PLUS-MINUS SIGN} {values.std(ddof=1) / np.sqrt(len(values)):.3f}"
