"""Encode the pictures of `lrp.plot` as small JSON data, which the page's script (script/pictures.js) draws."""

import base64
import io
import json
from collections.abc import Mapping, Sequence

import numpy as np
import PIL.Image

from lrp._base.errors import Error
from lrp._report.layouts import kind_and_names
from lrp._report.texts import Text, without_padding
from lrp._results import Explanation
from lrp.plot._bars import BarPicture
from lrp.plot._colours import RED_BLUE, robust_limit
from lrp.plot._detection import with_box
from lrp.plot._image import ImagePicture
from lrp.plot._input_colours import stretched
from lrp.plot._logo import LogoPicture
from lrp.plot._panels import panels_of_sample
from lrp.plot._picture import SamplePicture
from lrp.plot._signal import MAX_TRACES, SignalPicture
from lrp.plot._text import TextPicture
from lrp.plot._video import VideoPicture, strongest_frames
from lrp.plot._volume import VolumePicture

EncodedInput = dict[str, object]  # the picture of one input; its "kind" tells the script how to draw it
EncodedPicture = list[EncodedInput]

LEVELS = 15  # of colour on each side of zero; more would cost bytes and show nothing
PALETTE = RED_BLUE(np.linspace(0, 1, 2 * LEVELS + 1), bytes=True)[:, :3]
_MAX_WORDS = 400
_MAX_STRETCHES = 250  # of a trace, each of which keeps two values
_OPTIONS = ("kind", "input", "tokens", "feature_names", "channel_names", "channel_axis", "mean", "std")


class PictureEncoder:
    """A PictureEncoder turns samples into encoded pictures, with the user's options for `lrp.plot.heatmap`."""

    def __init__(self, options: Mapping[str, object]) -> None:
        unknown = set(options) - set(_OPTIONS)
        if unknown:
            raise Error(f"`{min(unknown)}` is not an option of the report. Use one of {', '.join(_OPTIONS)}.")
        if "tokens" in options and not callable(options["tokens"]):
            raise Error("The report picks its own samples, so pass `tokens` as a function from id to token.")
        self.options = options
        self.max_side = 224  # the most pixels along an image

    def pictures(self, sample: Explanation) -> list[SamplePicture]:
        """Return the picture that `lrp.plot` makes of each input of one sample."""
        return [panel.picture for panel in panels_of_sample(sample, **self.options)]

    def encode(self, sample: Explanation, crop: tuple[slice, ...] = ()) -> EncodedPicture:
        """Encode the picture of one sample.

        `crop` is for a lone image. Other pictures have no axes that would say where the part lies.
        """
        panels = panels_of_sample(sample, **self.options)
        if len(panels) == 1:
            return [self._encode_input(panels[0].picture, crop)]
        return [self._encode_input(panel.picture) | {"title": panel.input_caption} for panel in panels]

    def _encode_input(self, picture: SamplePicture, crop: tuple[slice, ...] = ()) -> EncodedInput:
        kind, names = kind_and_names(picture)
        encoded: EncodedInput = {"kind": kind}
        match picture:
            case ImagePicture():
                encoded |= self._encode_image(picture, crop)
            case VolumePicture():
                encoded |= self._encode_volume(picture)
            case VideoPicture():
                encoded |= self._encode_video(picture)
            case SignalPicture():
                encoded |= self._encode_signal(picture, names)
            case TextPicture():
                encoded |= _encode_text(without_padding(picture))
            case BarPicture():
                encoded |= encode_bars(picture.labels, picture.values)
        return encoded

    def _encode_image(self, image: ImagePicture, crop: tuple[slice, ...]) -> EncodedInput:
        relevance = _scaled_down(image.relevance[crop], self.max_side)
        colours = None
        if image.colours is not None:
            colours = with_box(image.colours, image.sample.explanation, image.sample.index)[crop]
        return {"planes": [_encode_plane(relevance, robust_limit(relevance), colours)]}

    def _encode_volume(self, volume: VolumePicture) -> EncodedInput:
        planes = []
        for volume_slice in volume.slices:
            relevance = _scaled_down(volume.upright(volume_slice.of(volume.relevance)), self.max_side)
            anatomy = None if volume.anatomy is None else volume.upright(volume_slice.of(volume.anatomy))
            planes.append(_encode_plane(relevance, volume.limit, anatomy) | {"caption": volume_slice.caption})
        return {"planes": planes}

    def _encode_video(self, video: VideoPicture) -> EncodedInput:
        planes = []
        for frame in strongest_frames(video.strengths, count=3):
            relevance = _scaled_down(video.relevance[frame], self.max_side)
            grey = None if video.greys is None else video.greys[frame]
            planes.append(_encode_plane(relevance, video.limit, grey) | {"caption": f"frame {frame}"})
        return {"planes": planes}

    def _encode_signal(self, signal: SignalPicture, names: list[str]) -> EncodedInput:
        encoded: EncodedInput = {"steps": len(signal.times), "variables": signal.channels}
        if isinstance(signal, LogoPicture):
            encoded |= {"unit": "position", "assumed": bool(signal.assumption)}
        if signal.channels > 1 and signal.bands.any():
            encoded["strongest"] = names[np.abs(signal.bands).sum(0).argmax()]
        traces = None if signal.traces is None else stretched(signal.traces, axis=0)
        if signal.channels > MAX_TRACES:  # the input is then drawn as an image
            relevance = _scaled_down(signal.bands.T, 2 * self.max_side)
            input_image = None if traces is None else traces.T
            encoded["signal"] = _encode_plane(relevance, robust_limit(relevance), input_image)
        else:
            encoded["names"] = names
            if traces is not None:
                encoded["traces"] = _encode_traces(traces)
            encoded["signal"] = _encode_plane(signal.bands.T, signal.limit, input_image=None)
        return encoded


