"""Describe each sample's decision as a short vector, so that samples can be compared.

The store is read a piece at a time.
"""

import os
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from lrp._base.errors import Error
from lrp._io.store.channels import Channels
from lrp._io.store.maps import Maps, load, pieces
from lrp._results import Explanation, Layout
from lrp.plot._inputs import InputMaps, inputs_of

MapsOrPath = Maps | str | os.PathLike

_MAX_LENGTH = 256  # of a sample's vector
_VALUES_AT_ONCE = 2**21
_BINS = {1: 16, 2: 8, 3: 6}  # of a coarsened map, along each of so many axes of positions


def as_maps(maps: MapsOrPath) -> Maps:
    """Return an export as it is, or open it from its path."""
    if not isinstance(maps, Maps | str | os.PathLike):
        raise Error(f"maps is a {type(maps).__name__}. Pass what lrp.export or lrp.load returns, or the export's path.")
    return maps if isinstance(maps, Maps) else load(maps)


def channels_of(maps: Maps, layer: str) -> Channels:
    """Return the stored relevance of a layer's channels, or say how to get it."""
    if not isinstance(layer, str) or layer not in maps.channels:
        fix = f"Use {' or '.join(map(repr, maps.channels))}, or export" if maps.channels else "Export"
        raise Error(f"The export has no channels of a layer {layer!r}. {fix} again with layers=[{layer!r}].")
    return maps.channels[layer]


def channel_shares(maps: Maps, rows: np.ndarray, layer: str) -> Iterator[np.ndarray]:
    """Yield each channel's relevance over the layer's absolute relevance, for one piece of the rows after another."""
    channels = channels_of(maps, layer)
    rows_at_once = max(1, _VALUES_AT_ONCE // channels.shape[1])
    for start in range(0, len(rows), rows_at_once):
        yield _as_shares(channels[rows[start : start + rows_at_once]])


def feature_vectors(maps: Maps, rows: np.ndarray, layer: str | None) -> np.ndarray:
    """Return at most 256 values for each row: its channels' shares, or without a layer those of its map's parts."""
    shares_by_piece = _map_shares(maps, rows) if layer is None else channel_shares(maps, rows, layer)
    vectors = [_narrowed(shares) for shares in shares_by_piece]
    if len({piece.shape[1] for piece in vectors}) > 1:
        raise Error("The maps differ too much in shape to be compared. Export them with layers=, and name that layer.")
    return np.concatenate(vectors, dtype="float32")


def _map_shares(maps: Maps, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the share of each part of the coarsened maps, for one piece of the rows after another."""
    for piece in pieces(maps, rows):
        yield _as_shares(_coarse_maps(maps[piece]))


def _as_shares(relevance: np.ndarray) -> np.ndarray:
    """Divide each row by the sum of its absolute values, unless that is 0."""
    totals = np.abs(relevance).sum(1, keepdims=True)
    return relevance / np.where(totals, totals, 1)


def _narrowed(vectors: np.ndarray) -> np.ndarray:
    """Project vectors that are too long on random directions, which keeps their distances nearly as they are."""
    length = vectors.shape[1]
    if length <= _MAX_LENGTH:
        return vectors
    return vectors @ _random_directions(length)


@cache
def _random_directions(length: int) -> np.ndarray:
    directions = np.random.default_rng(0).standard_normal((length, _MAX_LENGTH), "float32")
    return directions / np.float32(_MAX_LENGTH**0.5)


def _coarse_maps(explanation: Explanation) -> np.ndarray:
    """Return a row for each sample, with the coarsened maps of all its inputs side by side."""
    if explanation.tokens is not None:
        return _relevance_by_token(explanation.tokens, explanation.relevance)
    return np.hstack([_coarse_input(batch) for batch in inputs_of(explanation, join_columns=True).values()])


def _coarse_input(batch: InputMaps) -> np.ndarray:
    if batch.layout.kind == "text" and batch.values is not None:
        rows = (len(batch.relevance), -1)
        return _relevance_by_token(batch.values.reshape(rows).astype(str).tolist(), batch.relevance.reshape(rows))
    relevance = _summed_in_bins(batch.relevance, batch.layout) if batch.layout.has_positions else batch.relevance
    return relevance.reshape(len(relevance), -1)


def _summed_in_bins(relevance: np.ndarray, layout: Layout) -> np.ndarray:
    """Add up the relevance of signals, images or volumes in a few bins along each axis of positions."""
    relevance = layout.arranged(relevance)
    axis_count = len(layout.position_axes)
    for axis in range(1, 1 + axis_count):
        length = relevance.shape[axis]
        bins = min(length, _BINS[axis_count])
        bin_starts = np.arange(bins) * length // bins
        relevance = np.add.reduceat(relevance, bin_starts, axis)
    if axis_count == 1:  # which sensor or letter matters, but not which colour
        return relevance
    return relevance.sum(-1)


def _relevance_by_token(tokens: Sequence[Sequence[str]], relevance: np.ndarray) -> np.ndarray:
    """Add up each text's relevance by token, since it matters which token was used and not where it stood."""
    from sklearn.feature_extraction import FeatureHasher

    # The relevance may be longer than the tokens, by its padding.
    texts = (zip(text, values, strict=False) for text, values in zip(tokens, relevance.tolist(), strict=True))
    return FeatureHasher(_MAX_LENGTH, input_type="pair").transform(texts).toarray()
