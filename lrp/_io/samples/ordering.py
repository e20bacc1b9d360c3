"""Tell whether a data set yields its samples in an order that a separate list of classes can follow."""

import os
import sys
from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import groupby, islice
from typing import TYPE_CHECKING

import numpy as np

from lrp._base import nest
from lrp._io.samples import memory

if TYPE_CHECKING:
    import tensorflow as tf

_COMPARED_ITEMS = 8  # of two passes over a data set


class Order(Enum):
    FIXED = "fixed"  # as for files, arrays and lists
    SHUFFLED = "shuffled"  # whether anew in each pass, with a seed, or once
    UNKNOWN = "unknown"  # the user's own code decides


def order_of(data: object) -> Order:
    """Tell from how a data set or another iterable is made, or else from the start of two passes over it."""
    if isinstance(data, Sequence):
        return Order.FIXED
    if isinstance(data, Iterator):  # a second pass would use its samples up
        return Order.UNKNOWN
    tensorflow = sys.modules.get("tensorflow")
    if tensorflow is not None and isinstance(data, tensorflow.data.Dataset):
        order = _order_of_pipeline(data)
    else:
        order = Order.SHUFFLED if _says_that_it_shuffles(data) else Order.UNKNOWN
    if order is Order.UNKNOWN and not _starts_alike_twice(data):
        return Order.SHUFFLED
    return order


def _order_of_pipeline(dataset: "tf.data.Dataset") -> Order:
    from lrp._base.private_api import dataset_stages

    stages = dataset_stages(dataset)

    def has(*parts: str) -> bool:
        return any(part in stage for part in parts for stage in stages)

    if has("Shuffle", "RandomDataset"):  # the second is how `sample_from_datasets` draws
        return Order.SHUFFLED
    if dataset.options().deterministic is False or _are_shuffled(getattr(dataset, "file_paths", ())):
        return Order.SHUFFLED
    if has("PyFunc", "Generator", "Interleave", "Window"):  # as in from_generator and bucket_by_sequence_length
        return Order.UNKNOWN
    return Order.FIXED


def _are_shuffled(paths: Sequence[str]) -> bool:
    """Tell whether one of Keras's loaders has shuffled its files. Otherwise it lists each folder's in order."""
    folders = [list(files) for _, files in groupby(paths, os.path.dirname)]
    return len(folders) > len(set(map(os.path.dirname, paths))) or any(files != sorted(files) for files in folders)


def _says_that_it_shuffles(data: object) -> bool:
    """Look for the flag `shuffle` of Keras's own iterators, or for the methods in which a `PyDataset` shuffles."""
    flag = getattr(data, "shuffle", None)
    if isinstance(flag, bool):
        return flag
    keras = sys.modules.get("keras")
    if keras is None or not isinstance(data, keras.utils.PyDataset):
        return False
    hooks = ("on_epoch_begin", "on_epoch_end")
    return any(getattr(type(data), hook) is not getattr(keras.utils.PyDataset, hook) for hook in hooks)


def _starts_alike_twice(data: object) -> bool:
    def start() -> list[int]:
        items = islice(memory.elements(data), _COMPARED_ITEMS)
        return [_hash(np.asarray(leaf)) for item in items for leaf in nest.leaves(item)]

    return start() == start()


def _hash(array: np.ndarray) -> int:
    return hash(str(array.tolist()) if array.dtype == object else array.tobytes())
