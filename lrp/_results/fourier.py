"""DFT-LRP (Vielhaben et al.): the z-rule through an inverse Fourier transform, imagined in front of the model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lrp._base.errors import Error
from lrp._base.options import checked_axis, checked_count, checked_positive

WEIGH_BY_INPUT = (
    "Explain with a rule that weighs by the input, such as Z, Epsilon or Gamma, in the first layer. "
    "If the model subtracts a mean first, pass that mean as `baseline`."
)


class Spectrum(NamedTuple):
    relevance: np.ndarray
    amplitudes: np.ndarray
    frequencies: np.ndarray
    times: np.ndarray | None


def spectrum(
    relevance: np.ndarray,
    signal: np.ndarray,
    sampling_rate: float,
    window: int | None,
    channel_axis: int | None,
) -> Spectrum:
    """Return the relevance of each frequency: R_k = Re(X_k · conj(C_k)) / N, where c = R / x over time."""
    rate = checked_positive("sampling_rate", sampling_rate)
    signal = time_first(signal, channel_axis)
    relevance = time_first(relevance, channel_axis)
    steps = signal.shape[1]
    length = steps if window is None else checked_count("window", window)
    if not 2 <= length <= steps:
        raise Error(f"A window of {length} does not suit a signal of {steps} steps. It takes from 2 steps to all.")

    x = np.fft.rfft(_frames(signal, length), axis=2)
    c = np.fft.rfft(_frames(_per_unit(relevance, signal), length), axis=2)
    bins = np.arange(length // 2 + 1)
    # Every bin also stands for its mirror image, but for the constant one and, at an even length, Nyquist's.
    weights = np.where(2 * bins % length, 2, 1).reshape(-1, *[1] * (x.ndim - 3)) / length
    shares = weights * (x * c.conj()).real
    amplitudes = weights * np.abs(x)
    frequencies = bins * rate / length
    if window is None:
        return Spectrum(shares[:, 0], amplitudes[:, 0], frequencies, None)
    middles = np.arange(0, steps, length) + (length - 1) / 2
    return Spectrum(shares, amplitudes, frequencies, middles / rate)


def time_first(signal: np.ndarray, channel_axis: int | None) -> np.ndarray:
    """Return a batch of signals as samples x time, and then the channels if there are any."""
    return np.moveaxis(signal, _time_axis(signal.shape[1:], channel_axis), 1)


def _time_axis(shape: tuple[int, ...], channel_axis: int | None) -> int:
    if len(shape) not in (1, 2) or (len(shape) == 1 and channel_axis is not None):
        raise Error(
            f"A sample of shape {shape} is not a signal{'' if channel_axis is None else ' with channels'}. "
            "Frequencies need one axis of time, and at most one of channels."
        )
    if channel_axis is not None:
        return 2 - checked_axis("channel_axis", channel_axis, shape)
    if shape[-1] > shape[0]:
        raise Error(
            f"A sample of shape {shape} may have its channels first or last. "
            "Pass `channel_axis=0` or `channel_axis=-1`."
        )
    return 1


def difference(inputs: np.ndarray, baseline: ArrayLike) -> np.ndarray:
    # The model saw both in float32, where a step may equal its baseline although it does not in float64.
    try:
        signal = inputs.astype(np.float32).astype(float)
    except (ValueError, TypeError):
        raise Error("The inputs are not numbers, so they have no frequencies. Explain a signal.") from None
    try:
        return signal - np.broadcast_to(np.asarray(baseline, np.float32), signal.shape)
    except (ValueError, TypeError):
        raise Error(
            f"`baseline` does not fit inputs of shape {signal.shape}. Pass a number, one sample, or one per sample."
        ) from None


def _per_unit(relevance: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """Return the relevance divided by the signal, and 0 where both are."""
    if not (np.isfinite(relevance).all() and np.isfinite(signal).all()):
        raise Error("The signal or its relevance has NaN or infinite values. Leave those samples out.")
    sizes = np.abs(relevance)
    axes = tuple(range(1, relevance.ndim))
    stranded = sizes.sum(axes, where=signal == 0) > 1e-6 * sizes.sum(axes)
    if stranded.any():
        raise Error(
            f"Sample {stranded.argmax()} has relevance at steps where the signal is zero, which no frequency can take. "
            + WEIGH_BY_INPUT
        )
    if _has_poles(sizes, np.abs(signal)):
        raise Error(
            f"Relevance does not fade where the signal passes zero, so its frequencies would be noise. {WEIGH_BY_INPUT}"
        )
    return np.divide(relevance, signal, out=np.zeros_like(signal), where=signal != 0)


def _has_poles(relevance: np.ndarray, signal: np.ndarray) -> bool:
    """Tell whether steps with under a twentieth of their neighbours' signal keep over a quarter of their relevance.

    That must hold in sum, and for most of them, since a map with a few sharp peaks may have one at such a step.
    """
    crossings = signal[:, 1:-1] < (signal[:, :-2] + signal[:, 2:]) / 2 / 20
    kept = relevance[:, 1:-1][crossings]
    limit = (relevance[:, :-2] + relevance[:, 2:])[crossings] / 2 / 4
    poles = np.count_nonzero((kept > limit) & (limit > 0))
    is_usual = poles >= 3 and poles > np.count_nonzero(limit) / 2  # fewer could be chance
    return bool(is_usual and kept.sum() > limit.sum())


def _frames(array: np.ndarray, length: int) -> np.ndarray:
    """Cut time into windows. Zeros fill the last, and take no relevance."""
    count = -(-array.shape[1] // length)
    padded = np.pad(array, [(0, 0), (0, count * length - array.shape[1]), *[(0, 0)] * (array.ndim - 2)])
    return padded.reshape(len(array), count, length, *array.shape[2:])
