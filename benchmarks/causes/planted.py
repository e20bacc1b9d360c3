"""Synthetic data in which we know what decides each label, because we put it there."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

IMAGE = (16, 16)
VOCABULARY = 60


@dataclass(frozen=True)
class Samples:
    x: np.ndarray
    y: np.ndarray
    without: np.ndarray  # x with the cause taken out
    cause: np.ndarray  # true where the cause lies

    def in_units(self, mean: float | list[float], spread: float | list[float]) -> "Samples":
        return replace(self, x=self.x * spread + mean, without=self.without * spread + mean)


def classes(rng: Generator, cause: np.ndarray, *versions: np.ndarray) -> Samples:
    """Each sample is one of its versions. Class 0 is plain, class 1 has the cause, and class 2 has something else."""
    count = len(cause)
    y = rng.integers(len(versions), size=count)
    x = np.stack(versions)[y, np.arange(count)]
    return Samples(x, y, versions[0], np.broadcast_to(cause, x.shape))


def smooth_noise(rng: Generator, count: int, size: tuple[int, ...], channels: int) -> np.ndarray:
    """Noise with a mean of 0 and a variance of 1, in which neighbours are alike."""
    noise = rng.standard_normal((count, *size, channels), dtype=np.float32)
    for axis in range(1, 1 + len(size)):
        noise = (np.roll(noise, -1, axis) + 2 * noise + np.roll(noise, 1, axis)) / 6**0.5
    return noise


def boxes(rng: Generator, count: int, size: tuple[int, ...], box: tuple[int, ...]) -> np.ndarray:
    """A mask with one box for each sample, at a random place. It has one channel."""
    mask = np.ones((count, *size), bool)
    for coordinate, length, width in zip(np.indices(size), size, box, strict=True):
        start = rng.integers(length - width + 1, size=(count,) + (1,) * len(size))
        mask &= (start <= coordinate) & (coordinate < start + width)
    return mask[..., None]


def only_channel(index: int, channels: int) -> np.ndarray:
    return np.arange(channels) == index


def means_of(x: np.ndarray, where: tuple, elsewhere: tuple) -> Samples:
    """A regression on two means of centred data. The first is explained, and taking its cause out sets it to 0."""
    cause = np.zeros(x.shape, bool)
    cause[:, *where] = True
    y = np.stack([x[:, *part].reshape(len(x), -1).mean(axis=1) for part in (where, elsewhere)], axis=1)
    return Samples(x, y, np.where(cause, 0, x), cause)


# Series


def one_lag(rng: Generator, count: int) -> Samples:
    return means_of(rng.standard_normal((count, 10, 3)), np.s_[-4, 1], np.s_[-1, 0])


def recent_wind(rng: Generator, count: int) -> Samples:
    """Temperature, wind and pressure. The forecast follows the last three readings of the wind."""
    samples = means_of(smooth_noise(rng, count, (10,), 3), np.s_[-3:, 1], np.s_[-1, 2])
    return samples.in_units([14, 25, 1010], [7, 6, 9])


def distant_lags(rng: Generator, count: int) -> Samples:
    return means_of(smooth_noise(rng, count, (20,), 2), np.s_[-12:-9, 0], np.s_[-2:, 1])


def events(rng: Generator, count: int, length: int, width: int, heights: list[float]) -> Samples:
    """The first of two channels steps up or down for a while. Each height is a class."""
    plain = smooth_noise(rng, count, (length,), 2)
    cause = boxes(rng, count, (length,), (width,)) & only_channel(0, 2)
    return classes(rng, cause, plain, *(plain + height * cause for height in heights))


def plateau(rng: Generator, count: int) -> Samples:
    return events(rng, count, 16, 4, [4]).in_units(0.3, 0.09)


def dip(rng: Generator, count: int) -> Samples:
    return events(rng, count, 16, 3, [-4.5])


def spike(rng: Generator, count: int) -> Samples:
    return events(rng, count, 14, 1, [6]).in_units(0, 0.5)


def rise_or_fall(rng: Generator, count: int) -> Samples:
    return events(rng, count, 20, 3, [5, -5])


def burst(rng: Generator, count: int) -> Samples:
    """A fast oscillation in the second of three channels."""
    plain = smooth_noise(rng, count, (40,), 3)
    cause = boxes(rng, count, (40,), (8,)) & only_channel(1, 3)
    wave = np.sin(2.2 * np.arange(40)[:, None] + rng.uniform(0, 2 * np.pi, (count, 1, 1)))
    return classes(rng, cause, plain, plain + 3 * wave * cause)


def vibration(rng: Generator, count: int) -> Samples:
    """The burst on an accelerometer, whose last axis feels gravity."""
    return burst(rng, count).in_units([0, 0, 9.8], 0.8)


def raised_channel(rng: Generator, count: int) -> Samples:
    """The second of three channels is higher throughout, so the cause is a level and nothing stands out."""
    plain = smooth_noise(rng, count, (40,), 3)
    cause = np.broadcast_to(only_channel(1, 3), plain.shape)
    return classes(rng, cause, plain, plain + 3 * cause)


def spindle(rng: Generator, count: int) -> Samples:
    """An oscillation on two of four electrodes. The axes are electrodes, time and one channel."""
    plain = smooth_noise(rng, count, (48,), 4)
    cause = boxes(rng, count, (48,), (12,)) & (np.arange(4) < 2)
    wave = np.sin(1.6 * np.arange(48)[:, None] + rng.uniform(0, 2 * np.pi, (count, 1, 1)))
    arrays = (cause, plain, plain + 3 * wave * cause)
    return classes(rng, *(array.transpose(0, 2, 1)[..., None] for array in arrays))


# Symbols


def with_words(texts: np.ndarray, places: np.ndarray, words: np.ndarray) -> np.ndarray:
    changed = texts.copy()
    changed[places] = words.ravel()
    return changed


def plain_texts(rng: Generator, count: int) -> np.ndarray:
    """Texts of 14 ids, with up to 4 of padding in front. The ids 1 to 9 are kept for causes."""
    texts = rng.integers(10, VOCABULARY, (count, 14), dtype=np.int32)
    return texts * (np.arange(14) >= rng.integers(5, size=(count, 1)))


def places_of_words(rng: Generator, count: int, width: int) -> np.ndarray:
    return np.pad(boxes(rng, count, (10,), (width,))[..., 0], ((0, 0), (4, 0)))


def keyword(rng: Generator, count: int) -> Samples:
    plain = plain_texts(rng, count)
    cause = places_of_words(rng, count, 1)
    return classes(rng, cause, plain, with_words(plain, cause, rng.integers(1, 4, count)))


def topic(rng: Generator, count: int) -> Samples:
    """Two words in a row come from one of two topics."""
    plain = plain_texts(rng, count)
    cause = places_of_words(rng, count, 2)
    topics = (with_words(plain, cause, rng.integers(first, first + 4, (count, 2))) for first in (1, 5))
    return classes(rng, cause, plain, *topics)


def motif(rng: Generator, count: int) -> Samples:
    """One-hot DNA with the motif TGACTCA."""
    plain = rng.integers(4, size=(count, 40))
    cause = boxes(rng, count, (40,), (7,))
    bases = np.tile(["ACGT".index(base) for base in "TGACTCA"], count)
    return classes(rng, cause, np.eye(4)[plain], np.eye(4)[with_words(plain, cause[..., 0], bases)])


# Images and volumes


def textures(rng: Generator, count: int, channels: int) -> np.ndarray:
    """Values around 0.5, with stripes, grain and a brightness of each image's own."""
    rows, columns = np.indices(IMAGE)[..., None]
    down, across, phase = rng.uniform(-1, 1, (3, count, 1, 1, 1))
    stripes = np.sin(down * rows + across * columns + np.pi * phase)
    brightness = rng.uniform(0.42, 0.58, (count, 1, 1, 1))
    return brightness + 0.07 * stripes + 0.06 * smooth_noise(rng, count, IMAGE, channels)


