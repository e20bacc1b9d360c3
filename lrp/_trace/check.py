"""Check on a real sample that the graph computes what the model does."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lrp import _nest
from lrp._trace import known, primitives, registry
from lrp._trace.graph import Call, Node, Run, Value
from lrp._trace.intercept import LOCK, functions_inlined, intercepted
from lrp._trace.record import Substitution, Trace

# Of the largest value. Sums in another order differ by much more than one rounding.
_TOLERANCE = {"float64": 1e-6, "float32": 1e-3, "float16": 5e-2, "bfloat16": 2e-1}
_NO_KERNEL = (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError, tf.errors.NotFoundError)


def unreproduced(trace: Trace, needed: set[Node], example: Run) -> list[Call]:
    """The known layers whose own output, on the same input, is not what their primitives give."""
    with intercepted(trace.model):
        return [each.call for each in trace.substitutions if not _is_reproduced(each, needed, example)]


def _is_reproduced(substitution: Substitution, needed: set[Node], example: Run) -> bool:
    layer, values = substitution.call.layer, keras.tree.flatten(substitution.call.outputs)
    if isinstance(layer, keras.layers.TimeDistributed | keras.layers.Bidirectional):
        return True  # they only move data, and the layers inside them are checked
    if not any(value.node in needed for value in values):
        return True
    args, kwargs = keras.tree.map_structure(partial(_argument, layer, example), substitution.arguments)
    try:
        theirs = keras.tree.flatten(layer(*args, **kwargs))
    except _NO_KERNEL:
        return True  # Keras itself cannot run this layer here, as with channels-first data on many CPUs
    tolerance = _TOLERANCE.get(layer.compute_dtype, 1e-3)
    floor = 1e-3 * _largest(keras.tree.flatten(args)[0]) if args else 0
    return all(close(example[ours], their, tolerance, floor) for ours, their in zip(values, theirs, strict=True))


def _argument(layer: keras.Layer, example: Run, item: Any) -> Any:
    if not isinstance(item, Value):
        return item
    return tf.cast(example[item], layer.compute_dtype) if item.dtype.is_floating else example[item]


def unrepeatable(trace: Trace, nodes: list[Node], output: Value, example: Run) -> Call | None:
    """The first layer whose Python code does one thing when it is traced, and another when it is run."""
    # The graph computes half precision in float32, and hand-written code may magnify the difference without limit.
    if trace.half_precision or all(known.is_built_in(node.call.layer) for node in nodes):
        return None
    try:
        with keras.StatelessScope():  # so that no seed, metric or counter advances
            results = call_eagerly(trace.model, _nest.apply(lambda x: tf.identity(example[x]), trace.inputs))
    except _NO_KERNEL:
        return None
    needed = set(nodes)

    def differs(call: Call, theirs: Any, wanted: Callable[[Value], bool]) -> bool:
        pairs = zip(keras.tree.flatten(call.outputs), keras.tree.flatten(theirs), strict=False)
        return any(isinstance(a, Value) and wanted(a) and not close(example[a], b, 1e-3, 1e-3) for a, b in pairs)

    if not differs(trace.calls[-1], results[trace.model][-1], lambda value: value is output):
        return None
    for call in trace.calls:
        theirs = results.get(call.layer)
        if theirs and differs(call, theirs.pop(0), lambda value: value.node in needed and value.dtype.is_floating):
            return call
    return trace.calls[-1]


def call_eagerly(model: keras.Layer, x: Any) -> dict[keras.Layer, list[Any]]:
    """What each call of each layer returns in inference mode. Known layers run as primitives, which run anywhere."""
    results: dict[keras.Layer, list[Any]] = {}

    def handle(layer: keras.Layer, original: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        rewritten = layer in rewrites and not registry.lookup(layer)
        outputs = (partial(rewrites[layer], primitives.apply, layer) if rewritten else original)(*args, **kwargs)
        results.setdefault(layer, []).append(outputs)
        return outputs

    with LOCK:
        rewrites = known.rewrites(model)
        with intercepted(model, handle), functions_inlined():
            model(x, training=False)
    return results


def close(a: Any, b: Any, tolerance: float, floor: float = 0) -> bool:
    """Equal to within a share of the largest value. Cells that overflowed say nothing."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    if a.shape != b.shape:
        return False
    with np.errstate(invalid="ignore"):
        return _largest(a - b) <= tolerance * max(_largest(b), floor) + (1e-6 if tolerance > 1e-2 else 0)


def _largest(a: Any) -> float:
    magnitudes = np.abs(np.asarray(a, np.float64))
    return float(magnitudes[np.isfinite(magnitudes)].max(initial=0))
