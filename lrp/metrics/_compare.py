"""Several methods side by side on the user's own model and data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.progress import progress_bar
from lrp._base.table import table
from lrp._export.stream import explain_arrays
from lrp._results import Explanation
from lrp.metrics._arrays import InputName, batch, one_map
from lrp.metrics._perturbation import Curves, Removal, mean_and_error
from lrp.metrics._readout import Readout, is_contrast
from lrp.metrics._sanity import cosine, pairwise
from lrp.metrics._subject import Model, Subject, is_function
from lrp.metrics._sums import mass_inside
from lrp.plot._show import grid, maps_png

RANDOM = "random order"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The maps and scores of several methods, by name. It prints as a table, and a notebook also shows the maps.

    Attributes:
        explanations: the maps.
        curves: the perturbation curves, also those of a random order.
        class_similarity: for each sample, the cosine between the map and that of a random other class. With more than
            two classes it is the absolute value, since a map that only flips its sign tells nothing new. A model with
            one output unit has none, since every method gives its two classes opposite maps.
        mass_inside: for each sample, the share of the positive relevance inside the mask, if one was given.
    """

    explanations: Mapping[str, Explanation]
    curves: Mapping[str, Curves]
    class_similarity: Mapping[str, np.ndarray]
    mass_inside: Mapping[str, np.ndarray]

    def plot(self, **options: object) -> Figure:
        """Draw the maps side by side, with the options of `lrp.plot.grid`."""
        return grid(self.explanations, **{"max_samples": 4, **options})

    def __repr__(self) -> str:
        columns = {
            "area (higher is better)": {name: curves.area for name, curves in self.curves.items()},
            "similarity to another class (lower)": self.class_similarity,
            "mass inside the mask (higher)": self.mass_inside,
        }
        columns = {heading: values for heading, values in columns.items() if values}
        rows = [
            (str(name), *(mean_and_error(values[name]) if name in values else "-" for values in columns.values()))
            for name in self.curves
        ]
        curves = self.curves[RANDOM]
        note = f"Means of {len(curves.area)} samples, with standard errors. The area is of the {curves.measure}."
        return table(("method", *columns), rows) + "\n" + note

    def _ipython_display_(self) -> None:
        from IPython.display import Image, display

        print(self)
        if picture := maps_png(self.explanations, max_samples=4):
            display(Image(picture))


