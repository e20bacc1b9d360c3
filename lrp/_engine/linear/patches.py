"""Where in a picture the cells of a list of patches lie."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor, shape_of


@dataclass(frozen=True, eq=False)
class Patches:
    """`places` is shaped like one channels-last picture, and has each cell's place in the flat list of patches."""

    size: tuple[int, ...]
    places: np.ndarray

    @property
    def lengths(self) -> tuple[int, ...]:
        return self.places.shape[:-1]

    def as_picture(self, patches: Tensor) -> Tensor:
        return tf.gather(tf.reshape(patches, [-1, self.places.size]), self.places, axis=1)

    def as_patches(self, picture: Tensor, like: Tensor) -> Tensor:
        cells = tf.gather(tf.reshape(picture, [-1, self.places.size]), np.argsort(self.places, axis=None), axis=1)
        return tf.reshape(cells, shape_of(like))


def as_patches_of(shape: tuple[int, ...], cells: np.ndarray) -> Patches | None:
    """The patches, if each row of `cells` lists a tile of a picture of this shape by the flat indices of its cells."""
    if cells.min() < 0 or np.unique(cells).size != cells.size:
        return None
    coordinates = np.stack(np.unravel_index(cells, shape))  # axis, patch, cell
    coordinates -= coordinates.min((1, 2), keepdims=True)  # the picture may have been cropped
    lengths = coordinates.max((1, 2)) + 1
    size = np.ptp(coordinates[:, 0], axis=1) + 1
    tiles = coordinates // size[:, None, None]
    is_tiled = size.prod() == cells.shape[1] and lengths.prod() == cells.size and (tiles == tiles[..., :1]).all()
    if not is_tiled or np.sum((size > 1) & (size < lengths)) < 2:
        return None

    places = np.empty(lengths, "int32")
    places[tuple(coordinates)] = np.arange(cells.size).reshape(cells.shape)
    moving = np.flatnonzero(size < lengths)  # the axes that a patch spans are its channels
    places = np.moveaxis(places, moving, range(len(moving))).reshape(*lengths[moving], -1)
    return Patches(tuple(size[moving].tolist()), places) if len(moving) <= 3 else None
