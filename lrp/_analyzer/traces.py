"""Trace a model as seldom as possible, and again when it has changed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lrp import _nest, _tensorflow
from lrp._analyzer.inputs import Batch
from lrp._errors import Error
from lrp._plan.build import Program, build
from lrp._plan.selectors import Table
from lrp._trace import registry
from lrp._trace.record import LOCK, trace
from lrp._walk.compiled import Compiled, Mode

Shapes = list[tuple[int | None, ...]]

_MOST_TRACES = 16  # a model that only traces for fixed sizes needs one per size
_SETTINGS = (bool, int, float, str, np.ndarray, np.generic, tf.Tensor, keras.Variable, FunctionType)


@dataclass
class Traced:
    """A program, the inputs that it serves, and what has been compiled from it."""

    key: Any
    shapes: Shapes
    program: Program
    compiled: dict[Mode, Compiled] = field(default_factory=dict)

    @property
    def fixed_batch(self) -> int | None:
        return self.shapes[0][0]

    def serves(self, key: Any, batch: Batch) -> bool:
        pairs = zip(self.shapes, batch.arrays, strict=False)
        return key == self.key and all(
            w in (None, n) for s, x in pairs for w, n in zip(s[1:], x.shape[1:], strict=True)
        )


class Traces:
    def __init__(self, model: keras.Layer, tables: list[Table]) -> None:
        self.model, self.tables = model, tables
        self._traced: list[Traced] = []
        self._settings: list[tuple[dict[str, Any], str, Any]] = []
        self._registered = registry.changes

    def get(self, batch: Batch, output: Any) -> Traced:
        key = repr(output), repr(_nest.apply(np.ndim, batch.given)), tuple(batch.dtypes)
        if self._is_current() and (found := self._find(key, batch)):
            return found
        with LOCK:
            if not self._is_current():
                self._traced = []
            if not (found := self._find(key, batch)):
                found = self._trace(key, batch, output)
                self._traced = [found, *self._traced[: _MOST_TRACES - 1]]
                self._settings, self._registered = _settings(self.model), registry.changes
            return found

    def _find(self, key: Any, batch: Batch) -> Traced | None:
        return next((traced for traced in self._traced if traced.serves(key, batch)), None)

    def _is_current(self) -> bool:
        """Weights are read at run time, but what a layer holds as a plain attribute is written into the trace."""
        same = all(attributes.get(name) is value for attributes, name, value in self._settings)
        return same and self._registered == registry.changes

    def _trace(self, key: Any, batch: Batch, output: Any) -> Traced:
        sample, failures = batch.rows(slice(1)), []
        for dtypes, shapes in self._attempts(key, batch):
            specs = [tf.TensorSpec(shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]
            try:
                self._build_weights(batch, sample, specs)
                traced = trace(self.model, batch.like_given(specs))
            except Exception as error:  # the model's own code, which may raise anything
                failures.append(error)
                continue
            try:
                return Traced(key, shapes, build(traced, output, self.tables, sample, shapes[0][0] or 0))
            except tf.errors.InvalidArgumentError as error:
                failures.append(error)
            except Error:
                # Some operations have a rule only where their sizes are known.
                if all(None not in shape[1:] for shape in shapes):
                    raise
        raise cannot_run(batch, failures[-1]) from failures[-1]

    def _attempts(self, key: Any, batch: Batch) -> Iterator[tuple[list[str], Shapes]]:
        """From the trace that serves the most inputs to the one that asks the least of the model's code."""
        exact = [x.shape[1:] for x in batch.arrays]
        general = [
            given if declared is None else declared[1:] for given, declared in zip(exact, batch.declared, strict=True)
        ]
        for earlier in (traced for traced in self._traced if traced.key == key):
            pairs = zip(general, earlier.shapes, strict=True)
            general = [tuple(n if n == m else None for n, m in zip(new, old[1:], strict=True)) for new, old in pairs]
        fixed = next((declared[0] for declared in batch.declared if declared and declared[0]), None)
        floats = ["float32" if dtype not in ("string", "float64") else dtype for dtype in batch.dtypes]
        for dtypes in dict.fromkeys(map(tuple, (batch.dtypes, floats if None in batch.declared else batch.dtypes))):
            for size, rest in dict.fromkeys(
                [(fixed, tuple(general)), (fixed, tuple(exact)), (fixed or 1, tuple(exact))]
            ):
                yield list(dtypes), [(size, *shape) for shape in rest]

    def _build_weights(self, batch: Batch, sample: list[np.ndarray], specs: list[tf.TensorSpec]) -> None:
        """A subclassed model makes its weights in its first call, which must not be a traced one."""
        if not self.model.built or (
            None in batch.declared and not all(x.built for x in _tensorflow.all_layers(self.model))
        ):
            tensors = [
                tf.cast(x, spec.dtype) if spec.dtype != tf.string else tf.constant(x)
                for x, spec in zip(sample, specs, strict=True)
            ]
            self.model(batch.like_given(tensors))


def cannot_run(batch: Batch, error: Exception) -> Error:
    lines = [line.strip() for line in getattr(error, "message", str(error)).splitlines() if line.strip()]
    cause = " ".join(
        lines if len(lines) < 4 else lines[:2] + lines[-1:] if isinstance(error, tf.errors.OpError) else lines[:3]
    )
    return Error(
        f"The model cannot run on inputs of shape {_nest.apply(np.shape, batch.given)}: {cause:.600}\nCheck that x "
        "is a batch as the model takes it, with ids in range, and that the model also runs inside a tf.function."
    )


def _settings(model: keras.Layer) -> list[tuple[dict[str, Any], str, Any]]:
    return [
        (vars(layer), name, value)
        for layer in _tensorflow.all_layers(model)
        for name, value in vars(layer).items()
        if (isinstance(value, _SETTINGS) and not name.startswith("_")) or isinstance(value, keras.DTypePolicy)
    ]