def marks(rng: Generator, count: int, channels: int, changes: list) -> Samples:
    """A square of 4 x 4 pixels changes its brightness or colour. Each change is a class."""
    plain = textures(rng, count, channels)
    cause = boxes(rng, count, IMAGE, (4, 4))
    return classes(rng, cause, *(np.clip(plain + cause * change, 0, 1) for change in [0, *changes]))


def bright_mark(rng: Generator, count: int) -> Samples:
    return marks(rng, count, 1, [0.4])


def bright_mark_in_bytes(rng: Generator, count: int) -> Samples:
    return marks(rng, count, 3, [0.4]).in_units(0, 255)


def centred_bright_or_dark(rng: Generator, count: int) -> Samples:
    return marks(rng, count, 1, [0.4, -0.4]).in_units(-2, 4)


def dark_mark(rng: Generator, count: int) -> Samples:
    return marks(rng, count, 1, [-0.4])


def centred_dark_mark(rng: Generator, count: int) -> Samples:
    return dark_mark(rng, count).in_units(-2, 4)


def defect_is_class_0(rng: Generator, count: int) -> Samples:
    samples = bright_mark(rng, count)
    return replace(samples, y=1 - samples.y)


def red_beside_green(rng: Generator, count: int) -> Samples:
    """Every image has a green square. The class is the colour of another square: none, red or blue."""
    green = boxes(rng, count, IMAGE, (4, 4))
    cause = boxes(rng, count, IMAGE, (4, 4))
    texture = textures(rng, count, 3)
    plain = texture + green * [-0.2, 0.35, -0.2]
    coloured = (np.where(cause, texture + colour, plain) for colour in ([0.35, -0.2, -0.2], [-0.2, -0.2, 0.35]))
    return classes(rng, cause, *(np.clip(version, 0, 1) for version in (plain, *coloured)))


