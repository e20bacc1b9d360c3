"""Keep the names that come with an xarray, or with a DataFrame that is one of several inputs."""

from collections.abc import Mapping
from dataclasses import replace

from lrp._base import nest
from lrp._base.labels import is_data_array, labels_of
from lrp._base.nest import Nest
from lrp._explain.adapters.adapted import Adapted
from lrp._explain.question import Question
from lrp._results import Explanation


def adapt(x: Nest, question: Question) -> Adapted:
    """Return x as it is, with any names that its inputs have."""
    inputs = _labelled_inputs(x)
    indexes = [index for index in map(_index_of, inputs.values()) if index is not None]

    def restore(explanation: Explanation) -> Explanation:
        return replace(explanation, index=indexes[0]) if indexes else explanation

    labels = {key: labels_of(array, is_batch=True) for key, array in inputs.items()}
    return Adapted(x, question, restore, labels=labels)


def _labelled_inputs(x: Nest) -> dict[str, Nest]:
    """Return the DataFrames and xarrays among the inputs, under the keys of `nest.named`."""
    inputs = {"": x}
    if isinstance(x, Mapping):
        inputs = {str(key): item for key, item in x.items()}
    elif isinstance(x, list | tuple):
        inputs = {str(place): item for place, item in enumerate(x)}
    return {key: item for key, item in inputs.items() if nest.is_pandas(item) or is_data_array(item)}


def _index_of(array: Nest) -> Nest:
    """Return the labels of the samples, or None if there are none."""
    if nest.is_pandas(array):
        return array.index
    return array.indexes.get(array.dims[0]) if array.dims else None
