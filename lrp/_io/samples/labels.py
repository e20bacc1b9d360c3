"""Find the true class of each sample, from the folders that the files lie in, or from what a data set yields."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Final

import numpy as np

from lrp._base.errors import Error
from lrp._io.samples import masked

FOLDERS: Final = "folders"
DATASET: Final = "dataset"
NO_CLASS = -1


def from_folders(names: Iterable[str], classes: int | None) -> tuple[np.ndarray, list[str]]:
    """Return each sample's class and the classes' names: the folders below the common one, in Keras's order.

    Where the model has more classes than there are such folders, empty folders count too, as they do for Keras.
    """
    homes = [os.path.dirname(os.path.abspath(name)) for name in names]
    root = os.path.commonpath(set(homes)) if homes else None
    if root is None or root in homes:
        raise Error(
            "labels='folders' needs files in two or more folders, one for each class, and none beside those folders. "
            "Sort the files so, or give the labels as a file."
        )
    folders = {home: Path(home).relative_to(root).parts[0] for home in set(homes)}
    class_names = set(folders.values())
    if classes is not None and len(class_names) < classes:
        with_empty = class_names | _empty_folders(Path(root))
        if len(with_empty) == classes:
            class_names = with_empty
    indices = {name: index for index, name in enumerate(sorted(class_names))}
    return np.array([indices[folders[home]] for home in homes]), list(indices)


def _empty_folders(root: Path) -> set[str]:
    """Return the names of the folders in this one that hold only hidden files. There are none at a URL."""

    def visible(folder: Path) -> list[Path]:
        return list(folder.glob("[!.]*"))

    return {folder.name for folder in visible(root) if folder.is_dir() and not visible(folder)}


def numbered(labels: np.ndarray, folders: list[str], classes: int | None) -> np.ndarray | None:
    """Return the labels where the folders' names are the classes' numbers, and None where they are words."""
    if not all(map(str.isdecimal, folders)):
        return None
    numbers = [int(name) for name in folders]
    if len(folders) == classes:
        if numbers == list(range(classes)):
            return labels
        if numbers == sorted(numbers):  # as from 1, or the names of classes in another data set
            return None
    elif classes is None or len(folders) > classes or _sort_as_numbers(folders, classes):
        return np.array(numbers)[labels]
    raise Error(
        "The folders are numbers, which Keras's loaders sort as text (1, 10, 2), so it is not clear how the model "
        "counts its classes. Give the labels as a file."
    )


def _sort_as_numbers(folders: list[str], classes: int) -> bool:
    """Tell whether Keras would give each of these folders its own number, if every class had one named alike."""
    digits = min(map(len, folders))
    if not any(name.startswith("0") and len(name) > 1 for name in folders):
        digits = 1
    in_order = sorted(str(number).zfill(digits) for number in range(classes))
    return all(int(name) >= classes or in_order[int(name)] == name for name in folders)


def classes_in(y: object, count: int) -> tuple[np.ndarray, int | None]:
    """Read the `y` that a data set yields with so many samples, as whole numbers, booleans or one-hot rows.

    Returns each sample's class, or `NO_CLASS` where it has none, and the length of the rows if they are one-hot.
    """
    none = np.full(count, NO_CLASS)
    if not (hasattr(y, "shape") or isinstance(y, int | float | list)):
        return none, None
    try:
        values = masked.as_array(y)
    except ValueError:  # rows of different lengths
        return none, None
    if count == 1 and values.ndim < 2:
        values = values.reshape(1, values.size)
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or len(values) != count or not values.size:
        return none, None
    rows = np.ma.filled(values.reshape(count, -1).astype("float64"), np.nan)
    if rows.shape[1] == 1:
        is_index = (rows[:, 0] >= 0) & (rows[:, 0] < 2**31) & (rows[:, 0] == rows[:, 0].round())
        return np.where(is_index, rows[:, 0], NO_CLASS).astype("int64"), None
    is_one_hot = ((rows == 1).sum(1) == 1) & ((rows != 0).sum(1) == 1)
    return np.where(is_one_hot, rows.argmax(1), NO_CLASS), rows.shape[1]


def class_names_of(dataset: object) -> list[str] | None:
    """Return the names that Keras's loaders attach to a data set, in the order of the classes."""
    indices = getattr(dataset, "class_indices", None)  # as `flow_from_directory` has them
    if indices:
        return [str(name) for name in sorted(indices, key=indices.get)]
    names = getattr(dataset, "class_names", None)
    return None if names is None else [str(name) for name in names] or None
