"""Separate the words of a text from its padding, which may get relevance but is no word."""

from typing import NamedTuple

import numpy as np

from lrp.plot._text import TextPicture
from lrp.plot._words import PADDING


class Text(NamedTuple):
    """A Text has a relevance for each word. `padding_share` is the padding's share of the absolute relevance."""

    words: list[str]
    values: np.ndarray
    padding_share: float


def without_padding(picture: TextPicture) -> Text:
    """Return the words of a picture. A vocabulary's empty token is its padding too."""
    is_word = np.array([word not in (PADDING, "") for word in picture.words], bool)
    magnitudes = np.abs(picture.values)
    total = magnitudes.sum()
    return Text(
        words=[picture.words[position] for position in np.flatnonzero(is_word)],
        values=picture.values[is_word],
        padding_share=float(magnitudes[~is_word].sum() / total) if total else 0.0,
    )
