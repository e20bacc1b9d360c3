"""Choose the kind of picture for an input, and check that the user's options suit it."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from lrp._base.errors import Error
from lrp._results import Layout
from lrp._results.layout import POSITIONS, USER_KINDS, checked_kind
from lrp._results.letters import are_letters
from lrp._results.shapes import is_flat
from lrp.plot._bars import BarPicture
from lrp.plot._image import ImagePicture
from lrp.plot._inputs import InputMaps
from lrp.plot._labels import listed_names
from lrp.plot._logo import LogoPicture
from lrp.plot._picture import SampleMap, SamplePicture
from lrp.plot._signal import SignalPicture
from lrp.plot._spectrum import SpectrogramPicture, SpectrumPicture
from lrp.plot._text import TextPicture
from lrp.plot._video import VideoPicture
from lrp.plot._volume import VolumePicture

Options = dict[str, object]

_PICTURES: dict[str, Callable[..., SamplePicture]] = {
    "image": ImagePicture,
    "signal": SignalPicture,
    "volume": VolumePicture,
    "table": BarPicture,
    "text": TextPicture,
    "sequence": LogoPicture,
    "video": VideoPicture,
    "spectrum": SpectrumPicture,
    "spectrogram": SpectrogramPicture,
}
_KEYWORDS = {kind: set(inspect.signature(picture).parameters) - {"sample"} for kind, picture in _PICTURES.items()}


def make_picture(sample: SampleMap, options: Mapping[str, object]) -> SamplePicture:
    """Make a sample's picture. Options that belong to the kinds of other inputs are ignored."""
    kind = sample.layout.kind
    own_options = {name: value for name, value in options.items() if name in _KEYWORDS[kind]}
    return _PICTURES[kind](sample, **own_options)


def choose_pictures(inputs: Sequence[InputMaps], kind: str | None, options: Options) -> tuple[list[Layout], Options]:
    """Return the layout by which each input is drawn, and the options for the pictures.

    `kind` overrules the inputs' own layouts. So does, for a lone input, an option that its own kind does not take.
    """
    shapes = [batch.relevance.shape[1:] for batch in inputs]
    layouts = [batch.layout for batch in inputs]
    if kind is not None:
        kinds = [checked_kind(kind)] * len(inputs)
    elif len(inputs) == 1:
        kinds = [_kind_for_options(layouts[0], shapes[0], options)]
    else:
        kinds = [layout.kind for layout in layouts]
    if "unknown" in kinds:
        shape = shapes[kinds.index("unknown")]
        raise Error(f"There is no picture for samples of shape {shape}. Sum the relevance down to at most four axes.")

    _check_options(kinds, options)
    if "feature_names" in options and "table" not in kinds:
        if options.get("channel_names") is not None and options["feature_names"] is not None:
            raise Error("`feature_names` and `channel_names` both name the channels. Leave one out.")
        options = dict(options)
        names = options.pop("feature_names")
        if names is not None:
            options["channel_names"] = names
    return [_drawn_layout(*each, options) for each in zip(layouts, kinds, shapes, strict=True)], options


def _options_of(kind: str) -> set[str]:
    """Return the keywords of a kind's picture, and those that are settled before it is made."""
    options = set(_KEYWORDS.get(kind, ()))
    if "channel_names" in options:
        options.add("feature_names")
    if kind in POSITIONS and kind in USER_KINDS:
        options.add("channel_axis")
    return options


def _kind_for_options(layout: Layout, shape: tuple[int, ...], options: Options) -> str:
    """Return the input's own kind if that takes these options, and else the first that does and fits its shape."""
    if layout.kind not in USER_KINDS:  # frequencies say themselves what they are
        return layout.kind
    takers = [kind for kind in USER_KINDS if set(options) <= _options_of(kind)]
    if options.get("feature_names") is not None and "table" in takers and is_flat(shape):
        names_channel = layout.has_positions and len(listed_names(options["feature_names"])) == 1 < np.prod(shape)
        return layout.kind if names_channel else "table"
    names = options.get("channel_names", options.get("feature_names"))
    if layout.kind == "sequence" and names is not None and not are_letters(listed_names(names)):
        return "signal"
    if layout.kind in takers or not takers:
        return layout.kind
    return next((kind for kind in takers if _fits(layout, kind, shape)), takers[0])


def _fits(layout: Layout, kind: str, shape: tuple[int, ...]) -> bool:
    if kind not in POSITIONS:
        return is_flat(shape)
    try:
        layout.as_kind(kind, shape)
    except Error:
        return False
    return True


def _drawn_layout(layout: Layout, kind: str, shape: tuple[int, ...], options: Options) -> Layout:
    """Return the layout as this kind. Where the channels are only guessed, the number of their names settles them."""
    channel_axis = options.get("channel_axis") if "channel_axis" in _options_of(kind) else None
    layout = layout.as_kind(kind, shape, channel_axis)
    names = options.get("channel_names")
    if names is not None and kind == "signal":
        return layout.with_channel_count(len(listed_names(names)), shape)
    return layout


def _check_options(kinds: Sequence[str], option_names: Collection[str]) -> None:
    """Refuse an option that none of these kinds takes."""
    known: set[str] = set()
    for kind in kinds:
        known |= _options_of(kind)
    unknown = set(option_names) - known
    if unknown:
        distinct_kinds = " or ".join(repr(kind) for kind in dict.fromkeys(kinds))
        raise Error(
            f"`{min(unknown)}` is not an option of kind={distinct_kinds}, "
            f"which takes {', '.join(sorted(known))}. Use one of those, or choose another `kind`."
        )
