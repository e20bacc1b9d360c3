"""Collect the maps of the methods that are compared, and make sure that all of them are about the same value."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.progress import progress_bar
from lrp._results import Explanation
from lrp.metrics._arrays import checked_batch
from lrp.metrics._methods import is_function, map_maker
from lrp.metrics._objectives import is_contrast
from lrp.metrics._readout import Readout
from lrp.metrics._subject import Subject


def collect_maps(
    subject: Subject,
    methods: Mapping[str, object],
    classes: ArrayLike | None,
    softmax: bool | None,
    progress: bool | None,
) -> tuple[dict[str, Explanation], Subject, Readout]:
    """Return the explanation of each method, the subject with their options, and the readout that scores them all."""
    subject = subject.with_options_of(methods.values())
    maps: dict[str, Nest] = {name: method for name, method in methods.items() if is_finished_map(method)}
    makers = {name: map_maker(subject, method) for name, method in methods.items() if name not in maps}
    functions = [name for name in makers if is_function(methods[name])]

    with progress_bar(len(makers), "Explaining", progress) as advance:
        # The user's functions come last, since they must be told the classes that the other methods have found.
        for name in makers:
            if name not in functions:
                maps[name] = makers[name](classes)
                advance(1)
        leading = _leading_explanation(maps)
        subject = subject.with_options_of([leading])
        readout = Readout(subject, classes, leading, softmax)
        if classes is None and subject.is_about_a_class and readout.units == 1 and not readout.is_regression:
            _refuse_bare_maps(maps)
        for name in functions:
            maps[name] = makers[name](readout.target)
            advance(1)

    if _leading_explanation(maps) is not leading:  # a function has made one, which may tell of a regression
        leading = _leading_explanation(maps)
        subject = subject.with_options_of([leading])
        readout = Readout(subject, readout.target if subject.is_about_a_class else None, leading, softmax)
    target = readout.target if leading is None else leading.target
    subject = subject.with_options_of(maps.values())
    explanations = {name: _as_explanation(name, maps[name], subject.x, target) for name in methods}
    for name in methods:
        if isinstance(maps[name], Explanation):
            readout.check(maps[name])
    return explanations, subject, readout


def is_finished_map(method: object) -> bool:
    leaves = nest.leaves(method)
    return isinstance(method, Explanation) or (bool(leaves) and all(hasattr(leaf, "shape") for leaf in leaves))


def _leading_explanation(maps: Mapping[str, Nest]) -> Explanation | None:
    """Return the one that says how the output is read: the first made with a contrast, or else the first of all."""
    explanations = [each for each in maps.values() if isinstance(each, Explanation)]
    return max(explanations, key=is_contrast, default=None)


def _refuse_bare_maps(maps: Mapping[str, Nest]) -> None:
    for name, each in maps.items():
        if not isinstance(each, Explanation):
            raise Error(
                f"The model has one output unit, and the bare map {name!r} does not say which way it speaks. "
                "Pass `target`: 1 where its positive relevance means a higher output, and 0 where it means a lower one."
            )


def _as_explanation(name: str, maps: Explanation | Nest, x: Nest, target: np.ndarray) -> Explanation:
    """Return a method's maps as an explanation of these targets. Bare maps get NaN for a score."""
    if isinstance(maps, Explanation):
        if not np.array_equal(maps.target, target):
            raise Error(f"{name!r} explains other samples or targets than the rest. Use the same `target` for all.")
        return maps if maps.inputs is not None else replace(maps, inputs=x)
    relevance = checked_batch(maps, name)
    same_structure = nest.named(relevance).keys() == nest.named(x).keys()
    return Explanation(relevance, np.full(len(target), np.nan), target, x if same_structure else None)
