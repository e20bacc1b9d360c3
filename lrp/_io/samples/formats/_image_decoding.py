"""Decode images with Pillow and tifffile: upright, with values from 0 to 255, and with the model's channels."""

import io
from collections.abc import Sequence
from typing import IO

import numpy as np
from PIL import Image, ImageOps
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from lrp._base.errors import Error
from lrp._io.samples.origins import check_size

MAX_PIXELS = 80_000_000
# Only these are opened, since Pillow hands some other formats to outside programs.
PILLOW_FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
PILLOW_MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # by the number of channels
TOO_LARGE = f"The image has more than {MAX_PIXELS // 10**6} megapixels, which is the limit. Shrink it first."

_SEVERAL_FRAMES = "The image has several frames. Save them one to a file, or together as .npy."
_NO_RANGE = "The image has signed or 32-bit values, which have no set range. Save it as .npy."
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ORIENTATION_TAG = 274
_GREY_FROM_RGB = np.array([[0.299], [0.587], [0.114]], "float32")  # as in Pillow's conversion


def is_tiff(stream: io.BufferedReader) -> bool:
    return stream.peek(4).startswith(_TIFF_SIGNATURES)


def check_pixel_count(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise Error(TOO_LARGE)


def check_one_frame(stored: Image.Image) -> None:
    """Refuse an animation. In MPO and TIFF files, further frames may be mere previews."""
    if getattr(stored, "is_animated", False) and stored.format not in ("MPO", "TIFF"):
        raise Error(_SEVERAL_FRAMES)


def decode_bands(stream: io.BufferedReader, channels: int) -> Sequence[Image.Image]:
    """Decode an image, and return one grey image for each of the model's channels."""
    # Pillow has no colour images of more than 8 bits, so those are arrays of floats, with the channels last.
    image = _decode_tiff(stream, channels) if is_tiff(stream) else _decode_with_pillow(stream)
    if isinstance(image, np.ndarray):
        return _bands_of_array(image, channels)
    if "transparency" in image.info:
        image = image.convert("RGBA")
    return image.convert(PILLOW_MODES[channels]).split()


def _bands_of_array(pixels: np.ndarray, channels: int) -> list[Image.Image]:
    """Convert grey or RGB pixels, which may have alpha, to one grey image for each of the model's channels."""
    colour_count = 3 if pixels.shape[-1] > 2 else 1
    colours = pixels[..., :colour_count]
    alpha = pixels[..., colour_count:]
    if channels > 1:
        colours = np.broadcast_to(colours, (*pixels.shape[:2], 3))
    elif colour_count == 3:
        colours = colours @ _GREY_FROM_RGB
    opaque = np.full_like(pixels[..., 0], 255)  # which takes the place of alpha if the image has none
    bands = np.dstack([colours, alpha, opaque])
    return [Image.fromarray(bands[..., channel]) for channel in range(channels)]


def _decode_with_pillow(stream: IO[bytes], frame: int = 0) -> Image.Image | np.ndarray:
    """Return the upright image, as an array if it has 16 bits."""
    with Image.open(stream, formats=PILLOW_FORMATS) as stored:
        stored.seek(frame)
        check_pixel_count(stored.height, stored.width)
        check_one_frame(stored)
        if stored.mode == "F":
            raise Error(_NO_RANGE)
        image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I"):
        return np.asarray(image, "float32")[..., None] / 257  # 65,535 becomes 255
    return image


def _decode_tiff(stream: io.BufferedReader, channels: int) -> Image.Image | np.ndarray:
    """Return the upright image, as an array if it has more than 8 bits."""
    with TiffFile(stream) as file:
        page = _only_page(file)
        check_pixel_count(page.imagelength, page.imagewidth)
        # Pillow takes some depths, signs and layouts of grey and RGB TIFFs for others.
        if page.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
            check_size("The image", page.shape, item_bytes=4)
            pixels = _tiff_pixels(page, channels)
            if pixels.dtype != "uint8":
                return pixels
            return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
        if page.bitspersample > 8:
            raise Error("The image has more than 8 bits, and is neither grey nor RGB. Save it as one of those.")
        return _decode_with_pillow(stream, frame=page.index)


def _only_page(file: TiffFile) -> TiffPage:
    """Return the one page that is the image itself, and not a preview or a mask. Refuse it if it cannot be read."""
    all_pages = [frame.aspage() for frame in file.pages]
    pages = [page for page in all_pages if not (page.is_reduced or page.is_mask)]
    if not pages:
        raise Error("The file holds no image, or only a preview. Save it again as PNG.")
    page = pages[0]
    if len(pages) > 1 or page.imagedepth > 1 or file.series[0].size > page.size:  # a stack may have a single header
        raise Error(_SEVERAL_FRAMES)
    if isinstance(page.bitspersample, tuple):  # a file does not say in which order the bytes of such a pixel are
        depths = "-".join(map(str, page.bitspersample))
        raise Error(
            f"The image's colours are packed into {depths} bits, which programs read in different ways. "
            "Save it with 8 bits for each colour."
        )
    if page.dtype is None or page.dtype.kind not in "bu" or page.dtype.itemsize > 2:
        raise Error(_NO_RANGE)
    return page


def _tiff_pixels(page: TiffPage, channels: int) -> np.ndarray:
    """Return a page's pixels, upright and from 0 to 255, with a last axis for grey or RGB, and perhaps alpha."""
    stored = page.asarray(maxworkers=1)
    stored = np.moveaxis(stored, page.axes.index("S"), -1) if "S" in page.axes else stored[..., None]
    band_count = stored.shape[-1]
    colour_count = 3 if page.photometric == PHOTOMETRIC.RGB else 1
    alpha_kind = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
    if band_count not in (colour_count, channels):
        # One further band is taken for alpha. In a grey image, the file must say that it is.
        may_be_alpha = colour_count == 3 or alpha_kind != EXTRASAMPLE.UNSPECIFIED
        if band_count > colour_count + 1 or not may_be_alpha:
            raise Error(
                f"The image has {band_count} bands, and the model takes {channels}. Save the right ones as .npy."
            )

    values = stored / np.float32((2.0**page.bitspersample - 1) / 255)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        values[..., 0] = 255 - values[..., 0]
    if alpha_kind == EXTRASAMPLE.ASSOCALPHA:  # the colours were multiplied by alpha
        alpha = np.maximum(values[..., -1:], 1e-6)
        values[..., :-1] = np.minimum(255 * values[..., :-1] / alpha, 255)
    if stored.itemsize == 1:
        values = values.round().astype("uint8")
    return _turn_upright(values, orientation=page.tags.valueof(_ORIENTATION_TAG, 1))


def _turn_upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """Undo the turning and mirroring that TIFF's orientations 1 to 8 stand for."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        values = values[:, ::-1]
    if orientation in (3, 4, 7, 8):
        values = values[::-1]
    return values
