"""Each sample's decision as a short vector, so that samples can be compared. The store is read a piece at a time."""

import os
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from lrp._base.errors import Error
from lrp._io.store.channels import Channels
from lrp._io.store.maps import Maps, load, pieces
from lrp._results import Explanation
from lrp.plot._inputs import Input, inputs_of
from lrp.plot._shapes import SPATIAL_AXES, channels_last, guess_kind

_WIDTH = 256
_VALUES_AT_ONCE = 2**21
_BINS = {"signal": 16, "image": 8, "volume": 6}  # along each axis of positions


def opened(maps: Maps | str | os.PathLike) -> Maps:
    if not isinstance(maps, Maps | str | os.PathLike):
        raise Error(f"maps is a {type(maps).__name__}. Pass what lrp.export or lrp.load returns, or the export's path.")
    return maps if isinstance(maps, Maps) else load(maps)


def channels_of(maps: Maps, layer: str) -> Channels:
    if not isinstance(layer, str) or layer not in maps.channels:
        stored = f"Use {' or '.join(map(repr, maps.channels))}, or export" if maps.channels else "Export"
        raise Error(f"The export has no channels of a layer {layer!r}. {stored} again with layers=[{layer!r}].")
    return maps.channels[layer]


def shares(maps: Maps, rows: np.ndarray, layer: str) -> Iterator[np.ndarray]:
    """Each channel's relevance over the layer's absolute relevance, for one piece of the rows after another."""
    channels = channels_of(maps, layer)
    size = max(1, _VALUES_AT_ONCE // channels.shape[1])
    return (_normalised(channels[rows[start : start + size]]) for start in range(0, len(rows), size))


def describe(maps: Maps, rows: np.ndarray, layer: str | None) -> np.ndarray:
    """Rows x at most 256: the channels' shares, or without a layer those of the parts of the map."""
    coarse = (_normalised(_coarse(maps[piece])) for piece in pieces(maps, rows))
    parts = coarse if layer is None else shares(maps, rows, layer)
    narrow = [part @ _projection(part.shape[1]) if part.shape[1] > _WIDTH else part for part in parts]
    if len({part.shape[1] for part in narrow}) > 1:
        raise Error("The maps differ too much in shape to be compared. Export them with layers=, and name that layer.")
    return np.concatenate(narrow, dtype="float32")


def kind_of(part: Input) -> str:
    are_ids = part.values is not None and part.values.dtype.kind == "i"
    return "table" if part.features is not None else guess_kind(part.relevance.shape[1:], are_ids)


def _normalised(values: np.ndarray) -> np.ndarray:
    total = np.abs(values).sum(1, keepdims=True)
    return values / np.where(total, total, 1)


@cache
def _projection(width: int) -> np.ndarray:
    """Random directions keep distances nearly as they are."""
    return np.random.default_rng(0).standard_normal((width, _WIDTH), "float32") / np.float32(_WIDTH**0.5)


def _coarse(explanation: Explanation) -> np.ndarray:
    if explanation.tokens is not None:
        return _by_token(explanation.tokens, explanation.relevance)
    return np.hstack([_pooled(part) for part in inputs_of(explanation, join_columns=True).values()])


def _pooled(part: Input) -> np.ndarray:
    relevance, kind = part.relevance, kind_of(part)
    if kind == "text":
        return _by_token(np.asarray(part.values).astype(str).tolist(), relevance)
    if kind != "table":
        relevance = np.stack([channels_last(sample, kind, None) for sample in relevance])
        for axis, length in enumerate(relevance.shape[1 : 1 + SPATIAL_AXES[kind]], 1):
            bins = min(length, _BINS[kind])
            relevance = np.add.reduceat(relevance, np.arange(bins) * length // bins, axis)
        relevance = relevance if kind == "signal" else relevance.sum(-1)  # which sensor matters, but not which colour
    return relevance.reshape(len(relevance), -1)


def _by_token(tokens: Sequence[Sequence[str]], relevance: np.ndarray) -> np.ndarray:
    """In a text it matters which token was used, and not where it stood."""
    from sklearn.feature_extraction import FeatureHasher

    pairs = map(zip, tokens, relevance.tolist())
    return FeatureHasher(_WIDTH, input_type="pair").transform(pairs).toarray()
