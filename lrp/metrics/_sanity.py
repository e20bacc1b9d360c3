"""Sanity checks: a map should change when the model's weights or the explained class do."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.options import checked_count
from lrp._base.progress import progress_bar
from lrp.metrics._arrays import InputName, ModelOrFunction, checked_batch
from lrp.metrics._similarity import rank_similarity

if TYPE_CHECKING:
    from lrp._explain.keywords import Position, Target
    from lrp.metrics._readout import Readout
    from lrp.metrics._subject import Subject


def class_sensitivity(
    model: ModelOrFunction,
    x: Nest,
    method: object = None,
    target: Target = None,
    *,
    other: Target = None,
    channel_axis: int | None = None,
    input: InputName = None,
    output: str | int | None = None,
    position: Position = None,
    region: ArrayLike | None = None,
    preprocess: bool | None = None,
    batch_size: int | None = None,
    progress: bool | None = None,
) -> np.ndarray:
    """Return for each sample the `similarity` of the maps of two classes. Near 1, the method ignores the class.

    Near -1 it only flips the sign, which is right for two units and says little among many.

    Args:
        method: rules, a name as in `compare`, an `Analyzer`, or a function `(x, target)` that returns relevance.
        target: a class or an `Objective`; by default the predicted class.
        other: the class or `Objective` to compare with; by default a random other class, with a fixed seed.
        output, position, region, preprocess: as in `lrp.explain`.
    """
    from lrp.metrics._methods import map_maker
    from lrp.metrics._objectives import objective_and_classes
    from lrp.metrics._subject import Subject

    objective, classes = objective_and_classes(target, position, region)
    other_objective, other_classes = objective_and_classes(other, position, region)
    subject = Subject(model, checked_batch(x), objective, output, preprocess, batch_size).with_options_of([method])
    with progress_bar(2, "Explaining two classes", progress) as advance:
        first, readout = _true_maps(subject, method, classes)
        other_subject = replace(subject, objective=other_objective)
        if other_subject.is_about_a_class:
            other_classes = _classes_to_compare_with(subject, readout, other_classes)
            if subject.is_about_a_class:
                other_subject = readout.held_fixed(subject)
        advance(1)
        second = map_maker(other_subject, method)(other_classes)
        advance(1)
    return rank_similarity(first, second, channel_axis, input, subject.layout_of)


def randomisation(
    model: ModelOrFunction,
    x: Nest,
    method: object = None,
    target: Target = None,
    *,
    steps: int = 5,
    seed: int = 0,
    channel_axis: int | None = None,
    input: InputName = None,
    output: str | int | None = None,
    position: Position = None,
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
        target: a class or an `Objective`. The class, or the weights that the objective gives, stay the true model's.
        output, position, region, preprocess: as in `lrp.explain`.
    """
    from lrp.metrics._methods import map_maker
    from lrp.metrics._objectives import objective_and_classes
    from lrp.metrics._subject import Subject

    weights = getattr(model, "weights", [])
    kernels = [weight for weight in reversed(weights) if len(weight.shape) > 1 and "bias" not in weight.name]
    if not kernels:
        raise Error("The model has no kernels to shuffle. Pass a built Keras model.")
    counts = np.unique(np.linspace(1, len(kernels), checked_count("steps", steps)).round().astype(int))
    objective, classes = objective_and_classes(target, position, region)
    subject = Subject(model, checked_batch(x), objective, output, preprocess, batch_size).with_options_of([method])

    random = np.random.default_rng(seed)
    originals = []
    results: dict[str, np.ndarray] = {}
    with progress_bar(len(counts) + 1, "Randomising", progress) as advance:
        first, readout = _true_maps(subject, method, classes)
        explain = map_maker(readout.held_fixed(subject), method)
        fixed_classes = readout.target if subject.is_about_a_class and not readout.is_regression else None
        advance(1)
        try:
            for count, kernel in enumerate(kernels, start=1):
                values = np.array(kernel.numpy())
                originals.append((kernel, values))
                kernel.assign(random.permutation(values.ravel()).reshape(values.shape))
                if count in counts:
                    name = kernel.path if kernel.path not in results else f"{kernel.path} ({count})"
                    shuffled = explain(fixed_classes)
                    results[name] = rank_similarity(first, shuffled, channel_axis, input, subject.layout_of)
                    advance(1)
        finally:
            for kernel, values in originals:
                kernel.assign(values)
    return results


def _true_maps(subject: Subject, method: object, classes: ArrayLike | None) -> tuple[Nest, Readout]:
    """Return the maps that the others are compared with, and the readout that knows what they are about."""
    from lrp.metrics._methods import is_function, map_maker
    from lrp.metrics._readout import Readout

    explain = map_maker(subject, method)
    if is_function(method):
        readout = Readout(subject, classes)
        return explain(readout.target), readout
    explanation = explain(classes)
    return explanation, Readout(subject.with_options_of([explanation]), None, explanation)


def _classes_to_compare_with(subject: Subject, readout: Readout, given: ArrayLike | None) -> np.ndarray:
    if readout.is_regression:
        raise Error("A regression has no other class to compare with. Use `randomisation` instead.")
    if readout.units == 1:
        raise Error(
            "The model has one output unit, so every method gives its two classes opposite maps. Use "
            "`randomisation` instead."
        )
    if given is None and (readout.target < 0).any():
        raise Error("The objective is about no one class. Pass a class or another objective as `other`.")
    classes = readout.other_classes() if given is None else readout.checked_classes(given, "other")
    if subject.is_about_a_class and (classes == readout.target).any():
        raise Error("`other` is the target itself for some samples. Pass a different class for each.")
    return classes
