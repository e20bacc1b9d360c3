"""Read the target and the true class of each sample, however the user gave them."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import keras
import numpy as np

from lrp._base.errors import Error
from lrp._base.models import preprocessor_of
from lrp._explain import Question
from lrp._export.options import RECONSTRUCTION_ERROR, names_no_file, says, unknown_target
from lrp._io.batch import Batch
from lrp._io.messages import abridged
from lrp._io.samples import masked, memory
from lrp._io.samples.collection import Samples
from lrp._io.samples.labels import DATASET, FOLDERS, NO_CLASS, class_names_of, from_folders, numbered
from lrp._io.samples.ordering import Order, order_of
from lrp._io.samples.origins import Origin
from lrp._io.samples.ranks import Ranked
from lrp._io.samples.targets import read_targets
from lrp.targets import Objective, reconstruction_error
from lrp.targets._classes import Class
from lrp.targets._objective import arrays_of, unplaced

_CHECKED_AT_ONCE = 8  # items of a data set, so that another order is refused before anything is written


@dataclass(frozen=True)
class Labels:
    """Labels holds the true classes of an export's samples, or says where they come from.

    Attributes:
        values: each row's class, where an array, a file or the folders list them.
        names: the classes' names, if they are known.
        from_dataset: whether the classes that a data set yields are kept.
        model_classes: how many classes the model has, where those that a data set yields must be among them.
    """

    values: np.ndarray | None = None
    names: list[str] | None = None
    from_dataset: bool = False
    model_classes: int | None = None

    @property
    def are_kept(self) -> bool:
        return self.values is not None or self.from_dataset

    def check_own(self, batch: Batch) -> None:
        """Refuse a class that a data set has yielded with these samples, and that the model does not have."""
        if self.model_classes is not None and batch.label.max() >= self.model_classes:
            raise Error(
                f"A label is {batch.label.max()}, and the model has {self.model_classes} classes, counted from 0. "
                "Give each sample one of those."
            )


def read_target(target: object, samples: Samples, model: keras.Model) -> object:
    """Return the `target=` of an export as `Question.of` takes it. The word "dataset" stays as it is."""
    if target is None or isinstance(target, Objective) or callable(target):
        return target
    if says(target, RECONSTRUCTION_ERROR):
        return reconstruction_error()
    if says(target, DATASET):
        _check_is_dataset(samples, "target")
        return DATASET
    has_tokens = getattr(preprocessor_of(model), "tokenizer", None) is not None
    if names_no_file(target):
        if not has_tokens:
            raise unknown_target(target)
        return target
    if isinstance(target, str | os.PathLike):
        classes, words = _read(target, samples, "target")
        if words:  # counted wrongly, they would give the maps of other classes
            raise Error(f"The targets in {target} are words, such as {words[0]!r}. Give each class's index instead.")
        return _indices(classes, samples, "target")
    if has_tokens and all(isinstance(text, str) for text in np.asarray(target, object).flat):
        return target
    return _indices(target, samples, "target")


def per_sample_arrays(question: Question) -> list[np.ndarray]:
    """Return the arrays of a question's target that have a row for each sample."""
    return [np.asarray(array) for array in arrays_of(unplaced(question.objective)) if np.ndim(array)]


def listed_targets(question: Question) -> np.ndarray | None:
    """Return the number of each sample's class to explain, if the question lists them."""
    objective = unplaced(question.objective)
    is_listed = isinstance(objective, Class) and np.ndim(objective.target) and objective.target.dtype.kind == "i"
    return per_sample_arrays(question)[0] if is_listed else None


def check_count(listed: np.ndarray, count: int | str, what: str) -> None:
    if len(listed) != count:
        raise Error(f"There are {len(listed)} {what}s and {count} samples. Give one {what} for each sample.")


def listed_labels(given: object, samples: Samples) -> Labels:
    """Read the labels that are given as an array or a file. `fitted_labels` does what needs the model."""
    if says(given, DATASET):
        _check_is_dataset(samples, "labels")
        return Labels(from_dataset=True)
    if given is None or says(given, FOLDERS):
        return Labels()
    words = None
    if isinstance(given, str | os.PathLike):
        given, words = _read(given, samples, "label")
    values = _indices(given, samples, "label")
    if not values.ndim:
        raise Error("labels is one number. Give one for each sample, a file of those, 'folders' or 'dataset'.")
    return Labels(values, words)


