"""Read images, and resize them as one of Keras's loaders does.

Images that those loaders cannot read are decoded by `_image_decoding`, which turns them upright and scales them to the
range from 0 to 255.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, UnidentifiedImageError

from lrp._base.errors import Error, summary
from lrp._io.samples.formats._image_decoding import (
    PILLOW_FORMATS,
    PILLOW_MODES,
    TOO_LARGE,
    check_one_frame,
    check_pixel_count,
    decode_bands,
    is_tiff,
)
from lrp._io.samples.origins import File, Rows
from lrp._io.samples.remote import open_file, size_of
from lrp._io.samples.spec import Spec

DEFAULT_RESIZE = "image_dataset:bilinear"

# The formats that `image_dataset_from_directory` decodes in its own way, with the channels that it can give them.
# It reads BMP too, but gives the same colours as Pillow, except that it takes a palette's indices for greys.
_TENSORFLOW_DECODES = {"PNG": (1, 3, 4), "JPEG": (1, 3), "MPO": (1, 3), "GIF": (3,)}
# The values of `interpolation` that each of Keras's loaders takes, its default first.
_INTERPOLATIONS = {
    "load_img": ("nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"),
    "image_dataset": ("bilinear", "nearest", "bicubic", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"),
}
_KERAS_COLOR_MODES = {1: "grayscale", 3: "rgb", 4: "rgba"}  # by the number of channels


class ImageFile(File):
    """An ImageFile reads one image, with the size and the channels that the model takes."""

    title = "images"
    suffixes = (
        *(".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pbm"),
        *(".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
    )
    dtype = np.dtype("uint8")

    @property
    def resize(self) -> str:
        """Return how the image is resized: "antialias", or a loader and its method, such as "load_img:nearest"."""
        return self.hints.resize or DEFAULT_RESIZE

    def open(self) -> None:
        loader, _, method = self.resize.partition(":")
        if loader == "antialias":
            self.resizing = "stretched to size by Pillow, bilinear with antialiasing"
        else:
            function = "image_dataset_from_directory" if loader == "image_dataset" else loader
            self.resizing = f"read as by Keras's {function}, with {method} interpolation"

    def read(self, rows: range) -> Rows:
        shape = _image_shape(self.spec)
        if self.hints.size:
            height, width = self.hints.size
            shape = replace(shape, height=height, width=width)

        loader, _, method = self.resize.partition(":")
        with _open_image(self.path) as stream:
            if loader == "antialias":
                pixels = _read_antialiased(stream, shape)
            elif loader == "load_img":
                pixels = _read_as_load_img(stream, shape, method)
            else:
                pixels = _read_as_image_dataset(stream, shape, method)

        if np.dtype(self.spec.dtype).kind != "f":
            pixels = pixels.round()
        if self.spec.shape is not None and len(self.spec.shape) == 2:
            pixels = pixels[..., 0]
        if shape.channels_first:
            pixels = np.moveaxis(pixels, -1, 0)
        return Rows({self.spec.name: pixels[None]})


def resize_method(choice: object) -> str | None:
    """Check the user's choice of resizing, and return it in full, as `Hints.resize` holds it."""
    if choice is None:
        return None
    if choice == "antialias":
        return "antialias"
    loader, _, method = str(choice).partition(":")
    if loader not in _INTERPOLATIONS:
        raise Error(
            f"There is no resizing {choice!r}. Choose antialias; load_img, as keras.utils.load_img (nearest); or "
            "image_dataset, as image_dataset_from_directory (bilinear). Add another method as in load_img:bicubic."
        )
    methods = _INTERPOLATIONS[loader]
    if method and method not in methods:
        raise Error(f"{loader} has no method {method!r}. Choose {', '.join(methods)}.")
    return f"{loader}:{method or methods[0]}"


@dataclass(frozen=True)
class _WantedShape:
    """A _WantedShape is the shape in which the model takes an image. A side that is None stays as it is stored."""

    height: int | None
    width: int | None
    channels: int
    channels_first: bool = False

    def size_for(self, stored_height: int, stored_width: int) -> tuple[int, int]:
        """Return the height and the width to which an image of this size is brought."""
        return self.height or stored_height, self.width or stored_width