def backgrounds(rng: Generator, count: int, *versions: np.ndarray) -> Samples:
    """A textured square fills two fifths of each image and says nothing. Each background is a class."""
    square = boxes(rng, count, IMAGE, (10, 10))
    texture = textures(rng, count, versions[0].shape[-1])
    return classes(rng, ~square, *(np.where(square, texture, version) for version in versions))


def night(rng: Generator, count: int) -> Samples:
    grain = 0.03 * smooth_noise(rng, count, IMAGE, 1)
    return backgrounds(rng, count, 0.8 + grain, 0.1 + grain)


def flat_colour(rng: Generator, count: int) -> Samples:
    return backgrounds(rng, count, *np.array([[0.2, 0.7, 0.2], [0.7, 0.2, 0.2], [0.2, 0.2, 0.7]]))


def moist_patch(rng: Generator, count: int) -> Samples:
    """Geopotential, specific humidity and wind on a grid. The cause is in the channel with the smallest numbers."""
    plain = smooth_noise(rng, count, (12, 16), 3)
    cause = boxes(rng, count, (12, 16), (4, 4)) & only_channel(1, 3)
    return classes(rng, cause, plain, plain + 4 * cause).in_units([54_000, 0.008, 3], [900, 0.002, 6])


def lesion(rng: Generator, count: int) -> Samples:
    """A bright cube in a ball of tissue, with air around it."""
    size = (10, 10, 10)
    ball = np.linalg.norm(np.indices(size) - 4.5, axis=0)[..., None] < 5
    plain = ball * (0.4 + 0.08 * smooth_noise(rng, count, size, 1))
    cause = np.pad(boxes(rng, count, (6, 6, 6), (3, 3, 3)), [(0, 0), (2, 2), (2, 2), (2, 2), (0, 0)])
    return classes(rng, cause, plain, plain + 0.35 * cause)


# Tables

# Age, income, height, blood pressure, glucose, a ratio, a balance and the year.
COLUMN_MEANS = [50, 42_000, 1.7, 125, 5.5, 0.3, 0, 2010]
COLUMN_SPREADS = [12, 11_000, 0.1, 14, 0.8, 0.07, 300, 6]


def score_from_a_column(rng: Generator, count: int) -> Samples:
    samples = means_of(rng.standard_normal((count, 8)), np.s_[4,], np.s_[:2,])
    return replace(samples, y=3 + samples.y).in_units(COLUMN_MEANS, COLUMN_SPREADS)


def shifted_columns(rng: Generator, count: int, shift: list[float]) -> Samples:
    plain = rng.standard_normal((count, 8))
    cause = np.broadcast_to(np.not_equal(shift, 0), plain.shape)
    return classes(rng, cause, plain, plain + shift).in_units(COLUMN_MEANS, COLUMN_SPREADS)


def two_high_columns(rng: Generator, count: int) -> Samples:
    return shifted_columns(rng, count, [0, 0, 0, 3, 3, 0, 0, 0])


def one_high_one_low_column(rng: Generator, count: int) -> Samples:
    return shifted_columns(rng, count, [3, 0, 0, 0, 0, -3, 0, 0])
