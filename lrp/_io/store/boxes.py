"""Keep the explained detection of each sample as one string."""

import json
from dataclasses import fields

import numpy as np
from numpy.typing import DTypeLike

from lrp._results.detections import Detections

_FIELDS = [field.name for field in fields(Detections)]


def pack(detections: Detections) -> np.ndarray:
    """Return a JSON object for each sample, with null for NaN."""
    arrays = [getattr(detections, name) for name in _FIELDS]
    lists = [np.ma.masked_invalid(array).tolist() for array in arrays]
    return np.fromiter((json.dumps(dict(zip(_FIELDS, row, strict=True))) for row in zip(*lists, strict=True)), object)


def unpack(packed: np.ndarray, dtype: DTypeLike) -> Detections:
    samples = [json.loads(text) for text in packed]
    return Detections(*(np.array([sample[name] for sample in samples], dtype) for name in _FIELDS))