def encode_bars(labels: Sequence[str], values: np.ndarray) -> EncodedInput:
    return {"kind": "table", "bars": list(labels), "values": rounded(values)}


def rounded(values: np.ndarray, digits: int = 3) -> list[float | None]:
    """Round the values to a few significant digits. NaN and infinity, which JSON lacks, become None."""
    return [float(f"{value:.{digits}g}") if np.isfinite(value) else None for value in values.tolist()]


def as_json(data: object) -> str:
    """Return compact JSON that is safe inside a script element, which only a "<" could end."""
    return json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")


def size_in_bytes(text: str) -> int:
    return len(text.encode(errors="replace"))


def _encode_text(text: Text) -> EncodedInput:
    """Encode a text, or of a long one the passage around its strongest word."""
    strongest = np.abs(text.values).argmax() if text.words else 0
    last_start = max(0, len(text.words) - _MAX_WORDS)
    start = int(np.clip(strongest - _MAX_WORDS // 2, 0, last_start))
    passage = slice(start, start + _MAX_WORDS)
    return {
        "words": text.words[passage],
        "values": rounded(text.values[passage]),
        "start": start,
        "length": len(text.words),
        "padding": round(text.padding_share, 3),
    }


def _encode_traces(traces: np.ndarray) -> str:
    """Encode steps x channels of values from 0 to 1 as a byte for each, one channel after another."""
    steps, channels = traces.shape
    if steps > 2 * _MAX_STRETCHES:  # keeps the lowest and highest value of each stretch, so that no peak is lost
        starts = np.linspace(0, steps, _MAX_STRETCHES, endpoint=False).astype(int)
        lowest = np.minimum.reduceat(traces, starts)
        highest = np.maximum.reduceat(traces, starts)
        traces = np.stack([lowest, highest], axis=1).reshape(-1, channels)
    return base64.b64encode(np.round(255 * traces.T).astype("uint8").tobytes()).decode()


def _encode_plane(relevance: np.ndarray, limit: float, input_image: np.ndarray | None) -> dict[str, object]:
    """Encode a map of two axes, and the input at the same size, as WebP images."""
    height, width = relevance.shape
    return {
        "heat": _encode_heatmap(relevance, limit),
        "input": None if input_image is None else _encode_photo(input_image, (width, height)),
        "size": [width, height],
    }


def _scaled_down(relevance: np.ndarray, max_side: int) -> np.ndarray:
    """Scale a large map down. Each pixel of the result is the mean of those that it covers."""
    height, width = relevance.shape
    factor = min(1, max_side / max(height, width))
    size = (max(1, round(width * factor)), max(1, round(height * factor)))
    image = PIL.Image.fromarray(relevance.astype("float32"))
    return np.asarray(image.resize(size, PIL.Image.Resampling.BOX))


def _encode_heatmap(relevance: np.ndarray, limit: float) -> str:
    """Encode a map in the palette's colours, without loss, since compression would invent colours."""
    levels = np.round(np.clip(relevance / limit, -1, 1) * LEVELS).astype(int) + LEVELS
    return _as_webp(PIL.Image.fromarray(PALETTE[levels]), lossless=True, quality=30, method=1)


def _encode_photo(colours: np.ndarray, size: tuple[int, int]) -> str:
    """Encode an image with values from 0 to 1 at this width and height. Only a tiny one is kept without loss."""
    image = PIL.Image.fromarray(np.round(255 * colours).astype("uint8")).resize(size, PIL.Image.Resampling.LANCZOS)
    return _as_webp(image, lossless=max(size) <= 32, quality=75, method=2)


def _as_webp(image: PIL.Image.Image, **settings: object) -> str:
    """Return the image's WebP file in Base64."""
    file = io.BytesIO()
    image.save(file, "webp", **settings)
    return base64.b64encode(file.getvalue()).decode()
