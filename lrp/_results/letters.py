"""Recognise DNA, RNA and proteins that are written with a channel for each letter."""

from collections.abc import Sequence

import numpy as np

_AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
_ALPHABETS = {4: "ACGT", 5: "ACGTN", 20: _AMINO_ACIDS, 21: _AMINO_ACIDS + "X"}
_LEAST_KNOWN = 0.8  # the share of a sequence's positions that hold a letter; trains of spikes have far fewer
_SHORTEST = 5


def usual_alphabet(channels: int) -> str | None:
    """Return the letters that so many channels usually stand for, in the usual order."""
    return _ALPHABETS.get(channels)


def are_letters(names: Sequence[str]) -> bool:
    return all(len(name) == 1 for name in names)


def holds_one_letter(values: np.ndarray) -> np.ndarray:
    """Mark the positions that have a 1 in one channel and 0 in all others. The channels are the last axis."""
    return ((values == 1).sum(-1) == 1) & (np.count_nonzero(values, axis=-1) == 1)


def is_one_hot(batch: np.ndarray) -> bool:
    """Tell whether samples x positions x channels are letters. Padding and gaps are alike in all channels."""
    if batch.dtype.kind not in "biuf" or batch.shape[1] < _SHORTEST or not len(batch):
        return False
    if len(batch) > 1 and not _has_only_letters(batch[:1]):  # which spares a look at all of a large batch
        return False
    if not _has_only_letters(batch):
        return False
    is_letter = holds_one_letter(batch)
    is_inside = np.logical_or.accumulate(is_letter, 1) & np.logical_or.accumulate(is_letter[:, ::-1], 1)[:, ::-1]
    return bool(is_letter.sum() >= max(_SHORTEST, _LEAST_KNOWN * is_inside.sum()))


def _has_only_letters(batch: np.ndarray) -> bool:
    is_blank = (batch == batch[..., :1]).all(-1)
    return bool((holds_one_letter(batch) | is_blank).all())
