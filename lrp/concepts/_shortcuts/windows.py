"""Cut images, signals, sequences, volumes and videos into windows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from typing import NamedTuple

import numpy as np

from lrp._results import Layout
from lrp.concepts._shortcuts.parts import (
    RUNNER_UP_COUNT,
    CarriersAndHosts,
    Cutter,
    Lookalike,
    Matcher,
    Names,
    Part,
    StrongPart,
)
from lrp.concepts._shortcuts.samples import Sample
from lrp.plot._labels import checked_names
from lrp.plot._shortcut import ArrayTile, Tile

Shape = tuple[int, ...]

_MAX_SHARE = 0.1  # of the input, that a part may cover
_MAX_MARK_SHARE = 0.25  # once it is completed to a mark that is the same in all its carriers
_SHARES = (0.006, 0.022, 0.05, _MAX_SHARE)  # of the windows that are tried first
_BAR_SHARE = 0.06  # of a window that is four times as long as it is wide, like a line of writing
_LINE_SHARE = 0.035
_EDGE = 0.15  # how far from the border a line or a corner may begin, as a share of the side
_SAME = 0.2  # the variation up to which a part counts as the same in all carriers
_VARIED = 0.5  # that from which it counts as wholly varied
_PLACES = 5  # along each axis, by which candidates are told apart
_PER_SAMPLE = 2  # candidates of each shape


class _WindowFamily(NamedTuple):
    """A _WindowFamily is the windows of one shape. If they are lines, they lie near the two ends of `edge_axis`."""

    shape: Shape
    edge_axis: int | None = None


class _Differences(NamedTuple):
    """_Differences says how far each value is from the carriers' median: in the mean carrier and the median host."""

    among_carriers: np.ndarray
    from_hosts: np.ndarray

    def variation(self, part: Part) -> float:
        """Return 0 for a part that is the same in all carriers, and about 1 if they differ as much as hosts do."""
        from_hosts = self.from_hosts[part.box].sum()
        return float(self.among_carriers[part.box].sum() / from_hosts) if from_hosts else 1.0


