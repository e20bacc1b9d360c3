"""An export as one HTML file: what the model has learnt, and what deserves a look."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrp._base.errors import Error
from lrp._base.urls import shown, was_url
from lrp._io.store.maps import Maps
from lrp._report.album import Album
from lrp._report.destination import checked_destination, write
from lrp._report.names import names_of
from lrp._report.page import Page
from lrp._report.pictures import Painter
from lrp._report.survey import Survey
from lrp.concepts._features import channels_of, opened

if TYPE_CHECKING:
    import keras

    from lrp._explain import Analyzer


def report(
    maps: Maps | str | os.PathLike,
    out: str | os.PathLike,
    model: keras.Model | Analyzer | str | os.PathLike | None = None,
    *,
    class_names: Sequence[str] | Mapping[int, str] | str | os.PathLike | None = None,
    layer: str | None = None,
    **options: Any,
) -> Path:
    """Write one HTML file about an export, which opens offline, and return its path.

    Args:
        maps: what `lrp.export` or `lrp.load` returned, or the export's path. It may be unfinished.
        out: a file name that ends in .html. Only an earlier report is ever replaced.
        model: the model of the export, an `Analyzer` of it or its path. With it, a concept's samples show that
            concept's own map. Without it, TensorFlow is not needed.
        class_names: a list, a dict by class, or the path of a file: one name a line, or JSON.
        layer: whose channels are the concepts. By default, the last of the export's `layers`.
        options: `kind`, `input`, `tokens` (a function from id to token), `feature_names`, `channel_names`,
            `channel_axis`, `mean` and `std`, as for `lrp.plot.heatmap`.
    """
    path = checked_destination(out)
    if was_url(class_names):
        raise Error(f"The class names are at a URL, {shown(class_names)}. Download the file first.")
    maps = opened(maps)
    if layer is not None:
        channels_of(maps, layer)
    survey = Survey(maps, layer or next(reversed(maps.channels), None))
    names = names_of(survey.all_classes, class_names, maps.attributes)
    album = Album(survey, Painter(options), model)
    survey.explore()
    page = Page(survey, names)
    album.fill(page.size)
    write(path, page.render(album))
    return path
