"""Check on a real sample that the graph computes what the model does."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import FunctionType, NoneType
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from lrp._base import nest, private_api
from lrp._base.devices import is_out_of_memory, may_use_tf32, without_tf32
from lrp._base.errors import Error, summary
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor, shape_of
from lrp._engine.graph.graph import Call, Graph, Value
from lrp._engine.graph.primitives import Handle, LinearLayer
from lrp._engine.graph.run import Run
from lrp._engine.linear.convolution import Convolution
from lrp._engine.trace import known, recurrent, registry
from lrp._engine.trace.intercept import infer, intercepted
from lrp._engine.trace.record import Trace
from lrp._engine.trace.refusals import Refusal
from lrp._engine.trace.samples import close, is_hand_written, largest, misplaced_mask, mixing_call, pools_rows
from lrp._engine.trace.whole_graphs import AS_ONE_SAMPLE, stored_nodes

# Of the largest value. Sums in another order differ by much more than one rounding.
_TOLERANCE = {"float64": 1e-6, "float32": 1e-3, "float16": 5e-2, "bfloat16": 2e-1}
_MOST_STEPS = 16  # of a recurrent layer, whose eager loop is slow
_SETTING = int | float | str | tuple | list | NoneType | FunctionType | keras.Layer
_SIZES = ("name", "filters", "units", "kernel_shape")
_NO_KERNEL = (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError, tf.errors.NotFoundError)

# Values that stand in for the model's variables.
Weights = list[tuple[keras.Variable, Tensor]]


class ShapeError(Exception):
    """Holds an error that a trace for another batch size may not have."""


class PooledRowsError(ShapeError):
    """The output sums up all rows of a batch, which are then no samples."""


class Unchecked(NamedTuple):
    """A check that could not be run. It is `expected` where the cause is this device or the precision."""

    call: Call
    cause: str
    expected: bool


def fewest_samples(model: keras.Layer) -> int:
    """For a call of Keras's own layers: oneDNN runs some convolutions of one sample a hundred times more slowly.

    Not those in 3D, where memory counts most.
    """
    in_3d = any(isinstance(layer, keras.layers.Conv3D) for layer in private_api.all_layers(model))
    return 2 if private_api.cpu_kernels() == "onednn" and not in_3d else 1


def check(trace: Trace, example: Run, sample: list[np.ndarray], copies: int) -> list[Refusal | Unchecked]:
    """`example` has run on copies of `sample`. The trace takes batches of `copies` samples, or of any size if 0."""
    graph, rows = example.graph, int(example.samples)
    check_sizes(example)
    if is_hand_written(graph):
        _check_rows(example, sample, copies)
    if refusals := stored_nodes(graph):
        return [*refusals]
    if copies != 1 and (call := misplaced_mask(graph)):
        problem = f"In Keras {keras.__version__}, layer '{call.path}' applies each sample's mask to the others"
        raise ShapeError(Error(f"{problem}. Let the model take batches of 1, or install a newer Keras."))

    def in_code(example: Run, weights: Weights, handles: dict[Value, Tensor]) -> Iterator[Refusal | Unchecked]:
        yield from _unrepeatable(trace, example, weights)
        if copies != 1 and (call := mixing_call(partial(Run.on, graph, known=handles), example, sample, copies or 3)):
            fix = f"make it treat each sample by itself. {AS_ONE_SAMPLE}"
            yield Refusal(call, "mixes the samples of a batch", fix, registrable=False)

    found = [*_unreproduced(trace, example, []), *in_code(example, [], {})]
    if not any(isinstance(each, Refusal) for each in found):
        return found
    # Perhaps another thread is training the model, so try again on copies of its weights.
    variables = [weight for weight in trace.model.weights if isinstance(weight.value, tf.Variable)]
    frozen = {id(weight.value.handle): tf.Variable(weight.value, trainable=False) for weight in variables}
    weights = [(weight, frozen[id(weight.value.handle)].read_value()) for weight in variables]
    handles = {value: frozen[id(handle)].handle for value, handle in _handles(graph) if id(handle) in frozen}
    again = partial(Run.on, graph, [x.repeat(rows, 0) for x in sample], handles)
    found = _unreproduced(trace, example := again(), weights)
    if may_use_tf32():  # whose rounding depends on the batch size, and grows without limit through a whole model
        with suppress(*_NO_KERNEL), without_tf32():
            return [*found, *in_code(again(), weights, handles)]
    return [*found, *in_code(example, weights, handles)]


def _check_rows(example: Run, sample: list[np.ndarray], copies: int) -> None:
    graph, rows = example.graph, int(example.samples)
    shape = example[graph.output].shape
    if shape[:1] == [rows] and (copies or graph.output.shape[0] is None):
        return
    error = Error(
        f"For a batch of {rows}, the output has shape {shape}: its first axis is not the batch. Explain a model whose "
        f"output has one row for each sample. {AS_ONE_SAMPLE}."
    )
    if not copies and pools_rows(graph, sample):
        raise PooledRowsError(error)
    raise ShapeError(error)


def _handles(graph: Graph) -> list[tuple[Value, Tensor]]:
    return [(node.output, node.op.tensor) for node in graph.nodes() if isinstance(node.op, Handle)]


def check_sizes(run: Run) -> None:
    """For an input that is smaller than a kernel, TensorFlow may return nothing, and oneDNN uninitialised memory."""
    for node in run.graph.nodes():
        if isinstance(node.op, LinearLayer) and isinstance(node.op.map, Convolution):
            x = node.inputs[0]
            shape = list(x.shape) if x.shape[1:].is_fully_defined() else shape_of(run[x])
            message = f"The input is too small for layer '{node.call.path}'."
            for length in node.op.map.output_lengths(shape):
                if tf.is_tensor(length):
                    tf.debugging.Assert(length > 0, [message])
                elif length < 1:
                    raise tf.errors.InvalidArgumentError(None, None, message)


def _unreproduced(trace: Trace, example: Run, weights: Weights) -> list[Refusal | Unchecked]:
    """The known layers whose own output, on the same input, is not what their primitives give.

    Of layers that differ only in their weights and sizes, the one with the smallest input stands for all.
    """
    needed = {value for node in example.graph.nodes() for value in node.outputs}
    kinds: dict[object, list[Call]] = {}
    for call in trace.substituted:
        if not needed.isdisjoint(keras.tree.flatten(trace.calls[call])):
            kinds.setdefault(_kind(call, trace.substituted[call]), []).append(call)

    def cells(call: Call) -> int:
        return sum(math.prod(n or 1 for n in x.shape) for x in _values(trace.substituted[call]))

    with keras.StatelessScope([*weights, *_as_assigned(trace, example)]):
        found = ((_compare(trace, min(calls, key=cells), example), calls) for calls in kinds.values())
        return [each._replace(call=call) for each, calls in found if each for call in calls]


def _as_assigned(trace: Trace, example: Run) -> Weights:
    """A layer that is checked by itself must see what the layer around it assigns."""
    variables = (weight for weight in trace.model.weights if trace.assigned and isinstance(weight.value, tf.Variable))
    values = ((weight, trace.assigned.get(id(weight.value.handle))) for weight in variables)
    return [(weight, example[value]) for weight, value in values if value is not None]


def _kind(call: Call, arguments: Nest) -> object:
    attributes = private_api.own_attributes(call.layer)
    if attributes["_layers"]:  # such as a cell, with settings of its own
        return call
    settings = [(name, x) for name, x in attributes.items() if isinstance(x, _SETTING) and name not in _SIZES]
    given = [x.shape.rank if isinstance(x, Value) else x for x in keras.tree.flatten(arguments)]
    return type(call.layer), call.layer.dtype_policy.name, repr((settings, given))


def _values(arguments: Nest) -> list[Value]:
    return [x for x in keras.tree.flatten(arguments) if isinstance(x, Value)]


def _compare(trace: Trace, call: Call, example: Run) -> Refusal | Unchecked | None:
    layer = call.layer
    if isinstance(layer, keras.layers.TimeDistributed | keras.layers.Bidirectional):
        return None  # they only move data, and the layers inside them are checked
    given = _values(trace.substituted[call])
    # Random numbers save running the model up to here.
    if len(given) == 1 and given[0].live and given[0].dtype.is_floating and given[0].shape[1:].is_fully_defined():
        sample = tf.random.stateless_normal([1, *given[0].shape[1:]], (0, 0), dtype=given[0].dtype)
        # Copies of one, since a MelSpectrogram's output depends on the other samples.
        inputs = {given[0]: tf.repeat(sample, given[0].shape[0] or fewest_samples(layer), 0)}
        ours = [example.supposing(inputs, value) for value in keras.tree.flatten(trace.calls[call])]
    else:
        inputs = {value: example[value] for value in given}
        ours = [example[value] for value in keras.tree.flatten(trace.calls[call])]

    def argument(item: object) -> object:
        if not isinstance(item, Value):
            return item
        return tf.cast(inputs[item], layer.compute_dtype) if item.dtype.is_floating else inputs[item]

    args, kwargs = keras.tree.map_structure(argument, trace.substituted[call])
    if isinstance(layer, keras.layers.RNN) and args and args[0].shape[1] > _MOST_STEPS:
        shorten = partial(keras.tree.map_structure, lambda x: x if x is None else x[:, :_MOST_STEPS])
        args, kwargs = (shorten(args[0]), *args[1:]), {**kwargs, "mask": shorten(kwargs.get("mask"))}
        ours = keras.tree.flatten(recurrent.rnn(known.apply, layer, *args, **kwargs))
    try:
        with intercepted(layer) as copies:
            theirs = keras.tree.flatten(copies[layer](*args, **kwargs))
    except _NO_KERNEL as error:
        if is_out_of_memory(error):
            raise
        expected = getattr(layer, "data_format", None) == "channels_first"
        return Unchecked(call, f"Keras cannot run it here ({summary(error)})", expected)
    except ValueError as error:  # Keras objects to this input, such as one that is smaller than a kernel
        raise tf.errors.InvalidArgumentError(None, None, str(error)) from error
    precision = "float16" if layer.compute_dtype == "float32" and may_use_tf32() else layer.compute_dtype
    tolerance = _TOLERANCE.get(precision, 1e-3)
    floor = 1e-3 * largest(keras.tree.flatten(args)[0]) if args else 0
    if all(close(a, b, tolerance, floor) for a, b in zip(ours, theirs, strict=True)):
        return None
    stock = next(base.__name__ for base in type(layer).__mro__ if base.__module__.startswith("keras."))
    return Refusal(call, f"does not compute what a plain {stock} does")


def _unrepeatable(trace: Trace, example: Run, weights: Weights) -> list[Refusal | Unchecked]:
    """The first layer whose Python code does one thing when it is traced, and another when it is run."""
    nodes, whole = [node for node in example.graph.nodes() if node.index >= 0], Call(trace.model)
    if all(known.is_built_in(node.call.layer) for node in nodes):
        return []
    if trace.half_precision:  # which the graph computes in float32, and code may magnify the difference without limit
        return [Unchecked(whole, "it computes in half precision", expected=True)]
    try:
        with keras.StatelessScope(weights):  # so that no seed, metric or counter advances
            outputs, results = call_eagerly(trace.model, nest.apply(lambda x: tf.identity(example[x]), trace.inputs))
    except Exception as error:  # the model's own code may raise anything
        return [Unchecked(whole, f"it fails when it is called eagerly ({summary(error)})", expected=False)]
    needed = {value for node in nodes for value in node.outputs if value.dtype.is_floating}

    def differs(ours: Nest, theirs: Nest) -> bool:
        named = nest.named(theirs)
        used = [(a, named.get(name)) for name, a in nest.named(ours).items() if isinstance(a, Value) and a in needed]
        return not all(close(example[a], b, 1e-3, 1e-3) for a, b in used)

    if not differs(trace.outputs, outputs):
        return []
    at_fault = (c for c, ours in trace.calls.items() if results.get(c.layer) and differs(ours, results[c.layer].pop(0)))
    reason = "gives another output when it is traced than when it is called"
    return [Refusal(next(at_fault, whole), reason, "make it depend on its inputs and weights alone", False)]


def call_eagerly(model: keras.Layer, x: Nest) -> tuple[Nest, dict[keras.Layer, list[Nest]]]:
    """What the model and each call of each layer return. Known layers run as primitives, which run anywhere."""
    results: dict[keras.Layer, list[Nest]] = {}

    def handle(layer: keras.Layer, copy: keras.Layer, call: Callable[..., Nest], args: Nest, kwargs: Nest) -> Nest:
        rewrite = known.rewrite(layer)
        if rewrite and not registry.lookup(layer):
            call = partial(rewrite, known.apply, copy)
        outputs = call(*args, **kwargs)
        results.setdefault(layer, []).append(outputs)
        return outputs

    with intercepted(model, handle) as copies:
        copies.opens_functions = True
        return infer(copies[model], x), results
