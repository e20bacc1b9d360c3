"""Check what is to be explained, and turn it into the arrays that the compiled function takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._explain.compiled import Compiled, Mode
from lrp._explain.heads import Meaning
from lrp._explain.start import PREDICTED

Shape = Sequence[int | None]
Position = ArrayLike | tuple[ArrayLike, ...] | None
Condition = Mapping[str, ArrayLike | set[int]] | None


@dataclass(frozen=True)
class Outputs:
    """The layout of the logits. A length is None until the model has run."""

    shape: Shape
    class_axis: int
    meaning: Meaning = Meaning("multiclass", "")

    @property
    def binary(self) -> bool:
        return self.meaning.head == "binary"

    @property
    def units(self) -> int | None:
        return 1 if len(self.shape) == 1 else self.shape[self.class_axis]

    @property
    def positions(self) -> list[int | None]:
        return [length for axis, length in enumerate(self.shape) if axis not in (0, self.class_axis)]


@dataclass(frozen=True)
class Question:
    """The arguments of `Analyzer.explain` as they were given, and what its siblings add."""

    target: ArrayLike | None = None
    contrast: bool = False
    weights: ArrayLike | None = None
    output: str | int | None = None
    position: Position = None
    region: ArrayLike | None = None
    baseline: Nest = None
    background: Nest = None
    layers: Sequence[str] | None = None
    condition: Condition = None
    shifts: int = 1
    batch_size: int | None = None
    progress: bool | None = None
    classes: ArrayLike | None = None  # for all samples, in place of a target for each
    concepts: bool = False  # whether each channel of the one condition is explained by itself
    audit: bool = False
    summary: bool = False


class Request:
    """A question that has been checked as far as it can be without the model."""

    def __init__(self, samples: int, asked: Question) -> None:
        contrast, weights, position, condition = asked.contrast, asked.weights, asked.position, asked.condition
        if not isinstance(contrast, bool | np.bool_):
            raise Error(f"contrast is {contrast!r}. Pass True or False; for one class against another, use weights=.")
        if weights is not None and (asked.target is not None or contrast or position is not None):
            raise Error("weights= stands in place of target=, contrast= and position=. Pass one or the other.")
        if asked.region is not None and (weights is not None or position is not None):
            raise Error("region= stands in place of position= and weights=. Pass one or the other.")
        if condition is not None and not isinstance(condition, Mapping):
            raise Error(
                f'condition is {condition!r}. Pass a dict of layers and channels, such as {{"conv5": [12, 40]}}.'
            )
        self.samples, self.contrast, self.position, self.progress = samples, bool(contrast), position, asked.progress
        self.batch_size = asked.batch_size
        self.target = None if asked.target is None else _per_sample("target", asked.target, samples)
        self.classes = None if asked.classes is None else _classes(asked.classes)
        self.weights = None if weights is None else _weights(weights)
        predicted = isinstance(asked.region, str) and asked.region == "predicted"
        self.region = None if asked.region is None or predicted else _region(asked.region)
        self.channels = {name: _channels(name, channels) for name, channels in (condition or {}).items()}
        self.mode = Mode(
            "weights"
            if weights is not None
            else "predicted"
            if predicted
            else "position"
            if self.region is None
            else "region",
            asked.baseline is not None or asked.background is not None,
            asked.classes is not None,
            asked.concepts,
            asked.audit,
            names_in("layers", asked.layers),
            names_in("condition", list(self.channels)),
            asked.summary,
        )

    def check(self, outputs: Outputs) -> None:
        if self.weights is not None:
            self._check_weights(outputs)
            return
        chosen = self.classes if self.classes is not None else self.target
        if outputs.units == 1 and not outputs.binary:
            if chosen is not None or self.contrast:
                raise Error(
                    "The output is one linear unit, a regression, which takes no target or contrast. Leave them out, "
                    'or, if the unit is a logit, use lrp.Analyzer(model, head="binary").'
                )
        elif chosen is not None:
            count = 2 if outputs.binary else outputs.units
            if wrong := [int(c) for c in chosen if c < 0 or (count is not None and c >= count)][:1]:
                limit = "0 or more" if count is None else f"0 to {count - 1}"
                raise Error(f"The target {wrong[0]} is out of range. The model's classes are {limit}; use one of them.")
        self.places(outputs)

    def check_meaning(self, outputs: Outputs) -> None:
        """Refuse a request that makes no sense for what the output's units mean."""
        head, why, chosen, is_embedding = outputs.meaning
        if self.weights is not None or outputs.units == 1:
            return
        wants_prediction = self.target is None and self.classes is None
        if is_embedding and (wants_prediction or self.contrast):
            raise Error(
                f"The output is taken for an embedding, {why}, so its coordinates are no classes. To explain its "
                "similarity to another embedding, pass that one as weights=; target= explains one coordinate. If they "
                'are classes, use head="multiclass".'
            )
        if head == "regression" and wants_prediction:
            problem = "so its largest unit is no prediction. Say which unit to explain with target=, or pass weights="
        elif head in ("regression", "multilabel") and self.contrast:
            problem = "so its units are no rivals, and contrast=True means nothing. Leave it out, or pass weights="
        else:
            return
        if chosen:
            raise Error(f"The output is {head}, {why}, {problem}.")
        raise Error(f'The output is taken for {head}, {why}, {problem}. If they are classes, use head="multiclass".')

    def check_channels(self, compiled: Compiled) -> None:
        for condition in compiled.conditions:
            for value, axis in condition.values.items():
                count, channels = value.shape[axis], self.channels[condition.name]
                if count is not None and channels.max() >= count:
                    raise Error(f"Layer {condition.name!r} has no channel {channels.max()}. Use 0 to {count - 1}.")

    def arguments(self, outputs: Outputs) -> tuple[list[np.ndarray | None], list[ArrayLike]]:
        """What follows the inputs: for each argument, its value per sample or else None, and its value for all."""
        channels = list(self.channels.values())
        if self.weights is not None:
            each = self.weights if self.weights.ndim == len(outputs.shape) else self.weights[None]
            return [np.broadcast_to(each, (self.samples, *each.shape[1:]))], [*channels]
        target = np.full(self.samples, PREDICTED) if self.target is None else self.target
        return [None if self.classes is not None else target, self.places(outputs)], [self.contrast, *channels]

    def _check_weights(self, outputs: Outputs) -> None:
        assert self.weights is not None
        shape, wanted = self.weights.shape, (self.samples, *outputs.shape[1:])
        batch, rest = (shape[0], shape[1:]) if len(shape) == len(wanted) else (1, shape)
        if (
            batch not in (1, self.samples)
            or len(rest) != len(wanted) - 1
            or any(w not in (None, n) for n, w in zip(rest, wanted[1:], strict=True))
        ):
            raise Error(f"weights has shape {shape}, but the output has shape {wanted}. Give it the output's shape.")

    def places(self, outputs: Outputs) -> np.ndarray:
        """For each sample, its position or its region."""
        lengths, region = outputs.positions, self.region
        if self.mode.start == "position":
            return self.positions(outputs)
        if not lengths:
            raise Error(f"The output has shape {tuple(outputs.shape)}, with no positions. Leave region= out.")
        if region is None:
            if outputs.meaning.head == "regression":
                raise Error('No class wins in a regression, so region="predicted" means nothing. Pass a mask.')
            if self.target is None and self.classes is None and not outputs.binary:
                raise Error('region="predicted" is where the target class wins. Say which class with target=.')
            return np.zeros((self.samples, *[1] * len(lengths)), bool)
        given = region.shape
        region = region[..., 0] if region.ndim == len(lengths) + 2 and region.shape[-1] == 1 else region
        region = region[None] if region.ndim == len(lengths) else region
        pairs = zip(region.shape[1:], lengths, strict=False)
        if (
            region.ndim != len(lengths) + 1
            or len(region) not in (1, self.samples)
            or any(w not in (None, n) for n, w in pairs)
        ):
            raise Error(
                f"region has shape {given}, but the output has {tuple(lengths)} positions. Pass a mask of"
                " that shape, or one for each sample."
            )
        return np.broadcast_to(region, (self.samples, *region.shape[1:]))

    def positions(self, outputs: Outputs) -> np.ndarray:
        """A row for each sample, with a column for each axis between batch and class."""
        lengths, position = outputs.positions, self.position
        if position is None:
            if any(length != 1 for length in lengths):
                raise Error(
                    f"The output has shape {tuple(outputs.shape)}, with axes besides batch and class. Say which part "
                    "to explain with position=, such as -1 for the last step, with region=, or with weights= "
                    "shaped like the output."
                )
            return np.zeros((self.samples, len(lengths)), np.int32)
        by_axis = isinstance(position, tuple) or len(lengths) > 1
        indices = position if by_axis and isinstance(position, tuple | list) else [position]
        if len(indices) != len(lengths):
            fix = f"Pass a tuple of {len(lengths)} indices." if lengths else "Leave position= out."
            raise Error(
                f"position is {position!r}, but the output has {len(lengths)} axes between batch and class. {fix}"
            )
        columns = [_per_sample("position", index, self.samples) for index in indices]
        for column, length in zip(columns, lengths, strict=True):
            if length is not None and not -length <= column.min() <= column.max() < length:
                raise Error(
                    f"position is {position!r}, but that axis has length {length}. Use {-length} to {length - 1}."
                )
        return np.stack(columns, 1)


