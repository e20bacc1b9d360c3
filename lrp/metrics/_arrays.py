"""Check inputs and maps, and line masks and labels up with them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.options import checked_axis
from lrp._results import Explanation, Layout, layouts_of
from lrp._results.explanation import key_of_input
from lrp._results.layout import POSITIONS
from lrp._results.shapes import guess_channel_axis, guess_kind

InputName = str | int | None
ChannelAxes = tuple[int, ...]  # of a sample; electrodes that are laid out for a 2D convolution have two
ModelOrFunction = Callable[..., Nest]  # a Keras model, or a function from a batch to its outputs


def checked_batch(x: Nest, name: str = "x") -> Nest:
    """Return NumPy arrays in the structure of `x`, all finite and with the same number of samples."""
    if any(isinstance(leaf, Explanation) for leaf in nest.leaves(x)):  # NumPy would take it for its relevance
        raise Error(f"`{name}` holds an Explanation where an array belongs. Pass its `inputs` or its `relevance`.")
    arrays = nest.apply(np.asarray, x)
    leaves = nest.leaves(arrays)
    if not leaves or any(leaf.ndim == 0 for leaf in leaves):
        raise Error(f"`{name}` is not a batch. Pass a NumPy array with a batch axis, or a list or dict of them.")
    sizes = {len(leaf) for leaf in leaves}
    if len(sizes) > 1:
        raise Error(f"The arrays of `{name}` have {sorted(sizes)} samples. Pass the same number in each.")
    if not len(leaves[0]):
        raise Error(f"`{name}` has no samples. Pass at least one.")
    if any(leaf.dtype.kind == "f" and not np.isfinite(leaf).all() for leaf in leaves):
        raise Error(f"`{name}` has NaN or infinite values. Replace them, or leave those samples out.")
    return arrays


def one_map(relevance: Explanation | Nest, input: InputName) -> tuple[str, np.ndarray]:
    """Return the name and relevance of the chosen input, or else of the only one that has any."""
    if isinstance(relevance, Explanation):
        if input is not None and "" not in nest.named(relevance.relevance):
            input = key_of_input(layouts_of(relevance), input)
        relevance = relevance.relevance
    maps = nest.named(checked_batch(relevance, "relevance"))
    if list(maps) == [""]:
        name = "" if input is None else str(input)
        return name, maps[""]
    names = [name for name in maps if maps[name].any() or len(maps) == 1] if input is None else [str(input)]
    if len(names) != 1 or names[0] not in maps:
        raise Error(f"The relevance has the inputs {', '.join(maps)}. Pass one of these as `input`.")
    return names[0], maps[names[0]]


def known_layout(relevance: Explanation | Nest, name: str) -> Layout | None:
    """Return the layout of the input that `one_map` has named, unless it would be a guess."""
    if not isinstance(relevance, Explanation):
        return None
    layouts = layouts_of(relevance)
    layout = layouts.get(name, layouts.get(""))
    return None if layout is None or layout.is_guessed else layout


def find_channels(shape: tuple[int, ...], channel_axis: int | None, layout: Layout | None) -> ChannelAxes:
    """Return the channel axes of a sample: the user's, or else the layout's. Only the last axis is ever guessed."""
    if channel_axis is not None:
        return (checked_axis("channel_axis", channel_axis, shape),)
    if layout is not None and layout.fits(shape):
        return tuple(layout.channel_axes)
    if len(shape) > 1 and guess_channel_axis(shape) == 0:  # a wrong picture is plain to see; a wrong number is not
        raise Error(
            f"A sample of shape {shape} may have its channels first or last. "
            "Pass `channel_axis=0` or `channel_axis=-1`."
        )
    has_channels = len(shape) > max(1, len(POSITIONS.get(guess_kind(shape), ())))
    return (len(shape) - 1,) if has_channels else ()


def omissible_axes(shape: tuple[int, ...], channels: ChannelAxes) -> list[ChannelAxes]:
    """Return the groups of a sample's axes that a mask or a patch may leave out.

    They are none, all channels, or the one of length 1 that electrodes have for a 2D convolution.
    """
    spare = tuple(axis for axis in channels if shape[axis] == 1)
    return list(dict.fromkeys([(), channels, spare]))


def aligned(name: str, values: ArrayLike, shape: tuple[int, ...], channels: ChannelAxes) -> np.ndarray:
    """Give a mask or labels all the axes of a batch of `shape`. They may lack the batch axis and the channels."""
    values = np.asarray(values)
    omissions = [tuple(axis + 1 for axis in axes) for axes in omissible_axes(shape[1:], channels)]
    omissions += [(0, *axes) for axes in omissions]
    may_be_one = [0, *(axis + 1 for axis in channels)]
    fits = {}
    for omitted in omissions:
        if values.ndim + len(omitted) == len(shape):
            full = np.expand_dims(values, omitted)
            if all(side == shape[axis] or (side == 1 and axis in may_be_one) for axis, side in enumerate(full.shape)):
                fits[full.shape] = full
    if len(fits) != 1:
        problem = "could be lined up in two ways with" if fits else "does not fit"
        raise Error(
            f"`{name}` of shape {values.shape} {problem} relevance of shape {shape}. "
            "Give it every axis of the relevance, with a size of 1 for the batch or the channels where it is shared."
        )
    (full,) = fits.values()
    return np.broadcast_to(full, (shape[0], *full.shape[1:]))


def whole_labels(name: str, labels: ArrayLike) -> np.ndarray:
    """Return labels as whole numbers. They may be given as floats, as atlases often are."""
    labels = np.asarray(labels)
    if labels.dtype.kind in "biu":
        return labels
    if labels.dtype.kind != "f" or not (np.isfinite(labels) & (labels == np.round(labels))).all():
        raise Error(f"`{name}` must be whole numbers. If they were resampled, use nearest-neighbour interpolation.")
    return labels.astype(np.int64)


def summed_to(relevance: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the relevance, summed over the axes where `shape` has a size of 1."""
    return relevance.sum(tuple(axis for axis, side in enumerate(shape) if side == 1), dtype=float, keepdims=True)
