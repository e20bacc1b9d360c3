"""Read the kind of an input, and the names of its variables. No other part of the report decides either."""

from typing import Literal, NamedTuple

from lrp._base.errors import Error
from lrp.plot._bars import BarPicture
from lrp.plot._image import ImagePicture
from lrp.plot._logo import LogoPicture
from lrp.plot._picture import SamplePicture
from lrp.plot._signal import SignalPicture
from lrp.plot._text import TextPicture
from lrp.plot._video import VideoPicture
from lrp.plot._volume import VolumePicture

Kind = Literal["image", "volume", "video", "signal", "table", "text"]


class KindAndNames(NamedTuple):
    """KindAndNames says what kind of data an input holds, and for a signal what each of its variables is called."""

    kind: Kind
    variables: list[str]


def kind_and_names(picture: SamplePicture) -> KindAndNames:
    """Return the kind and names of the input that `lrp.plot` made this picture of."""
    match picture:
        case ImagePicture():
            return KindAndNames("image", [])
        case VolumePicture():
            return KindAndNames("volume", [])
        case VideoPicture():
            return KindAndNames("video", [])
        case SignalPicture():
            # The page keeps the word "channel" for the channels of a layer.
            numbered = [f"variable {index}" for index in range(picture.channels)] if picture.channels > 1 else []
            return KindAndNames("signal", picture.channel_names or numbered)
        case BarPicture():
            return KindAndNames("table", [])
        case TextPicture():
            return KindAndNames("text", [])
    raise Error(f"The report cannot draw a {type(picture).__name__}. Choose another `kind`.")


def assumed_alphabets(pictures: list[SamplePicture]) -> list[str]:
    """Return a sentence for each sequence whose letters nobody has named."""
    return [
        f"The export does not name the letters of its sequences, so {picture.assumption}. "
        "For any other order, pass feature_names to lrp.export or lrp.report."
        for picture in pictures
        if isinstance(picture, LogoPicture) and picture.assumption
    ]
