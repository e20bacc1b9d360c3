"""Keep the masks of NumPy's masked arrays. `np.asarray` drops them, and the model would see the values they hide."""

import numpy as np


def hides_values(data: object) -> bool:
    """Tell whether this is a masked array with a hidden value, or a list that holds one at any depth."""
    if isinstance(data, list | tuple):
        return any(map(hides_values, data))
    return bool(np.ma.is_masked(data))


def as_array(data: object) -> np.ndarray:
    """Return a plain array, or a masked one if any value is hidden."""
    if isinstance(data, list | tuple) and hides_values(data):
        return np.ma.stack([as_array(item) for item in data])
    array = np.asanyarray(data)
    return array if hides_values(array) else np.asarray(array)


def rows_with_hidden_values(array: np.ndarray) -> list[int]:
    if not hides_values(array):
        return []
    return np.flatnonzero(np.ma.getmaskarray(array).reshape(len(array), -1).any(1)).tolist()