def _whole_numbers(name: str, given: object) -> np.ndarray:
    try:
        values = np.asarray(list(given) if isinstance(given, set | range | Mapping) else given)
    except ValueError:
        values = np.asarray(None)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim == 2 and name == "target":
        raise Error(f"target has shape {values.shape}, like one-hot labels. Pass class numbers: labels.argmax(-1).")
    whole = values.dtype.kind in "iu" or (values.dtype.kind == "f" and bool((values == np.round(values)).all()))
    if not whole or values.ndim > 1 or not (np.abs(values) < 2**31).all():
        raise Error(f"{name} is {given!r:.80}. Pass whole numbers: one, or a list of them.")
    return values.astype(np.int32)


def _per_sample(name: str, given: object, samples: int) -> np.ndarray:
    if isinstance(given, set | Mapping):
        raise Error(f"{name} is {given!r:.80}. Pass one number, or a list with one for each sample.")
    values = _whole_numbers(name, given)
    if values.ndim and len(values) != samples:
        raise Error(f"{name} has {len(values)} entries for {samples} samples. Pass one number, or one per sample.")
    return np.broadcast_to(values, samples)


def _classes(given: object) -> np.ndarray:
    classes = np.atleast_1d(_whole_numbers("classes", given))
    if not classes.size:
        raise Error("classes is empty. Pass at least one class.")
    return np.array(list(dict.fromkeys(classes)))


