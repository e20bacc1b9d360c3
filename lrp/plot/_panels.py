"""From explanations and the user's options to titled pictures."""

import inspect
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from matplotlib.colors import Colormap

from lrp._base.errors import Error
from lrp._base.options import checked_positive
from lrp._results import Explanation
from lrp.plot._bars import Bars
from lrp.plot._colours import Scale, colormap
from lrp.plot._image import Image
from lrp.plot._inputs import Input, inputs_of
from lrp.plot._picture import Picture, Sample, are_strings
from lrp.plot._shapes import MAX_FEATURES, guess_kind, is_flat
from lrp.plot._signal import Signal
from lrp.plot._spectrum import Spectrogram, Spectrum
from lrp.plot._text import Tokens
from lrp.plot._volume import Volume

Key = TypeVar("Key")  # of a column
ClassNames = Sequence[str] | Mapping[int, str]

KINDS: dict[str, type] = {"image": Image, "signal": Signal, "volume": Volume, "table": Bars, "text": Tokens}
PICTURES = KINDS | {"spectrum": Spectrum, "spectrogram": Spectrogram}  # the last two only for what has frequencies
OPTIONS = {kind: set(inspect.signature(picture).parameters) - {"sample"} for kind, picture in PICTURES.items()}
UNITS: dict[str | None, str] = {"regression": "output", "multilabel": "label"}


@dataclass(frozen=True)
class Panel:
    picture: Picture
    scale: Scale
    title: str
    has_own_input: bool  # as opposed to one that the whole row shares


def as_explanation(maps: Explanation | np.ndarray) -> Explanation:
    """An explanation as it is, and a bare batch of relevance as one with no score or target."""
    if not isinstance(maps, Explanation):
        if not getattr(maps, "shape", None):
            raise Error(f"A {type(maps).__name__} cannot be drawn. Pass an Explanation or an array with a batch axis.")
        names = getattr(maps, "columns", None)  # of a DataFrame
        maps = Explanation(np.asarray(maps), np.full(len(maps), np.nan), np.full(len(maps), -1), features=names)
    if not len(maps):
        raise Error("The explanation has no samples. Select at least one.")
    return maps


def panels(
    columns: Mapping[Key, Explanation],
    count: int,
    *,
    kind: str | None = None,
    input: str | int | None = None,
    class_names: ClassNames | None = None,
    limit: float | None = None,
    cmap: str | Colormap | None = None,
    **options: object,
) -> list[list[list[Panel]]]:
    """For each input that is drawn, a row of panels for each of the first `count` samples."""
    explanations = list(columns.values())
    maps = [inputs_of(each, join_columns=input is None and kind in (None, "table")) for each in explanations]
    shapes = [{name: part.relevance.shape for name, part in each.items()} for each in maps]
    if any(each != shapes[0] for each in shapes):
        listed = {key: list(each.values()) for key, each in zip(columns, shapes, strict=True)}
        raise Error(f"The explanations have different shapes: {listed}. Explain the same samples in each.")
    names = _input_names(maps, input)
    held = {name: [x for each in maps if (x := each[name].values) is not None] for name in names}
    features = {name: _first([each[name].features for each in maps]) for name in names}
    kind = _own_kind(explanations, kind) or _told_kind(kind, options, alone=len(names) == 1)
    kinds = {name: kind or _guessed_kind(shapes[0][name][1:], held[name], features[name]) for name in names}
    known = {option for kind in kinds.values() for option in OPTIONS[kind]}
    if unknown := set(options) - known:
        raise Error(
            f"`{min(unknown)}` is not an option of kind={' or '.join(map(repr, dict.fromkeys(kinds.values())))}, "
            f"which takes {', '.join(sorted(known))}. Use one of those, or choose another `kind`."
        )
    differ = {name: not all(np.array_equal(held[name][0], x) for x in held[name][1:]) for name in names}
    if any(differ[name] and kinds[name] == "text" for name in names) and isinstance(options.get("tokens"), Sized):
        raise Error(
            "The explanations have different inputs, so one list of `tokens` cannot name them all. Pass a function "
            "from id to token."
        )
    limit, cmap = None if limit is None else checked_positive("limit", limit), colormap(cmap)
    # A regression with one unit has no class, and its target is always 0.
    numbered = class_names is not None or any(each.target.any() for each in explanations)

    def row(name: str, index: int) -> Iterator[Panel]:
        relevances = [np.asarray(each[name].relevance[index], float) for each in maps]
        if not np.isfinite(relevances).all():
            raise Error(
                f"The relevance of sample {index} has NaN or infinite values, which a picture would hide. "
                "Find the step that makes them with `Analyzer.audit`."
            )
        focus = np.sum([np.abs(values) / (np.abs(values).sum() or 1) for values in relevances], axis=0)
        own = {option: value for option, value in options.items() if option in OPTIONS[kinds[name]]}
        for (key, explanation), parts, values in zip(columns.items(), maps, relevances, strict=True):
            inputs = None if (batch := parts[name].values) is None else batch[index, ...]
            if are_strings(inputs) and kinds[name] not in ("table", "text"):
                inputs = None  # strings have no trace or colour
            named = _first([parts[name].features, features[name]])
            sample = Sample(values, inputs, focus, named, explanation, index)
            lines = [_heading(key, explanation), _caption(explanation, index, class_names, numbered)]
            if len(names) > 1:  # each input has its own colour scale, so say how much each holds
                lines.append(f"input {name}, sum {values.sum():.3g}")
            picture = PICTURES[kinds[name]](sample, **own)
            yield Panel(picture, Scale(limit or picture.limit, cmap), "\n".join(filter(None, lines)), differ[name])

    return [[list(row(name, index)) for index in range(count)] for name in names]