def compare(
    model: Model,
    x: Nest,
    methods: Sequence[str] | Mapping[str, object] = ("auto", "epsilon_plus", "epsilon_gamma_box"),
    target: ArrayLike | None = None,
    *,
    mask: ArrayLike | None = None,
    patch: int | Sequence[int] | None = None,
    segments: ArrayLike | None = None,
    baseline: ArrayLike | None = None,
    steps: int = 10,
    up_to: float = 1.0,
    softmax: bool | None = None,
    channel_axis: int | None = None,
    input: InputName = None,
    weights: ArrayLike | None = None,
    output: str | int | None = None,
    position: ArrayLike | None = None,
    region: ArrayLike | None = None,
    preprocess: bool | None = None,
    batch_size: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Explain `x` with several methods, and score each against a random order. The options are those of `perturbation`.

    All methods explain the same function. Options left out come from the analyzers and explanations among them.

    Args:
        methods: names of presets, "gradcam", "integrated_gradients" (from `baseline`) or "gradient_x_input"; or a dict
            from a name to one of those, rules, an `Analyzer`, a function `(x, target)` that returns relevance, or
            finished maps (an `Explanation` or an array).
        mask: where the relevance should lie, as for `mass_inside`.
    """
    origin = baseline if input is None or baseline is None or "" in nest.named(x) else {str(input): baseline}
    methods = _named(methods)
    subject = Subject(model, batch(x), output, position, region, weights, preprocess, batch_size, origin)
    subject = subject.like(methods.values())
    maps = {name: method for name, method in methods.items() if _is_map(method)}
    explainers = {name: subject.explainer(method) for name, method in methods.items() if name not in maps}
    x = subject.x

    with progress_bar(len(explainers), "Explaining", progress) as advance:
        for name in [name for name in explainers if not is_function(methods[name])]:
            maps[name] = explainers[name](x, target)
            advance(1)
        known = _leading_explanation(maps)
        subject = subject.like([known])
        readout = Readout(subject, target, known, softmax)
        bare = [name for name, each in maps.items() if not isinstance(each, Explanation)]
        if bare and readout.classes == 1 and target is None and subject.weights is None and not readout.is_regression:
            raise Error(
                f"The model has one output unit, and the bare map {bare[0]!r} does not say which way it speaks. "
                "Pass `target`: 1 where its positive relevance means a higher output, and 0 where it means a lower one."
            )
        for name in [name for name in explainers if name not in maps]:
            maps[name] = explainers[name](x, readout.target)
            advance(1)
    if _leading_explanation(maps) is not known:  # a function has made one, which may tell of a regression
        known = _leading_explanation(maps)
        subject = subject.like([known])
        readout = Readout(subject, None if subject.weights is not None else readout.target, known, softmax)
    explained = readout.target if known is None else known.target
    subject = subject.like(maps.values())
    explanations = {name: _as_explanation(name, maps[name], x, explained) for name in methods}
    for explanation in explanations.values():
        readout.check(explanation)

    names, arrays = zip(*(one_map(explanation, input) for explanation in explanations.values()), strict=True)
    if len(set(names) - {""}) > 1:
        raise Error("The methods give their relevance to different inputs. Choose one with `input`.")
    removal = Removal(subject, max(names), patch, segments, baseline, steps, up_to, channel_axis)
    orders = dict(zip(methods, arrays, strict=True))
    for name, values in orders.items():
        removal.check(values)
        if explanations[name].inputs is None:  # a bare map of one input among several
            whole = removal.replaced(nest.apply(lambda array: np.zeros(array.shape), x), values)
            explanations[name] = replace(explanations[name], relevance=whole, inputs=x)
    orders[RANDOM] = np.random.default_rng(0).standard_normal(removal.values.shape, np.float32)
    masses = {n: mass_inside(each, mask, channel_axis=channel_axis) for n, each in orders.items() if mask is not None}

    curves, similarities = {}, {}
    with progress_bar(removal.work * len(orders), "Scoring", progress) as advance:
        for name, values in orders.items():
            curves[name] = removal.curves(values, readout, advance)
            if name in explainers and subject.weights is None and readout.classes > 1:
                explainer = replace(subject, region=readout.region).explainer(methods[name])
                _, other = one_map(explain_arrays(explainer, x, readout.other_classes()), input)
                signed = pairwise(cosine, values, other, channel_axis)
                similarities[name] = np.abs(signed) if readout.classes > 2 else signed
    return Comparison(explanations, curves, similarities, masses)


def _named(methods: object) -> dict[str, object]:
    if isinstance(methods, list | tuple) and all(isinstance(name, str) for name in methods):
        methods = {name: name for name in methods}
    if not isinstance(methods, Mapping) or not methods or not all(isinstance(name, str) for name in methods):
        raise Error("`methods` does not name its methods. Pass a list of presets' names, or a dict from name to rules.")
    if RANDOM in methods:
        raise Error(f"{RANDOM!r} is always compared, under that name. Give your method another one.")
    return dict(methods)


def _leading_explanation(maps: dict[str, object]) -> Explanation | None:
    """The one that says how the output is read: the first made with a contrast, or else the first of all."""
    explanations = [each for each in maps.values() if isinstance(each, Explanation)]
    return max(explanations, key=is_contrast, default=None)


def _is_map(method: object) -> bool:
    leaves = nest.leaves(method)
    return isinstance(method, Explanation) or (bool(leaves) and all(hasattr(leaf, "shape") for leaf in leaves))


def _as_explanation(name: str, maps: Explanation | Nest, x: Nest, target: np.ndarray) -> Explanation:
    if isinstance(maps, Explanation):
        if not np.array_equal(maps.target, target):
            raise Error(f"{name!r} explains other samples or targets than the rest. Use the same `target` for all.")
        return maps if maps.inputs is not None else replace(maps, inputs=x)
    relevance = batch(maps, name)
    same_structure = nest.named(relevance).keys() == nest.named(x).keys()
    return Explanation(relevance, np.full(len(target), np.nan), target, x if same_structure else None)
