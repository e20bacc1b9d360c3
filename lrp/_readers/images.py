"""Images, as 0 to 255, upright, in the model's size and number of channels."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from lrp._errors import Error
from lrp._readers.origin import File, Rows
from lrp._readers.spec import Hints, Spec

MAX_PIXELS = 80_000_000
SUFFIXES = (".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")

_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")  # Pillow would hand some others to outside programs
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True, slots=True)
class Picture(File):
    spec: Spec
    size: tuple[int, int] | None

    def read(self, rows: range) -> Rows:
        height, width, channels, channels_first = _layout(self.spec)
        height, width = self.size or (height, width)
        image = _decode(self.path)
        deep = image.mode == "F"
        if not deep:
            image = image.convert("RGBA") if "transparency" in image.info else image
            image = image.convert(_MODES[channels])
        if self.size or height or width:
            size = (width or image.width, height or image.height)
            # Colours are resized apart from their alpha, so that they are the same with and without it.
            image = Image.merge(image.mode, [band.resize(size, Image.Resampling.BILINEAR) for band in image.split()])
        pixels = np.atleast_3d(np.asarray(image, "float32"))
        if deep:
            pixels = np.concatenate([pixels] * min(channels, 3) + [np.full_like(pixels, 255)] * (channels == 4), -1)
            pixels = pixels.round() if np.dtype(self.spec.dtype).kind != "f" else pixels
        if self.spec.shape is not None and len(self.spec.shape) == 2:
            pixels = pixels[..., 0]
        return Rows({self.spec.name: (np.moveaxis(pixels, -1, 0) if channels_first else pixels)[None]})


def open_image(base: str, label: str, specs: Sequence[Spec], hints: Hints) -> File:
    return Picture(base, label, specs[0], hints.size)


def _layout(spec: Spec) -> tuple[int | None, int | None, int, bool]:
    """Height, width, channels, and whether the channels come first."""
    match spec.shape:
        case None:
            return None, None, 3, False
        case (height, width):
            return height, width, 1, False
        case (height, width, int(channels)) if channels in (1, 3) or (channels == 4 and height not in (1, 3)):
            return height, width, channels, False
        case (int(channels), height, width) if channels in _MODES:
            return height, width, channels, True
    raise Error(f"The model takes samples of shape {spec.shape}, which is no image's. Give it arrays, as .npy.")


def _decode(path: str) -> Image.Image:
    """The upright image; one of 16 bits comes as floats from 0 to 255."""
    too_large = f"The image has more than {MAX_PIXELS // 10**6} megapixels, which is the limit. Shrink it first."
    try:
        with Image.open(path, formats=_FORMATS) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise Error(too_large)
            if getattr(stored, "is_animated", False) and stored.format != "MPO":  # a photograph and its previews
                raise Error("The image has several frames. Save them one to a file, or together as .npy.")
            deep = stored.mode.startswith("I;16") or (stored.mode == "I" and stored.format in ("PNG", "PPM"))
            if stored.mode in ("I", "F") and not deep:
                raise Error("The image has signed or 32-bit values, which have no set range. Save it as .npy.")
            image = ImageOps.exif_transpose(stored)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise Error(too_large) from error
    except UnidentifiedImageError as error:
        what = "not an image of a known format" if os.path.getsize(path) else "empty"
        raise Error(f"The file is {what}. Save it again as PNG or JPEG.") from error
    except (OSError, SyntaxError) as error:
        raise Error(f"The image cannot be read ({error}). Copy or save it again.") from error
    return Image.fromarray(np.asarray(image, "float32") / 257) if deep else image