def _channels(name: str, given: object) -> np.ndarray:
    if np.iterable(given) and sum(map(np.iterable, given)) > 1:
        raise Error(
            f"condition[{name!r}] is {given!r:.80}, but a condition holds for all samples. Pass one flat list of "
            "channels, and explain samples that need other channels in calls of their own."
        )
    channels = np.atleast_1d(_whole_numbers(f"condition[{name!r}]", given))
    if not channels.size or channels.min() < 0:
        raise Error(f"condition[{name!r}] is {given!r:.80}. Pass at least one channel, counted from 0.")
    return np.array(list(dict.fromkeys(channels.tolist())))


def _weights(given: object) -> np.ndarray:
    try:
        weights = np.asarray(given)
    except ValueError:
        weights = np.asarray(None)
    if weights.dtype.kind not in "biuf" or not weights.ndim or not np.isfinite(weights).all():
        raise Error("weights is not an array of finite numbers. Pass one that is shaped like the output.")
    return weights if weights.dtype.kind == "f" else weights.astype(np.float32)


def _region(given: object) -> np.ndarray:
    mask = np.asarray(given) if np.iterable(given) and not isinstance(given, str) else np.asarray(None)
    if mask.dtype.kind not in "biuf" or not np.isin(mask, (0, 1)).all():
        raise Error(
            f'region is {given!r:.60}. Pass "predicted", or a mask of True and False; for shades, use weights=.'
        )
    return mask.astype(bool)


def names_in(argument: str, given: object) -> tuple[str, ...]:
    names = [] if given is None else list(given) if isinstance(given, list | tuple | set) else [given]
    if not all(isinstance(name, str) for name in names):
        raise Error(f"{argument}= takes names, and got {given!r:.80}. Pass strings, such as layer.name.")
    return tuple(dict.fromkeys(map(str, names)))
