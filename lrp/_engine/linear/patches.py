"""This module finds where in a picture the cells of a list of patches lie, as a vision transformer cuts them out."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor, shape_of


@dataclass(frozen=True, eq=False)
class Patches:
    """Patches turn a list of patches into the picture that they were cut from, and back.

    Attributes:
        size: a patch's length along each axis that the picture is cut on.
        places: shaped like one channels-last picture. It has each cell's place in the flat list of patches.
    """

    size: tuple[int, ...]
    places: np.ndarray

    @property
    def lengths(self) -> tuple[int, ...]:
        """Return the picture's shape without its channels."""
        return self.places.shape[:-1]

    def as_picture(self, patches: Tensor) -> Tensor:
        return tf.gather(tf.reshape(patches, [-1, self.places.size]), self.places, axis=1)

    def as_patches(self, picture: Tensor, like: Tensor) -> Tensor:
        cells = tf.gather(tf.reshape(picture, [-1, self.places.size]), np.argsort(self.places, axis=None), axis=1)
        return tf.reshape(cells, shape_of(like))


def as_patches_of(shape: tuple[int, ...], cells: np.ndarray) -> Patches | None:
    """Return the patches that `cells` lists, or None if they do not tile a picture of this shape.

    Each row of `cells` is one patch, and has the flat indices of its cells in the picture.
    """
    if cells.min() < 0 or np.unique(cells).size != cells.size:
        return None
    coordinates = np.stack(np.unravel_index(cells, shape))  # axis, patch, cell
    coordinates -= coordinates.min((1, 2), keepdims=True)  # the picture may have been cropped
    lengths = coordinates.max((1, 2)) + 1
    size = np.ptp(coordinates[:, 0], axis=1) + 1  # that of the first patch
    tiles = coordinates // size[:, None, None]

    has_no_gaps = size.prod() == cells.shape[1] and lengths.prod() == cells.size
    each_patch_is_one_tile = (tiles == tiles[..., :1]).all()
    cuts_a_picture = np.sum((size > 1) & (size < lengths)) >= 2
    cut_axes = np.flatnonzero(size < lengths)  # the axes that a patch spans are its channels
    if not (has_no_gaps and each_patch_is_one_tile and cuts_a_picture) or len(cut_axes) > 3:
        return None

    places = np.empty(lengths, "int32")
    places[tuple(coordinates)] = np.arange(cells.size).reshape(cells.shape)
    places = np.moveaxis(places, cut_axes, range(len(cut_axes))).reshape(*lengths[cut_axes], -1)
    return Patches(tuple(size[cut_axes].tolist()), places)
