"""Give an explanation the layout of each input: as the graph shows it, with the names that the user has given."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.labels import AxisLabels
from lrp._results import Explanation, Layout, layouts_of
from lrp._results.explanation import key_of_input
from lrp._results.shapes import axes_longer_than_one

FeatureNames = Sequence[str] | Mapping[str | int, Sequence[str]]


def checked_feature_names(given: object) -> FeatureNames | None:
    """Return the option `feature_names` as a tuple of strings, or as a dict of them by input."""
    if given is None:
        return None
    if isinstance(given, Mapping):
        return {key: _as_names(names) for key, names in given.items()}
    return _as_names(given)


def with_layouts(
    explanation: Explanation,
    from_graph: Sequence[Layout | None],
    input_names: Sequence[str],
    labels: Mapping[str, AxisLabels],
    feature_names: FeatureNames | None,
) -> Explanation:
    """Return an explanation that is in the user's terms with its `layout`.

    `from_graph` and `input_names` follow the model's inputs, and `labels` has the names that came with x.
    """
    maps = nest.named(explanation.relevance)
    if len(maps) != len(from_graph):  # the model's inputs have been joined into a table or a text
        from_graph = [None] * len(maps)
        input_names = [""] * len(maps)
    layouts = layouts_of(replace(explanation, layout=nest.filled(explanation.relevance, from_graph)))
    layouts = {key: replace(layouts[key], name=name) for key, name in zip(maps, input_names, strict=True)}
    chosen_names = _names_by_input(feature_names, layouts)

    values = nest.named(explanation.inputs)
    for key, layout in layouts.items():
        shape = np.shape(maps[key])[1:]
        is_oblong_plane = layout.kind == "image" and len(shape) == 2 and shape[0] != shape[1]
        if layout.is_guessed and is_oblong_plane and explanation.head == "regression":  # a flattened window
            layout = layout.as_kind("signal", shape)
        if key in chosen_names:
            layout = layout.with_feature_names(chosen_names[key], shape)
        elif key in labels:
            layout = with_labels(layout, labels[key], shape)
        layouts[key] = layout.with_letters_found(values.get(key))

    first, *others = layouts.values()
    if first.kind == "table" and first.feature_names and not others:
        explanation = replace(explanation, features=list(first.feature_names))
    return replace(explanation, layout=nest.filled(explanation.relevance, layouts.values()))


def _as_names(names: object) -> tuple[str, ...]:
    if isinstance(names, str | bytes | set) or not isinstance(names, Iterable):
        raise Error(f"feature_names is {names!r:.80}. Pass a list with a name for each column or variable.")
    return tuple(map(str, names))


def _names_by_input(feature_names: FeatureNames | None, layouts: Mapping[str, Layout]) -> dict[str, Sequence[str]]:
    if feature_names is None:
        return {}
    if isinstance(feature_names, Mapping):
        return {key_of_input(layouts, chosen, "feature_names"): names for chosen, names in feature_names.items()}
    if len(layouts) > 1:
        raise Error("The model has several inputs. Pass feature_names as a dict, from an input's name to its names.")
    return dict.fromkeys(layouts, feature_names)


def with_labels(layout: Layout, labels: AxisLabels, shape: tuple[int, ...]) -> Layout:
    """Name the channels or the columns after the labels along their axis. Those of time, such as dates, are left."""
    long_axes = axes_longer_than_one(shape)
    for axis in sorted(labels, reverse=True):
        names = labels[axis]
        if layout.is_guessed and len(long_axes) == 2 and axis in long_axes:
            layout = layout.as_kind("signal", shape, channel_axis=axis)
        names_features = axis not in layout.position_axes and len(names) == layout.feature_count(shape)
        if names_features or long_axes == [axis]:
            return layout.with_feature_names(names, shape)
    return layout
