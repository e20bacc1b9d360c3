"""Focus: in a mosaic of four images, the map of a class should lie on the tile of that class."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from lrp._base.errors import Error
from lrp._base.progress import progress_bar
from lrp._export.stream import explain_arrays
from lrp.metrics._arrays import batch, find_channels
from lrp.metrics._readout import Readout
from lrp.metrics._subject import Model, Subject
from lrp.metrics._sums import mass_inside


def focus(
    model: Model,
    x: ArrayLike,
    method: object = None,
    labels: ArrayLike | None = None,
    *,
    seed: int = 0,
    channel_axis: int | None = None,
    output: str | int | None = None,
    preprocess: bool | None = None,
    batch_size: int | None = None,
    progress: bool | None = None,
) -> np.ndarray:
    """For as many mosaics as there are images, the share of the positive relevance on the right tile. Chance is 0.25.

    A mosaic has four images of different classes, at half their size. The map is that of the runner-up among those
    classes, which a method that only marks the most striking object gets wrong. With no positive relevance it scores 0.

    Args:
        x: a batch of images.
        method: as in `class_sensitivity`.
        labels: the class of each image; by default the predicted one.
        output, preprocess: as in `lrp.explain`.
    """
    images = batch(x)
    channels = find_channels(images.shape[1:], channel_axis) if isinstance(images, np.ndarray) else None
    axes = [axis for axis in range(1, getattr(images, "ndim", 0)) if axis - 1 != channels]
    if len(axes) != 2 or min(images.shape[axis] for axis in axes) < 2:
        raise Error("`x` is not a batch of images, which a mosaic needs. Use `class_sensitivity` for other inputs.")
    subject = Subject(model, images, output, preprocess=preprocess, batch_size=batch_size).like([method])
    readout = Readout(subject, 0)
    if subject.head == "regression":
        raise Error("The model is a regression, and a mosaic needs classes. Use `randomisation` instead.")
    labels = readout.predicted() if labels is None else readout.checked(labels, "labels")
    if len(classes := np.unique(labels)) < 4:
        raise Error(f"A mosaic needs four classes, and `x` has {len(classes)}. Pass images of more, or `labels`.")

    random, images = np.random.default_rng(seed), np.moveaxis(images, axes, (1, 2))
    shown = np.array([random.choice(classes, 4, replace=False) for _ in images])
    height, width = (side // 2 for side in images.shape[1:3])
    small = images[:, : 2 * height, : 2 * width].reshape(len(images), height, 2, width, 2, *images.shape[3:])
    small = small.mean((2, 4))
    tiles = small[[[random.choice(np.flatnonzero(labels == each)) for each in four] for four in shown]]
    # An odd side repeats the mosaic's last row or column.
    rows, columns = (np.minimum(np.arange(side), side // 2 * 2 - 1) for side in images.shape[1:3])
    tile = 2 * (rows[:, None] // height) + columns // width
    mosaics = tiles[:, tile, rows[:, None] % height, columns % width]
    mosaics = (mosaics if images.dtype.kind == "f" else mosaics.round()).astype(images.dtype)

    subject = replace(subject, x=np.moveaxis(mosaics, (1, 2), axes))
    with progress_bar(1, "Explaining mosaics", progress) as advance:
        second = np.take_along_axis(Readout(subject, 0).outputs, shown, 1).argsort(1)[:, -2]
        maps = explain_arrays(subject.explainer(method), subject.x, shown[np.arange(len(shown)), second])
        advance(1)
    mask = tile == second[:, None, None]
    mask = mask if channels is None else np.expand_dims(mask, channels + 1)
    return np.nan_to_num(mass_inside(maps, mask, channel_axis=channel_axis))
