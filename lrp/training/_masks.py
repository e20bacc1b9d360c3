"""Tell a batch's inputs from its masks, and check that the masks fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from lrp._base import nest
from lrp._base.errors import Error, warn
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor, shape_of

Shape = Sequence[int | None]

_NOT_BINARY = (
    "The masks hold other values than 0 and 1. Pass `(x, masks)` in that order, with True where the model must not "
    "look, such as `masks > 0`."
)


def is_pair(data: Nest, input_count: int | None) -> bool:
    """Tell `(x, masks)` from an `x` alone, which may be two inputs. `input_count` is None if the model does not say."""
    if not isinstance(data, list | tuple) or len(data) != 2:
        return False
    x, masks = data
    if input_count is not None:
        return len(nest.leaves(x)) == input_count
    return isinstance(x, Mapping | list | tuple) or getattr(masks, "dtype", None) in (bool, tf.bool)


def as_arrays(x: Nest, masks: Nest) -> Nest:
    """Return a whole data set's masks with a row for each sample, as Keras needs them to cut batches."""
    arrays = []
    for name, values, given in _matched(x, masks):
        if given is None:
            arrays.append(np.zeros((len(values), 0), bool))  # Keras 3.10 cannot cut None into batches
            continue
        mask = np.asarray(given)
        shape = np.shape(values)
        if _needs_channel_axis(mask.shape, shape, name):
            mask = mask[..., None]
        if mask.dtype != bool and (mask.dtype.kind not in "iuf" or np.any((mask != 0) & (mask != 1))):
            raise Error(_NOT_BINARY)
        mask = np.array(mask, bool, copy=None, ndmin=len(shape))
        arrays.append(np.broadcast_to(mask, (shape[0], *mask.shape[1:])))
    if all(mask.size and mask.all() for mask in arrays):
        warn("The masks forbid all of x, which leaves nothing to learn from. True marks what the model must not use.")
    return nest.filled(x, arrays)


def as_tensors(x: Nest, masks: Nest) -> list[Tensor | None]:
    """Return a boolean tensor like each input of a batch, or None for an input that has no masks."""
    tensors: list[Tensor | None] = []
    for name, values, given in _matched(x, masks):
        if given is None:
            tensors.append(None)
            continue
        mask = tf.convert_to_tensor(given)
        if not isinstance(values, tf.Tensor) or values.dtype == tf.string:
            raise Error(
                f"{name} is no dense array of numbers, so it cannot have masks. Convert it, or pass None for them."
            )
        if mask.shape.rank is None or values.shape.rank is None:
            raise Error(
                f"The data set does not tell the shapes of {name} and its masks. Set them with tf.ensure_shape."
            )
        if mask.dtype != tf.bool:
            tf.debugging.Assert(tf.reduce_all((mask == 0) | (mask == 1)), [_NOT_BINARY])
            mask = mask != 0
        if _needs_channel_axis(mask.shape.as_list(), values.shape.as_list(), name):
            mask = mask[..., None]
        tensors.append(tf.ensure_shape(tf.broadcast_to(mask, shape_of(values)), values.shape))
    return tensors


def _matched(x: Nest, masks: Nest) -> Iterator[tuple[str, Nest, Nest]]:
    """Yield each input's name for messages, its values and its masks. Those are None if a dict leaves them out."""
    inputs = nest.named(x)
    is_one_array = list(inputs) == [""] and not isinstance(masks, Mapping)  # which may be written as lists
    given = {"": masks} if is_one_array else nest.named(masks)
    if len(inputs) == 1 and list(given) == [""]:
        given = dict.fromkeys(inputs, masks)
    is_complete = isinstance(masks, Mapping) or given.keys() == inputs.keys()
    if not is_complete or not given.keys() <= inputs.keys():
        raise Error(
            f"x has the inputs {list(inputs)}, and the masks are not arranged like them. Pass a list or a dict as for "
            "x, with None for an input that has no masks."
        )
    for key, values in inputs.items():
        mask = given.get(key)
        stands_for_none = getattr(mask, "shape", ())[1:] == (0,)  # as `as_arrays` writes it
        yield f"The input {key!r} of x" if key else "x", values, None if stands_for_none else mask


def _needs_channel_axis(mask: Shape, x: Shape, name: str) -> bool:
    """Tell masks that lack only the last axis of x from those that broadcast as they are, and refuse all others."""
    broadcasts = _broadcasts(mask, x)
    lacks_channels = len(x) > 2 and tuple(mask) in (tuple(x[:-1]), tuple(x[1:-1]))
    shapes = f"{name} has shape {tuple(x)}, and its masks have shape {tuple(mask)}"
    if broadcasts and lacks_channels and set(mask) != {1}:
        raise Error(
            f"{shapes}, which fits in two ways. Give the masks all {len(x)} axes, of length 1 where they repeat."
        )
    if not broadcasts and not lacks_channels:
        raise Error(f"{shapes}. Pass a mask for each sample or one for all, shaped like x or so that it broadcasts.")
    return not broadcasts


def _broadcasts(mask: Shape, x: Shape) -> bool:
    if len(mask) > len(x):
        return False
    if len(mask) < len(x) and mask and mask[0] is None:  # an unknown first length is the batch's
        return False
    last_lengths = zip(reversed(mask), reversed(x), strict=False)
    return all(length in (1, None, wanted) or wanted is None for length, wanted in last_lengths)