@dataclass(frozen=True)
class WindowCutter(Cutter):
    """A WindowCutter cuts one input into boxes, which span all channels but for a signal's sensors."""

    input: str
    layout: Layout
    lengths: Shape

    def candidates(self, samples: Sequence[Sample]) -> Iterator[StrongPart]:
        shares = np.stack([sample.relevance[self.input] / sample.total_relevance for sample in samples])
        # Summed once, and not for each shape.
        spanned = tuple(axis + 1 for axis in range(len(self.lengths)) if axis not in self._cut_axes)
        shares = shares.sum(spanned, keepdims=True)
        for family in self._families:
            all_sums = window_sums(shares, np.minimum(family.shape, shares.shape[1:]).tolist())
            if family.edge_axis is not None:
                depth = math.ceil(_EDGE * self.lengths[family.edge_axis])
                np.moveaxis(all_sums, family.edge_axis + 1, 0)[depth:-depth] = -np.inf
            for sample, sums in zip(samples, all_sums, strict=True):
                for start, strength in _best_starts(sums, family.shape, _PER_SAMPLE):
                    place = tuple(_PLACES * first // count for first, count in zip(start, sums.shape, strict=True))
                    part = Part(sample.row, self.input, start, family.shape)
                    yield StrongPart(part, strength, family=(self.input, family), likeness=place)

    def neighbours(self, part: Part) -> list[Part]:
        """Return the windows that have one side moved in or out by about a fifth, or in by half."""
        largest = max(part.size, _MAX_SHARE * math.prod(self.lengths))
        found = []
        for axis in self._cut_axes:
            side = part.box[axis]
            step = max(1, round(part.shape[axis] / 5))
            half = part.shape[axis] // 2
            ranges = [
                (side.start + half, side.stop),
                (side.start, side.stop - half),
                (side.start + step, side.stop),
                (side.start, side.stop - step),
                (max(0, side.start - step), side.stop),
                (side.start, min(self.lengths[axis], side.stop + step)),
            ]
            for start, stop in ranges:
                other = replace(part, start=_with(part.start, axis, start), shape=_with(part.shape, axis, stop - start))
                if other != part and 0 < other.size <= largest:
                    found.append(other)
        return list(dict.fromkeys(found))

    def completed(self, part: Part, comparison: CarriersAndHosts) -> Part:
        """If the part is nearly the same in all carriers, move its sides to those of what they have in common."""
        from scipy import ndimage

        differences = self._differences(part, comparison)
        if differences.variation(part) > _SAME:
            return part
        among_carriers, from_hosts = differences
        differs_in_hosts = from_hosts >= _SAME * from_hosts[part.box].max()
        variations = among_carriers / np.where(differs_in_hosts, from_hosts, 1)
        # Objects of one class are alike too, but not as exactly as the part's own values.
        own_variation = np.median(variations[part.box][differs_in_hosts[part.box]])
        max_variation = max(own_variation, np.clip(2 * own_variation, _SAME / 10, _SAME))
        is_common = differs_in_hosts & (variations <= max_variation)

        gaps = [1 + 2 * (length // 64) for length in self.lengths]  # as between the letters of a stamp
        regions, _ = ndimage.label(ndimage.maximum_filter(is_common, gaps), np.ones((3,) * is_common.ndim))
        common_box = _box_around(is_common & np.isin(regions, regions[part.box]))
        box = [side if axis in self._cut_axes else part.box[axis] for axis, side in enumerate(common_box)]
        start = tuple(side.start for side in box)
        whole = replace(part, start=start, shape=tuple(side.stop - side.start for side in box))
        return whole if whole.size <= _MAX_MARK_SHARE * math.prod(self.lengths) else part

    def min_effect(self, part: Part, comparison: CarriersAndHosts) -> float:
        """Ask more of a window that is large, and of one that varies among its carriers, as a piece of an object does.

        A tiny stamp must turn 25% of the hosts, and one of the largest size 40%. Varied windows need 40% and 70%.
        """
        size = min(1.0, part.size / (_MAX_SHARE * math.prod(self.lengths)))
        variation = min(1.0, self._differences(part, comparison).variation(part) / _VARIED)
        return 0.25 + 0.15 * size + 0.15 * (1 + size) * variation

    def matchers(self, part: Part, donor: Sample) -> list[Matcher]:
        """Match by the values or by the map, since a mark may vary, and in place or anywhere, since it may move."""
        from scipy.signal import fftconvolve

        pattern = donor.inputs[self.input][part.box].astype("float64")

        def by_values_in_place(sample: Sample) -> Lookalike:
            distance = np.square(sample.inputs[self.input][part.box] - pattern).sum()
            return Lookalike(replace(part, row=sample.row), -math.sqrt(distance))

        def by_map_in_place(sample: Sample) -> Lookalike:
            return Lookalike(replace(part, row=sample.row), float(sample.relevance[self.input][part.box].sum()))

        def by_values_anywhere(sample: Sample) -> Lookalike:
            values = sample.inputs[self.input].astype("float64")
            products = fftconvolve(values, np.flip(pattern), "valid")
            distances = window_sums(values**2, part.shape) - 2 * products + np.square(pattern).sum()
            ((start, score),) = _best_starts(-np.sqrt(distances.clip(0)), part.shape, 1)
            return Lookalike(replace(part, row=sample.row, start=start), score)

        def by_map_anywhere(sample: Sample) -> Lookalike:
            ((start, score),) = _best_starts(window_sums(sample.relevance[self.input], part.shape), part.shape, 1)
            return Lookalike(replace(part, row=sample.row, start=start), score)

        return [by_values_in_place, by_map_in_place, by_values_anywhere, by_map_anywhere]

    def controls(self, part: Part, donor: Sample) -> dict[str, list[Part]]:
        """Return the next strongest windows, and the least relevant one moved to the part's place.

        The latter shows what it does to merely cover that place.
        """
        relevance = donor.relevance[self.input]
        strength = window_sums(relevance, part.shape)
        blankness = -window_sums(np.abs(relevance), part.shape)
        # A mark's own rim is no control, and a second mark should not fill all of the others.
        reach = [side + max(side // 2, length // 10) for side, length in zip(part.shape, self.lengths, strict=True)]
        _rule_out(strength, part.start, reach)
        _rule_out(blankness, part.start, reach)
        runners_up = _best_starts(strength, reach, RUNNER_UP_COUNT)
        blanks = _best_starts(blankness, part.shape, 1)
        return {
            "runners-up": [replace(part, start=start) for start, _ in runners_up],
            "blanks": [replace(part, start=start, moved_to=part.start) for start, _ in blanks],
        }

    def subject(self, carried: Sequence[Part], donor: Sample, names: Names) -> str:
        part = carried[0]
        axes = self.layout.position_axes
        has_one_place = all(map(part.shares_place_with, carried))
        if part.shape == (1,) and has_one_place:  # it may as well be a column of a wide table
            return f"This value at index {part.start[0]}"
        if len(axes) == 1:
            return f"This stretch{self._of_variable(part, donor, names)}"
        if self.layout.kind == "volume":
            return "This region"
        sides = [part.shape[axis] / self.lengths[axis] for axis in axes[-2:]]
        at_border = [self._is_at_border(part, axis) for axis in axes[-2:]]
        if has_one_place and max(sides) >= 0.5 and at_border[int(np.argmin(sides))]:
            return "This edge"
        if has_one_place and all(at_border):
            return "This corner"
        return "This patch"

    def tile(self, part: Part, donor: Sample, host: Sample, names: Names, *, is_pasted: bool) -> Tile:
        inputs = self.paste(part, donor, host) if is_pasted else host.inputs
        (values,) = self.layout.arranged(inputs[self.input][None])
        kind = "signal" if self.layout.kind == "sequence" else self.layout.kind
        return ArrayTile(kind, values, self._arranged_box(part), is_pasted)

    def _arranged_box(self, part: Part) -> tuple[slice, ...]:
        """Return a part's box with the positions first, and then one axis of channels."""
        mask = np.zeros(self.lengths, bool)
        mask[part.box] = True
        return _box_around(self.layout.arranged(mask[None])[0])

    def _differences(self, part: Part, comparison: CarriersAndHosts) -> _Differences:
        """Compare the carriers with each other and with hosts, shifted so that all parts lie in this one's place."""
        axes = range(len(self.lengths))
        carriers = []
        hosts = []
        for (carrier, own), host in zip(comparison.carriers, cycle(comparison.hosts)):
            shift = tuple(np.subtract(part.start, own.start))
            carriers.append(np.roll(carrier.inputs[self.input], shift, axes))
            hosts.append(np.roll(host.inputs[self.input], shift, axes))
        typical = np.median(carriers, axis=0).astype("float32")
        return _Differences(np.abs(carriers - typical).mean(0), np.median(np.abs(hosts - typical), axis=0))

    @property
    def _cut_axes(self) -> list[int]:
        """Return the axes of which a window may have only a piece."""
        return list(range(len(self.lengths))) if self.layout.kind == "signal" else self.layout.position_axes

    @cached_property
    def _families(self) -> list[_WindowFamily]:
        axes = self.layout.position_axes
        shapes = [dict.fromkeys(axes, share ** (1 / len(axes))) for share in _SHARES]
        if self.layout.kind in ("image", "video"):  # in a video, these last for all frames
            down, across = axes[-2:]
            width = math.sqrt(_BAR_SHARE / 4)
            shapes += [dict.fromkeys((down, across), math.sqrt(share)) for share in _SHARES]
            shapes += [{down: width, across: 4 * width}, {down: 4 * width, across: width}]
        if self.layout.kind == "signal":
            one_sensor = dict.fromkeys(self.layout.channel_axes, 0.0)
            longest = _MAX_SHARE * self.layout.feature_count(self.lengths)
            shapes += [one_sensor | {axes[0]: share} for share in (_LINE_SHARE, _MAX_SHARE, longest)]
        families = [_WindowFamily(self._shape(shares)) for shares in shapes]
        if len(axes) > 1:
            families += [
                _WindowFamily(self._shape({axis: _LINE_SHARE}), axis) for axis in axes if self.lengths[axis] >= 8
            ]
        return list(dict.fromkeys(families))

    def _shape(self, shares: dict[int, float]) -> Shape:
        """Return a window with these shares of some axes, at least one step of each, and all of the other axes."""
        return tuple(int(np.clip(shares.get(axis, 1) * length, 1, length)) for axis, length in enumerate(self.lengths))

    def _is_at_border(self, part: Part, axis: int) -> bool:
        side = part.box[axis]
        return min(side.start, self.lengths[axis] - side.stop) < _EDGE * self.lengths[axis]

    def _of_variable(self, part: Part, donor: Sample, names: Names) -> str:
        """Return words such as " of variable 2" for a part that is on one of a signal's several sensors."""
        count = self.layout.feature_count(self.lengths)
        sensors = self._arranged_box(part)[-1]
        if count == 1 or sensors.stop - sensors.start > 1:
            return ""
        known_names = names.channel_names
        if known_names is None and len(donor.inputs) == 1:  # with more inputs, they name a table's columns
            known_names = names.feature_names
        if known_names is None:
            known_names = self.layout.feature_names
        if known_names is None:
            return f" of variable {sensors.start}"
        return f" of “{checked_names('channel_names', known_names, count)[sensors.start]}”"


def window_sums(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Return the sum in a window of this shape for each place where it can start. Leading axes are left alone."""
    sums = values.astype("float64")
    for axis, side in enumerate(shape, values.ndim - len(shape)):
        running = np.moveaxis(sums, axis, 0).cumsum(0)
        windows = running[side - 1 :].copy()
        windows[1:] -= running[:-side]
        sums = np.moveaxis(windows, 0, axis)
    return sums


def _best_starts(scores: np.ndarray, reach: Sequence[int], count: int) -> list[tuple[Shape, float]]:
    """Return the starts and scores of up to `count` best windows, at least `reach` apart. `scores` is overwritten."""
    found = []
    for _ in range(count):
        start = tuple(map(int, np.unravel_index(scores.argmax(), scores.shape)))
        if scores[start] == -np.inf:
            break
        found.append((start, float(scores[start])))
        _rule_out(scores, start, reach)
    return found


def _rule_out(scores: np.ndarray, start: Shape, reach: Sequence[int]) -> None:
    """Give the worst score to the windows that start less than `reach` from `start` along every axis."""
    near = [slice(max(0, first - steps + 1), first + steps) for first, steps in zip(start, reach, strict=True)]
    scores[tuple(near)] = -np.inf


def _box_around(mask: np.ndarray) -> tuple[slice, ...]:
    """Return the smallest box that holds all true values."""
    return tuple(slice(int(places.min()), int(places.max()) + 1) for places in np.nonzero(mask))


def _with(numbers: Shape, axis: int, number: int) -> Shape:
    return (*numbers[:axis], number, *numbers[axis + 1 :])
