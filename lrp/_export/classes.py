"""The class to explain and the true class of each sample, however the user gave them."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from lrp._base.errors import Error
from lrp._export.explainer import Target
from lrp._export.stream import check_count
from lrp._io.samples import masked, memory
from lrp._io.samples.labels import DATASET, FOLDERS, NO_CLASS, class_names_of, from_folders, numbered
from lrp._io.samples.ordering import Order, order_of
from lrp._io.samples.ranks import Ranked
from lrp._io.samples.samples import Origin, abridged
from lrp._io.samples.source import Source
from lrp._io.samples.targets import read_targets

_CHECKED_AT_ONCE = 8  # items of a data set, so that another order is refused before anything is written


@dataclass(frozen=True)
class Labels:
    """The true classes that an array or a file lists, and their names if it has words."""

    values: np.ndarray | None = None  # None where the folders or the data set have them
    names: list[str] | None = None


def says(given: object, word: str) -> bool:
    """Whether an argument that may also be an array is this word."""
    return isinstance(given, str) and given == word


def targets(target: object, source: Source) -> Target:
    if target is None:
        return None
    if says(target, DATASET):
        _check_is_dataset(source, "target")
        return DATASET
    if isinstance(target, str | os.PathLike):
        path = target
        target, words = _read(path, source, "target")
        if words:  # counted wrongly, they would give the maps of other classes
            raise Error(f"The targets in {path} are words, such as {words[0]!r}. Give each class's index instead.")
    classes = _indices(target, source, "target")
    return classes if classes.ndim else int(classes)


def listed_labels(given: object, source: Source) -> Labels:
    """Read the labels that are given as an array or a file. `fitted_labels` does what needs the model."""
    if says(given, DATASET):
        _check_is_dataset(source, "labels")
    if given is None or says(given, DATASET) or says(given, FOLDERS):
        return Labels()
    words = None
    if isinstance(given, str | os.PathLike):
        given, words = _read(given, source, "label")
    values = _indices(given, source, "label")
    if not values.ndim:
        raise Error("labels is one number. Give one for each sample, a file of those, 'folders' or 'dataset'.")
    return Labels(values, words)


def fitted_labels(
    listed: Labels, source: Source, classes: int | None, known_names: list[str] | None
) -> tuple[np.ndarray, list[str] | None]:
    """Count the listed labels, or else the folders, as the model does, or refuse if that is not known.

    `classes` is how many the model has, and `known_names` are their names in the store that is being resumed.
    """
    from_file = listed.values is not None
    values, names = from_folders(source.names(), classes) if listed.values is None else (listed.values, listed.names)
    if names and known_names and len(known_names) == classes and set(names) < set(known_names):
        return np.array([known_names.index(name) for name in names])[values], list(known_names)
    if names and not from_file:
        numbers = numbered(values, names, classes)
        if numbers is not None:
            values, names = numbers, None
    if classes is None:
        return values, names
    if names and len(names) < classes:
        fix = "Give the classes' numbers in place of words."
        if not from_file:
            fix = "Add an empty folder for each missing class, or give the labels as a file of numbers."
        raise Error(
            f"The model has {classes} classes, and the labels name only {len(names)} ({abridged(names)}), so it is not "
            f"known which of the model's these are. {fix}"
        )
    if max(values.max(), len(names or ()) - 1) >= classes:
        has = f"A label is {values.max()}"
        if names:
            has = f"There are {len(names)} {'named classes' if from_file else 'folders'}"
        raise Error(f"{has}, and the model has {classes} classes, counted from 0. Give each sample one of those.")
    return values, names


def dataset_class_names(dataset: object, source: Source, classes: int | None) -> list[str] | None:
    """The names of a data set's own classes, if it has any. It is refused if it has other classes than the model."""
    names, first = class_names_of(dataset), next(source.preview()).origin
    first = first.origin if isinstance(first, Ranked) else first
    count = first.one_hot_length if isinstance(first, memory.Arrays) else None
    if names is not None:
        count = len(names)
    if classes is not None and count not in (None, classes):
        listed = f" ({abridged(names)})" if names else ""
        raise Error(
            f"The model has {classes} classes, and the data set's labels count {count}{listed}, so it is not known "
            "which is which. Map the data set's labels to the model's numbers."
        )
    return names


def keep_in_step(dataset: object, source: Source, target: Target, labels: np.ndarray | None) -> None:
    """Refuse a list of targets or labels that may not be in the order in which a data set yields its samples.

    Where the data set yields labels too, `source` compares them with the list from now on, as they go by.
    """
    lists = {name: each for name, each in (("labels", labels), ("target", target)) if isinstance(each, np.ndarray)}
    if source.count is not None or not lists:
        return
    order, argument = order_of(dataset), next(iter(lists))
    if order is Order.SHUFFLED:
        raise Error(
            f"The data set shuffles or changes its samples, so the order of `{argument}` is not known to be theirs. "
            f"Pass {argument}='dataset' to take the classes that it yields as (x, y), or make it with shuffle=False."
        )
    # Targets may differ from the true classes on purpose, so they are compared only where nothing else shows the order.
    compared = argument == "labels" or order is Order.UNKNOWN
    source.origins = _in_step(source.origins, lists[argument], argument, compared)
    list(islice(source.preview(), _CHECKED_AT_ONCE))


def _in_step(origins: Iterable[Origin], given: np.ndarray, argument: str, compared: bool) -> Iterator[Origin]:
    for origin in origins:
        assert isinstance(origin, memory.Arrays)
        if origin.problem:
            raise Error(
                f"The data set's item at sample {origin.first} cannot be read, so the samples after it cannot be "
                f"matched with `{argument}`. {origin.problem}"
            )
        if compared and origin.labels is not None:
            listed = given[origin.first : origin.first + origin.count]
            own = origin.labels[: len(listed)]
            differing = np.flatnonzero((own != NO_CLASS) & (own != listed))
            if len(differing):
                row = differing[0]
                raise Error(
                    f"The data set gives sample {origin.first + row} the class {own[row]}, and `{argument}` gives it "
                    f"{listed[row]}, so they may be in different orders. Pass {argument}='dataset' to take the data "
                    "set's classes; or, if yours differ on purpose, let it yield x alone."
                )
        yield origin


def _check_is_dataset(source: Source, argument: str) -> None:
    if source.count is not None:
        raise Error(
            f"{argument}='dataset' takes the classes that a data set yields as (x, y), and these inputs are files or "
            "arrays. Give a class for each sample instead."
        )


def _indices(given: object, source: Source, what: str) -> np.ndarray:
    """One class, or one for each sample."""
    classes = masked.as_array(given)
    if masked.hides_values(classes):
        raise Error(f"Some {what}s are masked. Give each sample a class, or leave those samples out.")
    classes = classes[:, 0] if classes.shape[1:] == (1,) else classes
    if classes.ndim > 1:
        raise Error(f"The {what}s have shape {classes.shape}. Give one class for each sample; for one-hot, argmax(-1).")
    if classes.dtype.kind not in "biuf" or not classes.size or not np.all((classes >= 0) & (classes % 1 == 0)):
        raise Error(f"A {what} is a class's index. Give whole numbers from 0: one, or one for each sample.")
    if classes.ndim and source.count is not None:
        check_count(classes, source.count, what)
    return classes.astype("int64")


def _read(path: str | os.PathLike, source: Source, what: str) -> tuple[np.ndarray, list[str] | None]:
    return read_targets(path, None if source.count is None else source.names(), what)