def _first(features: list[Sequence[str] | None]) -> Sequence[str] | None:
    """A bare array in a grid borrows the names of its neighbours."""
    return next((each for each in features if each is not None), None)


def _input_names(maps: list[dict[str, Input]], chosen: str | int | None) -> list[str]:
    """The chosen input, or else all but those without any relevance, such as masks."""
    names = list(maps[0])
    if chosen is None:
        return [name for name in names if len(names) == 1 or any(each[name].relevance.any() for each in maps)] or names
    if str(chosen) not in names:
        fix = "It has only one, so leave out `input`" if names == [""] else f"Pass one of {', '.join(names)}"
        raise Error(f"The explanation has no input {chosen!r}. {fix}.")
    return [str(chosen)]


def _own_kind(explanations: list[Explanation], told: str | None) -> str | None:
    """Frequencies and raw text say themselves what they are."""
    if told is not None:
        return None
    if all(each.frequencies is not None for each in explanations):
        return "spectrum" if explanations[0].times is None else "spectrogram"
    return "text" if any(each.tokens is not None for each in explanations) else None


def _told_kind(kind: str | None, options: Mapping[str, object], alone: bool) -> str | None:
    """For a lone input, `tokens=` or `sampling_rate=` says more than a shape does."""
    if kind is not None and kind not in KINDS:
        raise Error(f"There is no picture of kind {kind!r}. Pass one of {', '.join(KINDS)}.")
    fitting = [each for each in KINDS if set(options) <= OPTIONS[each]]
    return kind or (fitting[0] if alone and len(fitting) == 1 else None)


def _guessed_kind(shape: tuple[int, ...], held: list[np.ndarray], features: Sequence[str] | None) -> str:
    if features is not None:
        return "table"
    inputs = held[0][:1] if held else None
    if are_strings(inputs) and is_flat(shape):
        return "table" if np.prod(shape) <= MAX_FEATURES else "text"
    return guess_kind(shape, inputs is not None and inputs.dtype.kind == "i")


def _heading(key: object, explanation: Explanation) -> str:
    """A column's key, unless it only repeats the target, as those of `explain_classes` do."""
    repeats_target = isinstance(key, int | np.integer) and (explanation.target == key).all()
    return "" if key is None or repeats_target else str(key)


def _caption(explanation: Explanation, index: int, class_names: ClassNames | None, numbered: bool) -> str:
    target, score = int(explanation.target[index]), float(explanation.score[index])
    parts = [] if np.isnan(score) else [f"score {score:.3g}"]
    if explanation.base is not None:
        parts.append(f"base {explanation.base[index]:.3g}")
    if target >= 0 and (numbered or explanation.head != "regression"):
        parts.insert(0, target_name(target, explanation.head, class_names))
    return ", ".join(parts)


def target_name(target: int, head: str | None, class_names: ClassNames | None) -> str:
    try:
        return f"{UNITS.get(head, 'target')} {target}" if class_names is None else str(class_names[target])
    except (LookupError, TypeError):
        raise Error(f"`class_names` has no name for class {target}. Pass a list or dict of all classes.") from None
