"""Check inputs and maps, and line masks and labels up with them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.options import checked_axis
from lrp._results import Explanation
from lrp.plot._shapes import SPATIAL_AXES, guess_channel_axis, guess_kind

InputName = str | int | None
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
        relevance = relevance.relevance
    maps = nest.named(checked_batch(relevance, "relevance"))
    if list(maps) == [""]:
        name = "" if input is None else str(input)
        return name, maps[""]
    names = [name for name in maps if maps[name].any() or len(maps) == 1] if input is None else [str(input)]
    if len(names) != 1 or names[0] not in maps:
        raise Error(f"The relevance has the inputs {', '.join(maps)}. Pass one of these as `input`.")
    return names[0], maps[names[0]]


def find_channels(shape: tuple[int, ...], channel_axis: int | None) -> int | None:
    """Return the channel axis of a sample, if it has one. Only the last axis is ever guessed."""
    if channel_axis is not None:
        return checked_axis("channel_axis", channel_axis, shape)
    if len(shape) > 1 and guess_channel_axis(shape) == 0:  # a wrong picture is plain to see; a wrong number is not
        raise Error(
            f"A sample of shape {shape} may have its channels first or last. "
            "Pass `channel_axis=0` or `channel_axis=-1`."
        )
    has_channels = len(shape) > 4 or len(shape) > SPATIAL_AXES[guess_kind(shape)]
    return len(shape) - 1 if has_channels else None


def aligned(name: str, values: ArrayLike, shape: tuple[int, ...], channel_axis: int | None) -> np.ndarray:
    """Give a mask or labels all the axes of a batch of `shape`. They may lack the batch axis and the channel axis."""
    values = np.asarray(values)
    channels = find_channels(shape[1:], channel_axis)
    omissions: list[tuple[int, ...]] = [(), (0,)]
    may_be_one = [0]
    if channels is not None:
        omissions += [(channels + 1,), (0, channels + 1)]
        may_be_one.append(channels + 1)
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
