"""Images, as one of Keras's loaders gives them. What those cannot read is turned upright and scaled to 0 to 255."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from lrp._base.errors import Error, summary
from lrp._io.samples.remote import open_file, size_of
from lrp._io.samples.samples import File, Rows, check_size
from lrp._io.samples.spec import Spec

MAX_PIXELS = 80_000_000
DEFAULT_RESIZE = "image_dataset:bilinear"

_FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")  # Pillow hands some others to outside programs
_TOO_LARGE = f"The image has more than {MAX_PIXELS // 10**6} megapixels, which is the limit. Shrink it first."
_SEVERAL_FRAMES = "The image has several frames. Save them one to a file, or together as .npy."
_NO_RANGE = "The image has signed or 32-bit values, which have no set range. Save it as .npy."
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_LUMA = np.array([[0.299], [0.587], [0.114]], "float32")  # as in Pillow's conversion to grey
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
# The formats that `image_dataset_from_directory` decodes in its own way, with the channels that it can give them.
# It reads BMP too, but gives the same colours as Pillow, except that it takes a palette's indices for greys.
_TENSORFLOW_DECODES = {"PNG": (1, 3, 4), "JPEG": (1, 3), "MPO": (1, 3), "GIF": (3,)}
# The values of `interpolation` that each of Keras's loaders takes, its default first.
_LOADERS = {
    "load_img": ("nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"),
    "image_dataset": ("bilinear", "nearest", "bicubic", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"),
}


class Picture(File):
    title = "images"
    suffixes = tuple(f".{name}" for name in "avif bmp gif jfif jpeg jpg pbm pgm png ppm tif tiff webp".split())  # noqa: SIM905
    dtype = np.dtype("uint8")

    @property
    def resize(self) -> str:
        return self.hints.resize or DEFAULT_RESIZE

    def open(self) -> None:
        loader, _, method = self.resize.partition(":")
        if loader == "antialias":
            self.resizing = "stretched to size by Pillow, bilinear with antialiasing"
        else:
            function = "image_dataset_from_directory" if loader == "image_dataset" else loader
            self.resizing = f"read as by Keras's {function}, with {method} interpolation"

    def read(self, rows: range) -> Rows:
        height, width, channels, channels_first = _axes(self.spec)
        height, width = self.hints.size or (height, width)
        loader, _, method = self.resize.partition(":")
        with _readable(self.path) as stream:
            if loader == "antialias":
                pixels = _antialiased(_decode(stream, channels), height, width, channels)
            elif loader == "load_img":
                pixels = _as_load_img(stream, height, width, channels, method)
            else:
                pixels = _as_image_dataset(stream, height, width, channels, method)
        pixels = pixels.round() if np.dtype(self.spec.dtype).kind != "f" else pixels
        if self.spec.shape is not None and len(self.spec.shape) == 2:
            pixels = pixels[..., 0]
        return Rows({self.spec.name: (np.moveaxis(pixels, -1, 0) if channels_first else pixels)[None]})


def resize_method(choice: object) -> str | None:
    """What `Hints.resize` holds for the user's choice."""
    if choice is None:
        return None
    if choice == "antialias":
        return "antialias"
    loader, _, method = str(choice).partition(":")
    if loader not in _LOADERS:
        raise Error(
            f"There is no resizing {choice!r}. Choose antialias; load_img, as keras.utils.load_img (nearest); or "
            "image_dataset, as image_dataset_from_directory (bilinear). Add another method as in load_img:bicubic."
        )
    if method not in ("", *_LOADERS[loader]):
        raise Error(f"{loader} has no method {method!r}. Choose {', '.join(_LOADERS[loader])}.")
    return f"{loader}:{method or _LOADERS[loader][0]}"


def _antialiased(image: Image.Image | np.ndarray, height: int | None, width: int | None, channels: int) -> np.ndarray:
    """Colours are resized apart from their alpha, so that they are the same with and without it."""
    bands = _bands(image, channels)
    size = (width or bands[0].width, height or bands[0].height)
    return np.dstack([np.asarray(band.resize(size, Image.Resampling.BILINEAR), "float32") for band in bands])


def _as_load_img(stream: IO[bytes], height: int | None, width: int | None, channels: int, method: str) -> np.ndarray:
    import keras

    with Image.open(stream, formats=_FORMATS) as stored:
        _check_pixel_count(stored)
        size = height or stored.height, width or stored.width
    stream.seek(0)
    mode = {1: "grayscale", 3: "rgb", 4: "rgba"}[channels]
    return np.atleast_3d(np.asarray(keras.utils.load_img(io.BytesIO(stream.read()), mode, size, method), "float32"))


def _as_image_dataset(
    stream: io.BufferedReader, height: int | None, width: int | None, channels: int, method: str
) -> np.ndarray:
    """Use TensorFlow's decoder where the loader does, since Pillow's differs on JPEG files, greys and 16 bits."""
    import tensorflow as tf

    with tf.device("CPU"):
        if _is_for_tensorflow(stream, channels):
            try:
                pixels = tf.image.decode_image(stream.read(), channels, expand_animations=False)
            except tf.errors.OpError as error:
                raise Error(f"The image is damaged or truncated ({summary(error)}). Copy or save it again.") from error
        else:
            pixels = np.dstack([np.asarray(band, "float32") for band in _bands(_decode(stream, channels), channels)])
        size = height or pixels.shape[0], width or pixels.shape[1]
        return tf.image.resize(pixels, size, method).numpy().astype("float32")


