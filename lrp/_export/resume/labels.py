"""Correct the labels of a store that is resumed. No map depends on them, so they may change."""

import numpy as np

from lrp._base.errors import Error
from lrp._io.messages import abridged
from lrp._io.store.location import Location


def corrected_labels(given: np.ndarray, stored: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the label of each new row, which `rows` has the finished row for, or -1. A gone sample keeps its own."""
    is_done = rows >= 0
    labels = np.full(len(rows), -1)
    labels[is_done] = stored[rows[is_done]]
    labels[: len(given)] = np.where(is_done[: len(given)], given[: len(rows)], -1)
    return labels


def check_counted_alike(
    location: Location,
    earlier: list[str],
    names: list[str],
    stored: np.ndarray,
    labels: np.ndarray,
    is_gone: np.ndarray,
) -> None:
    """Refuse a change of the classes' names that does more than rename a class in its place, or add one at the end.

    Folders and words are counted in alphabetical order, so one that comes or goes shifts those after it, while the
    model counts as before. The arrays have a value for each finished sample.
    """
    has_moved = any(names.index(name) != index for index, name in enumerate(earlier) if name in names)
    # The name of a class whose samples are all gone must stay, since nothing shows that it was only renamed.
    unseen = set(stored[is_gone].tolist()) - set(stored[~is_gone].tolist())
    is_replaced = bool(earlier and names) and any(earlier[label] not in names for label in unseen)
    if has_moved or is_replaced or np.any(stored != labels):
        raise Error(
            f"{location} has the classes {abridged(earlier or ['0', '1', '...'])}, and now they are "
            f"{abridged(names or ['0', '1', '...'])}. That would give its samples other labels, so it is left "
            "as it is. Put the classes back as they were, give --labels a file of the classes' numbers, or "
            "replace the store with --overwrite (overwrite=True in Python)."
        )