def _image_shape(spec: Spec) -> _WantedShape:
    """Tell which axes of the model's input are an image's height, width and channels."""
    match spec.shape:
        case None:
            return _WantedShape(height=None, width=None, channels=3)
        case (height, width):
            return _WantedShape(height, width, channels=1)
        case (height, width, int(channels)) if channels in (1, 3) or (channels == 4 and height not in (1, 3)):
            return _WantedShape(height, width, channels)
        case (int(channels), height, width) if channels in PILLOW_MODES:
            return _WantedShape(height, width, channels, channels_first=True)
    raise Error(f"The model takes samples of shape {spec.shape}, which is no image's. Give it arrays, as .npy.")


@contextmanager
def _open_image(path: str) -> Iterator[io.BufferedReader]:
    """Open the file, and turn whatever a decoder raises into an `Error` that says what to do."""
    try:
        with open_file(path) as stream:  # given a path, Pillow garbles a TIFF that lies on its side
            yield stream
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise Error(TOO_LARGE) from error
    except UnidentifiedImageError as error:
        fault = "not an image of a known format" if size_of(path) else "empty"
        raise Error(f"The file is {fault}. Save it again as PNG or JPEG.") from error
    except (OSError, SyntaxError, ValueError, RuntimeError) as error:
        raise Error(f"The image cannot be read ({error}). Copy or save it again.") from error


def _read_antialiased(stream: io.BufferedReader, shape: _WantedShape) -> np.ndarray:
    """Read an image, and resize it with Pillow's antialiasing.

    Colours are resized apart from their alpha, so that they are the same with and without it.
    """
    bands = decode_bands(stream, shape.channels)
    height, width = shape.size_for(bands[0].height, bands[0].width)
    resized = [band.resize((width, height), Image.Resampling.BILINEAR) for band in bands]
    return np.dstack([np.asarray(band, "float32") for band in resized])


def _read_as_load_img(stream: io.BufferedReader, shape: _WantedShape, method: str) -> np.ndarray:
    """Read an image with `keras.utils.load_img`."""
    import keras

    with Image.open(stream, formats=PILLOW_FORMATS) as stored:
        check_pixel_count(stored.height, stored.width)
        size = shape.size_for(stored.height, stored.width)
    stream.seek(0)
    image = keras.utils.load_img(
        io.BytesIO(stream.read()), color_mode=_KERAS_COLOR_MODES[shape.channels], target_size=size, interpolation=method
    )
    return np.atleast_3d(np.asarray(image, "float32"))


def _read_as_image_dataset(stream: io.BufferedReader, shape: _WantedShape, method: str) -> np.ndarray:
    """Read an image as `keras.utils.image_dataset_from_directory` does.

    This uses TensorFlow's decoder where that loader does, since Pillow's differs on JPEG files, greys and 16 bits.
    """
    import tensorflow as tf

    with tf.device("CPU"):
        if _tensorflow_decodes(stream, shape.channels):
            try:
                pixels = tf.image.decode_image(stream.read(), shape.channels, expand_animations=False)
            except tf.errors.OpError as error:
                raise Error(f"The image is damaged or truncated ({summary(error)}). Copy or save it again.") from error
        else:
            pixels = np.dstack([np.asarray(band, "float32") for band in decode_bands(stream, shape.channels)])
        size = shape.size_for(pixels.shape[0], pixels.shape[1])
        return tf.image.resize(pixels, size, method).numpy().astype("float32")


def _tensorflow_decodes(stream: io.BufferedReader, channels: int) -> bool:
    """Tell from the image's header whether TensorFlow decodes it, and go back to the start."""
    if is_tiff(stream):
        return False
    with Image.open(stream, formats=PILLOW_FORMATS) as stored:
        check_pixel_count(stored.height, stored.width)
        check_one_frame(stored)
        is_known = channels in _TENSORFLOW_DECODES.get(stored.format or "", ())
        is_grey_from_cmyk = stored.mode == "CMYK" and channels == 1  # which it cannot convert
    stream.seek(0)
    return is_known and not is_grey_from_cmyk