def _is_for_tensorflow(stream: io.BufferedReader, channels: int) -> bool:
    """Tell from the image's header whether TensorFlow decodes it, and go back to the start."""
    if _is_tiff(stream):
        return False
    with Image.open(stream, formats=_FORMATS) as stored:
        _check_pixel_count(stored)
        _check_one_frame(stored)
        is_known = channels in _TENSORFLOW_DECODES.get(stored.format or "", ())
        is_grey_from_ink = stored.mode == "CMYK" and channels == 1  # which it cannot convert
    stream.seek(0)
    return is_known and not is_grey_from_ink


def _is_tiff(stream: io.BufferedReader) -> bool:
    return stream.peek(4).startswith(_TIFF_MAGIC)


def _check_pixel_count(stored: Image.Image) -> None:
    if stored.width * stored.height > MAX_PIXELS:
        raise Error(_TOO_LARGE)


def _check_one_frame(stored: Image.Image) -> None:
    if getattr(stored, "is_animated", False) and stored.format not in ("MPO", "TIFF"):  # which have previews
        raise Error(_SEVERAL_FRAMES)


def _axes(spec: Spec) -> tuple[int | None, int | None, int, bool]:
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


def _bands(image: Image.Image | np.ndarray, channels: int) -> Sequence[Image.Image]:
    """One for each of the model's channels."""
    if isinstance(image, Image.Image):
        return (image.convert("RGBA") if "transparency" in image.info else image).convert(_MODES[channels]).split()
    colours, alpha = np.split(image, [3 if image.shape[-1] > 2 else 1], -1)
    if channels == 1:
        colours = colours @ _LUMA if colours.shape[-1] == 3 else colours
    else:
        colours = np.broadcast_to(colours, (*image.shape[:2], 3))
    bands = np.dstack([colours, alpha, np.full_like(image[..., 0], 255)])
    return [Image.fromarray(bands[..., channel]) for channel in range(channels)]


def _decode(stream: io.BufferedReader, channels: int) -> Image.Image | np.ndarray:
    """The upright image. One of more than 8 bits is an array of floats from 0 to 255, with the channels last."""
    if not _is_tiff(stream):
        return _by_pillow(stream)
    with TiffFile(stream) as file:
        page = _only_page(file)
        if page.imagewidth * page.imagelength > MAX_PIXELS:
            raise Error(_TOO_LARGE)
        # Pillow takes some depths, signs and layouts of grey and RGB TIFFs for others.
        if page.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
            check_size("The image", page.shape, 4)
            pixels = _tiff_pixels(page, channels)
            if pixels.dtype != "uint8":
                return pixels
            return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
        if page.bitspersample > 8:
            raise Error("The image has more than 8 bits, and is neither grey nor RGB. Save it as one of those.")
        return _by_pillow(stream, page.index)


@contextmanager
def _readable(path: str) -> Iterator[io.BufferedReader]:
    try:
        with open_file(path) as stream:  # given a path, Pillow garbles a TIFF that lies on its side
            yield stream
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise Error(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        what = "not an image of a known format" if size_of(path) else "empty"
        raise Error(f"The file is {what}. Save it again as PNG or JPEG.") from error
    except (OSError, SyntaxError, ValueError, RuntimeError) as error:
        raise Error(f"The image cannot be read ({error}). Copy or save it again.") from error


def _by_pillow(stream: IO[bytes], frame: int = 0) -> Image.Image | np.ndarray:
    with Image.open(stream, formats=_FORMATS) as stored:
        stored.seek(frame)
        _check_pixel_count(stored)
        _check_one_frame(stored)
        if stored.mode == "F":
            raise Error(_NO_RANGE)
        image = ImageOps.exif_transpose(stored)
    return np.asarray(image, "float32")[..., None] / 257 if image.mode.startswith("I") else image


def _only_page(file: TiffFile) -> TiffPage:
    """The image itself, apart from its previews and masks."""
    pages = [page for page in (each.aspage() for each in file.pages) if not (page.is_reduced or page.is_mask)]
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
    """Upright and from 0 to 255, with a last axis for grey or RGB, and perhaps alpha."""
    stored = page.asarray(maxworkers=1)
    stored = np.moveaxis(stored, page.axes.index("S"), -1) if "S" in page.axes else stored[..., None]
    bands, colours = stored.shape[-1], 3 if page.photometric == PHOTOMETRIC.RGB else 1
    alpha = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
    if bands not in (colours, channels) and (bands > colours + 1 or (colours == 1 and not alpha)):
        raise Error(f"The image has {bands} bands, and the model takes {channels}. Save the right ones as .npy.")
    values = stored / np.float32((2.0**page.bitspersample - 1) / 255)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        values[..., 0] = 255 - values[..., 0]
    if alpha == EXTRASAMPLE.ASSOCALPHA:  # the colours were multiplied by it
        values[..., :-1] = np.minimum(255 * values[..., :-1] / np.maximum(values[..., -1:], 1e-6), 255)
    return _upright(values if stored.itemsize > 1 else values.round().astype("uint8"), page.tags.valueof(274, 1))


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    values = values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else values
    values = values[:, ::-1] if orientation in (2, 3, 6, 7) else values
    return values[::-1] if orientation in (3, 4, 7, 8) else values