def fitted_labels(
    listed: Labels, samples: Samples, classes: int | None, known_names: list[str] | None
) -> tuple[np.ndarray, list[str] | None]:
    """Count the listed labels, or else the folders, as the model does, or refuse if that is not known.

    `classes` is how many the model has, and `known_names` are their names in the store that is being resumed.
    """
    from_file = listed.values is not None
    names = listed.names
    if listed.values is None:
        values, names = from_folders(samples.names(), classes)
    else:
        values = listed.values
    if names and known_names and len(known_names) == classes and set(names) < set(known_names):
        return np.array([known_names.index(name) for name in names])[values], list(known_names)
    if names and not from_file:
        numbers = numbered(values, names, classes)
        if numbers is not None:
            values = numbers
            names = None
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


def dataset_labels(dataset: object, samples: Samples, classes: int | None, *, are_kept: bool) -> Labels:
    """Describe the classes that a data set yields. It is refused if it has other classes than the model."""
    names = class_names_of(dataset)
    first = next(samples.preview()).origin
    if isinstance(first, Ranked):
        first = first.origin
    count = first.one_hot_length if isinstance(first, memory.InMemory) else None
    if names is not None:
        count = len(names)
    if classes is not None and count not in (None, classes):
        listed = f" ({abridged(names)})" if names else ""
        raise Error(
            f"The model has {classes} classes, and the data set's labels count {count}{listed}, so it is not known "
            "which is which. Map the data set's labels to the model's numbers."
        )
    return Labels(names=names if are_kept else None, from_dataset=are_kept, model_classes=classes)


def keep_in_step(dataset: object, samples: Samples, question: Question, labels: Labels) -> None:
    """Refuse a list of targets or labels that may not be in the order in which a data set yields its samples.

    Where the data set yields labels too, `samples` compares them with the list from now on, as they go by.
    """
    target_arrays = per_sample_arrays(question)
    if samples.count is not None:
        for array in target_arrays:
            check_count(array, samples.count, "target")
        return
    if labels.values is None and not target_arrays:
        return
    argument = "target" if labels.values is None else "labels"
    order = order_of(dataset)
    if order is Order.SHUFFLED:
        raise Error(
            f"The data set shuffles or changes its samples, so the order of `{argument}` is not known to be theirs. "
            f"Pass {argument}='dataset' to take the classes that it yields as (x, y), or make it with shuffle=False."
        )
    # Targets may differ from the true classes on purpose, so they are compared only where nothing else shows the order.
    compared = labels.values
    if compared is None and order is Order.UNKNOWN:
        compared = listed_targets(question)
    samples.origins = _in_step(samples.origins, compared, argument)
    list(islice(samples.preview(), _CHECKED_AT_ONCE))


def _in_step(origins: Iterable[Origin], given: np.ndarray | None, argument: str) -> Iterator[Origin]:
    """Yield a data set's items, and check that none is lost and that their own classes are the `given` ones."""
    for origin in origins:
        assert isinstance(origin, memory.InMemory)
        if origin.problem:
            raise Error(
                f"The data set's item at sample {origin.first} cannot be read, so the samples after it cannot be "
                f"matched with `{argument}`. {origin.problem}"
            )
        if given is not None and origin.labels is not None:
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


def _check_is_dataset(samples: Samples, argument: str) -> None:
    if samples.count is not None:
        raise Error(
            f"{argument}='dataset' takes the classes that a data set yields as (x, y), and these inputs are files or "
            "arrays. Give a class for each sample instead."
        )


def _indices(given: object, samples: Samples, what: str) -> np.ndarray:
    """Return one class, or one for each sample."""
    classes = masked.as_array(given)
    if masked.hides_values(classes):
        raise Error(f"Some {what}s are masked. Give each sample a class, or leave those samples out.")
    classes = classes[:, 0] if classes.shape[1:] == (1,) else classes
    if classes.ndim > 1:
        raise Error(f"The {what}s have shape {classes.shape}. Give one class for each sample; for one-hot, argmax(-1).")
    if classes.dtype.kind not in "biuf" or not classes.size or not np.all((classes >= 0) & (classes % 1 == 0)):
        raise Error(f"A {what} is a class's index. Give whole numbers from 0: one, or one for each sample.")
    if classes.ndim and samples.count is not None:
        check_count(classes, samples.count, what)
    return classes.astype("int64")


def _read(path: str | os.PathLike, samples: Samples, what: str) -> tuple[np.ndarray, list[str] | None]:
    return read_targets(path, None if samples.count is None else samples.names(), what)
