"""Sanity checks: a map should change when the model's weights or the explained class do."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.options import checked_count
from lrp._base.progress import progress_bar
from lrp._export.explainer import Target
from lrp._export.stream import explain_arrays
from lrp._results import Explanation
from lrp.metrics._arrays import InputName, batch, find_channels, one_map
from lrp.metrics._readout import Readout
from lrp.metrics._subject import Model, Subject, is_function


def similarity(
    first: Explanation | Nest, second: Explanation | Nest, *, channel_axis: int | None = None, input: InputName = None
) -> np.ndarray:
    """For each sample, Spearman's rank correlation of two maps, with their channels summed.

    Positions where both are exactly zero, such as padding, are left out. A constant map gives NaN.
    """
    return pairwise(_rank_correlation, one_map(first, input)[1], one_map(second, input)[1], channel_axis)


def pairwise(measure: Callable[..., float], one: np.ndarray, other: np.ndarray, channel_axis: int | None) -> np.ndarray:
    if one.shape != other.shape:
        raise Error(f"The maps have shapes {one.shape} and {other.shape}. Pass maps of the same samples.")
    if (channels := find_channels(one.shape[1:], channel_axis)) is not None:
        one, other = one.sum(channels + 1, dtype=float), other.sum(channels + 1, dtype=float)
    return np.array(list(map(measure, one, other)))


def class_sensitivity(
    model: Model,
    x: Nest,
    method: object = None,
    target: ArrayLike | None = None,
    *,
    other: ArrayLike | None = None,
    channel_axis: int | None = None,
    input: InputName = None,
    output: str | int | None = None,
    position: ArrayLike | None = None,
    region: ArrayLike | None = None,
    preprocess: bool | None = None,
    batch_size: int | None = None,
    progress: bool | None = None,
) -> np.ndarray:
    """For each sample, the `similarity` of the maps of two classes. Near 1, the method ignores the class.

    Near -1 it only flips the sign, which is right for two units and says little among many.

    Args:
        method: rules, a name as in `compare`, an `Analyzer`, or a function `(x, target)` that returns relevance.
        target: by default the predicted class.
        other: the class to compare with; by default a random other one for each sample, with a fixed seed.
        output, position, region, preprocess: as in `lrp.explain`.
    """
    subject = Subject(model, batch(x), output, position, region, None, preprocess, batch_size).like([method])
    with progress_bar(2, "Explaining two classes", progress) as advance:
        explain, first, readout = _first_map(subject, method, target)
        if readout.is_regression:
            raise Error("A regression has no other class to compare with. Use `randomisation` instead.")
        if readout.classes == 1:
            raise Error(
                "The model has one output unit, so every method gives its two classes opposite maps. Use "
                "`randomisation` instead."
            )
        others = readout.other_classes() if other is None else readout.checked(other, "other")
        if (others == readout.target).any():
            raise Error("`other` is the target itself for some samples. Pass a different class for each.")
        advance(1)
        second = explain(others)
        advance(1)
    return similarity(first, second, channel_axis=channel_axis, input=input)


def randomisation(
    model: Model,
    x: Nest,
    method: object = None,
    target: ArrayLike | None = None,
    *,
    steps: int = 5,
    seed: int = 0,
    channel_axis: int | None = None,
    input: InputName = None,
    output: str | int | None = None,
    position: ArrayLike | None = None,
    region: ArrayLike | None = None,
    preprocess: bool | None = None,
    batch_size: int | None = None,
    progress: bool | None = None,
) -> dict[str, np.ndarray]:
    """Shuffle the model's kernels, from the last to the first, and see how similar the maps stay.

    Returns each sample's `similarity` to its true map, by the path of the earliest kernel shuffled so far. The first of
    the `steps` shuffles only the last kernel. A method that depends on the model falls towards 0.

    The weights are changed in place and put back afterwards, also on an error. Do not use the model meanwhile.

    Args:
        method: rules, a name as in `compare`, an `Analyzer`, or a function `(x, target)` that returns relevance.
        output, position, region, preprocess: as in `lrp.explain`.
    """
    weights = getattr(model, "weights", [])
    kernels = [weight for weight in reversed(weights) if len(weight.shape) > 1 and "bias" not in weight.name]
    if not kernels:
        raise Error("The model has no kernels to shuffle. Pass a built Keras model.")
    counts = np.unique(np.linspace(1, len(kernels), checked_count("steps", steps)).round().astype(int))
    subject = Subject(model, batch(x), output, position, region, None, preprocess, batch_size).like([method])
    random, originals, results = np.random.default_rng(seed), [], {}
    with progress_bar(len(counts) + 1, "Randomising", progress) as advance:
        explain, first, readout = _first_map(subject, method, target)
        fixed_target = None if readout.is_regression else readout.target
        advance(1)
        try:
            for count, kernel in enumerate(kernels, start=1):
                values = np.array(kernel.numpy())
                originals.append((kernel, values))
                kernel.assign(random.permutation(values.ravel()).reshape(values.shape))
                if count in counts:
                    name = kernel.path if kernel.path not in results else f"{kernel.path} ({count})"
                    results[name] = similarity(first, explain(fixed_target), channel_axis=channel_axis, input=input)
                    advance(1)
        finally:
            for kernel, values in originals:
                kernel.assign(values)
    return results


def _first_map(
    subject: Subject, method: object, target: ArrayLike | None
) -> tuple[Callable[[Target], Explanation], Explanation, Readout]:
    """A function that explains the samples again, in the same region; their true maps; and the targets of those."""
    explainer = subject.explainer(method)
    if is_function(method):
        readout = Readout(subject, target)
        first = explain_arrays(explainer, subject.x, readout.target)
    else:
        first = explainer(subject.x, target)
        readout = Readout(subject.like([first]), None, first)
    if readout.region is not None:
        explainer = replace(subject, region=readout.region).explainer(method)
    return partial(explain_arrays, explainer, subject.x), first, readout


def _rank_correlation(one: np.ndarray, other: np.ndarray) -> float:
    used = (one != 0) | (other != 0)
    return cosine(_centred_ranks(one[used]), _centred_ranks(other[used]))


def cosine(first: np.ndarray, second: np.ndarray) -> float:
    """Unlike a correlation, it is 0 for maps that mark different places, and negative only where signs differ."""
    first, second = first.astype(float).ravel(), second.astype(float).ravel()
    norm = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / norm) if norm else np.nan


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """Equal values share their mean rank."""
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2 - len(values) / 2)[groups]
