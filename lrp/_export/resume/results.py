"""Tell whether samples that were explained again give what a store holds for them."""

import json

import numpy as np

from lrp._io.batch import Batch
from lrp._io.store.rows import read_rows, selection
from lrp._io.store.store import Store
from lrp._io.store.survey import Survey
from lrp._io.store.writers import FileWriter, writer_for

_SCORE_TOLERANCE = 1e-2  # relative; well above what another processor or mixed precision changes

# The share of a map's absolute relevance that may differ. Rounding can switch a ReLU and so change a map by far more
# than itself. That is allowed for, except where other code may really have changed the numbers a little.
_MAP_TOLERANCE = 0.1
_STRICT_MAP_TOLERANCE = 1e-2


def has_other_scores(store: Store, found: Survey, batch: Batch, rows: np.ndarray) -> bool:
    """Compare the scores with those in these rows of the store. A value that the store has lost passes."""
    for name in found.columns.keys() & {"score", "base", "confidence"}:
        stored = found.columns[name][rows]
        known = ~store.is_unset(name, stored) & ~np.isnan(stored)
        # A base near 0 is rounded like any other score.
        scale = np.nan_to_num(np.abs([stored, found.columns["score"][rows]] if name == "base" else stored)).max()
        if not np.all(np.abs(getattr(batch, name) - stored)[known] <= _SCORE_TOLERANCE * scale + 1e-5):
            return True
    return False


def first_other_map(store: Store, found: Survey, batch: Batch, rows: np.ndarray, *, strict: bool) -> str | None:
    """Return the name of a sample whose class, map or channels are not the stored ones. Damaged rows pass."""
    sound = found.sound[rows]
    if not sound.any():
        return None
    batch = batch[sound]
    rows = rows[sound]
    tolerance = _STRICT_MAP_TOLERANCE if strict else _MAP_TOLERANCE
    differs = batch.target != found.columns["target"][rows]
    for layer, array in store.channels.items():
        differs |= _differ(read_rows(array, selection(rows)), batch.channels[layer], tolerance)
    writer = writer_for(store)
    if "tokens" in found.columns:
        pairs = zip(found.columns["tokens"][rows], batch.tokens, strict=True)
        differs |= [_texts_differ(stored, fresh, tolerance) for stored, fresh in pairs]
    elif not isinstance(writer, FileWriter):
        for name, array in store.maps["relevance"].items():
            differs |= _differ(read_rows(array, selection(rows)), batch.relevance[name], tolerance)
    elif writer.format != "png" or strict:  # A picture holds no numbers, so it can only be the same to the byte.
        samples = zip(batch.split(1), rows, found.columns["source"][rows], strict=True)
        differs |= [_file_differs(writer, sample, row, source, tolerance) for sample, row, source in samples]
    return str(batch.source[differs.argmax()]) if differs.any() else None


def _file_differs(writer: FileWriter, sample: Batch, row: int, source: str, tolerance: float) -> bool:
    if writer.format == "png":
        return writer.location.read(writer.name(row, source)) != writer.encode(sample)
    stored = writer.read(row, source)
    return any(_differ(stored[name][None], fresh, tolerance)[0] for name, fresh in sample.relevance.items())


def _texts_differ(stored: str, fresh: str, tolerance: float) -> bool:
    was = json.loads(stored)
    now = json.loads(fresh)
    maps_differ = _differ(np.array([was.pop("relevance")]), np.array([now.pop("relevance")]), tolerance)
    return was != now or bool(maps_differ[0])


def _differ(stored: np.ndarray, fresh: np.ndarray, tolerance: float) -> np.ndarray:
    """Tell for each sample whether more than this share of its absolute relevance differs."""
    if stored.size != fresh.size:
        return np.ones(len(stored), bool)
    stored = stored.reshape(len(stored), -1)
    difference = fresh.reshape(stored.shape) - stored
    return np.abs(difference).sum(1) > tolerance * np.abs(stored).sum(1) + 1e-6
