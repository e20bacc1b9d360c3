"""Read the names that a DataFrame or an xarray has along its axes, without importing either package."""

import sys
from collections.abc import Mapping

from lrp._base import nest
from lrp._base.nest import Nest

AxisLabels = Mapping[int, tuple[str, ...]]  # the names along those axes of a sample that have any

_NAMES_OF_TIME = ("time", "date", "step", "lag")  # whose labels may be strings too


def is_data_array(data: object) -> bool:
    return isinstance(data, getattr(sys.modules.get("xarray"), "DataArray", ()))


def labels_of(array: Nest, is_batch: bool) -> AxisLabels:
    """Return the names along the axes of one sample, or of the samples of a batch. Numbers and dates are no names."""
    if nest.is_pandas(array):
        by_axis = [(), array.columns]
    elif is_data_array(array):
        by_axis = [() if name in _NAMES_OF_TIME else array.indexes.get(name, ()) for name in array.dims]
    else:
        return {}
    labels = {}
    for axis, values in enumerate(by_axis[1:] if is_batch else by_axis):
        if isinstance(next(iter(values), None), str):
            labels[axis] = tuple(map(str, values))
    return labels
