"""Choose the kind of picture for an input, and check that the user's options suit it."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from lrp._base.errors import Error
from lrp._results import Explanation
from lrp.plot._bars import BarPicture
from lrp.plot._image import ImagePicture
from lrp.plot._inputs import has_strings
from lrp.plot._picture import SampleMap, SamplePicture
from lrp.plot._shapes import MAX_FEATURES, guess_kind, is_flat
from lrp.plot._signal import SignalPicture
from lrp.plot._spectrum import SpectrogramPicture, SpectrumPicture
from lrp.plot._text import TextPicture
from lrp.plot._volume import VolumePicture

_PICTURES: dict[str, Callable[..., SamplePicture]] = {
    "image": ImagePicture,
    "signal": SignalPicture,
    "volume": VolumePicture,
    "table": BarPicture,
    "text": TextPicture,
    "spectrum": SpectrumPicture,
    "spectrogram": SpectrogramPicture,
}
# The values of the option `kind`. The other two kinds are only for explanations that have frequencies.
_USER_KINDS = ("image", "signal", "volume", "table", "text")
# The options of a kind are the keywords of its picture.
_OPTIONS = {kind: set(inspect.signature(picture).parameters) - {"sample"} for kind, picture in _PICTURES.items()}


def make_picture(kind: str, sample: SampleMap, options: Mapping[str, object]) -> SamplePicture:
    """Make a sample's picture. Options that belong to the kinds of other inputs are ignored."""
    own_options = {name: value for name, value in options.items() if name in _OPTIONS[kind]}
    return _PICTURES[kind](sample, **own_options)


def common_kind(
    kind: str | None, explanations: list[Explanation], option_names: Collection[str], *, is_only_input: bool
) -> str | None:
    """Return the kind of all inputs, or None if each one's kind must be guessed."""
    if kind is not None:
        if kind not in _USER_KINDS:
            raise Error(f"There is no picture of kind {kind!r}. Pass one of {', '.join(_USER_KINDS)}.")
        return kind
    # Frequencies and raw text say themselves what they are.
    if all(explanation.frequencies is not None for explanation in explanations):
        return "spectrum" if explanations[0].times is None else "spectrogram"
    if any(explanation.tokens is not None for explanation in explanations):
        return "text"
    # For a lone input, `tokens=` or `sampling_rate=` says more than a shape does.
    fitting_kinds = [candidate for candidate in _USER_KINDS if set(option_names) <= _OPTIONS[candidate]]
    if is_only_input and len(fitting_kinds) == 1:
        return fitting_kinds[0]
    return None


def guess_input_kind(sample_shape: tuple[int, ...], values: np.ndarray | None, features: Sequence[str] | None) -> str:
    """Guess an input's kind from its shape, and from its values and feature names where those are known."""
    if features is not None:
        return "table"
    if values is None:
        return guess_kind(sample_shape)
    if has_strings(values[:1]) and is_flat(sample_shape):  # the first sample is enough to tell
        return "table" if np.prod(sample_shape) <= MAX_FEATURES else "text"
    return guess_kind(sample_shape, whole_numbers=values.dtype.kind == "i")


def check_options(kinds: Sequence[str], option_names: Collection[str]) -> None:
    """Refuse an option that none of these kinds takes."""
    known: set[str] = set()
    for kind in kinds:
        known |= _OPTIONS[kind]
    unknown = set(option_names) - known
    if unknown:
        distinct_kinds = " or ".join(repr(kind) for kind in dict.fromkeys(kinds))
        raise Error(
            f"`{min(unknown)}` is not an option of kind={distinct_kinds}, "
            f"which takes {', '.join(sorted(known))}. Use one of those, or choose another `kind`."
        )
