"""Write the PNG files of an export. Pyplot never sees them."""

from os import PathLike
from typing import IO, Any

import numpy as np
import PIL.Image
from PIL.PngImagePlugin import PngInfo

from lrp._results import Explanation
from lrp.plot._colours import ColourScale
from lrp.plot._image import ImagePicture
from lrp.plot._layout import draw_maps
from lrp.plot._panels import panels_of_sample

_METADATA = {"Software": "lrp"}  # by which an export knows that the picture is no input
_ZOOMED_SIDE = 224  # pixels, up to which a small image is enlarged


def write_png(explanation: Explanation, file: str | PathLike[str] | IO[bytes], **options: Any) -> None:
    """Write the picture of an explanation's first sample to a path or an open binary file.

    An image is written as bare pixels, the input beside its map, which takes a small part of the time of a figure.
    Every other kind, and any use of `options` (those of `heatmap`), gives the figure of `Explanation.plot`.
    """
    sample = explanation[0]
    if not options:
        panel, *other_panels = panels_of_sample(sample)
        if isinstance(panel.picture, ImagePicture) and not other_panels:
            _write_pixels(panel.picture, panel.scale, file)
            return
    figure = draw_maps({None: sample}, use_pyplot=False, **options)
    figure.savefig(file, format="png", dpi=100, metadata=dict(_METADATA))


def _write_pixels(image: ImagePicture, scale: ColourScale, file: str | PathLike[str] | IO[bytes]) -> None:
    colours = scale.colours(image.relevance)[..., :3]
    if image.colours is not None:
        colours = np.hstack([image.colours, colours])
    pixels = np.round(255 * colours).astype(np.uint8)
    zoom = max(1, _ZOOMED_SIDE // max(image.relevance.shape))
    pixels = pixels.repeat(zoom, 0).repeat(zoom, 1)

    metadata = PngInfo()
    for key, value in _METADATA.items():
        metadata.add_text(key, value)
    PIL.Image.fromarray(pixels).save(file, format="png", compress_level=3, pnginfo=metadata)
