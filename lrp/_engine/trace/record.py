"""Call a model once inside a `tf.function`, and write down what each of its layers does."""

from __future__ import annotations

import inspect
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import keras
import tensorflow as tf

from lrp._base import nest, private_api
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor, work_dtype
from lrp._engine.graph.graph import Call, Graph, Primitive, Value
from lrp._engine.graph.operations import FAMILIES, Lookup, Mask, Operation
from lrp._engine.trace import functions, known, levels, padding, registry, vectorising
from lrp._engine.trace.convert import Converter
from lrp._engine.trace.copies import Copies
from lrp._engine.trace.intercept import has_batch_norm, infer, intercepted
from lrp._engine.trace.padding import Padding
from lrp._engine.trace.stored import Operand, Stored

_MASK = Mask("Identity", lambda x: [x])


@dataclass(frozen=True)
class Training:
    """The calls that the model makes with `training=True`, by what becomes of them."""

    switched_off: list[Call]  # dropout and other random layers
    batch_norms: list[Call]  # which use the statistics of their batch
    ignored: list[Call]  # batch norms for which this release of Keras drops the flag in `predict`


@dataclass(frozen=True)
class Trace:
    """The structures here have values in place of tensors."""

    model: keras.Layer
    graph: Graph
    inputs: Nest
    outputs: Nest
    calls: dict[Call, Nest]  # what each returned, in the order in which they ended
    substituted: dict[Call, Nest]  # the (args, kwargs) of known layers, which were traced as primitives
    training: Training
    paddings: list[Padding]  # the masks of sequences
    half_precision: bool
    assigned: dict[int, Value]  # by the id of its handle, what each call puts into a variable, as pruning does


class TraceError(Exception):
    """The model's own code raised the cause of this error, inside `call`."""

    def __init__(self, call: Call) -> None:
        self.call = call


def trace(model: keras.Layer, specs: Nest, masks: Sequence[str] | None = None) -> Trace:
    """Trace `model` in inference mode on inputs of these `tf.TensorSpec`s. `masks` names the inputs that are masks."""
    recorder = _Recorder(model, guess_masks=masks is None)
    return recorder.finish(recorder.run(specs), masks)


def digest(model: keras.Layer, specs: Nest) -> bytes:
    """A hash of the operations and constants that the model's code makes now. It costs a part of a new trace."""
    return functions.digest(_Recorder(model, guess_masks=False).run(specs))


class _Recorder:
    def __init__(self, model: keras.Layer, guess_masks: bool) -> None:
        self.model, self.guess_masks = model, guess_masks
        self.switched_off: set[keras.Layer] = set()
        self.batch_norms: set[keras.Layer] = set()  # that use the statistics of their batch
        self.may_differentiate = not all(map(known.is_from_library, private_api.all_layers(model)))
        self.failed: Call | None = None  # the innermost call that raised
        self.graph: tf.Graph = None

    def run(self, specs: Nest) -> tf.types.experimental.ConcreteFunction:
        try:
            with intercepted(self.model, self.handle, self.switched_off.add) as copies:
                function = tf.function(lambda *flat: self.record(copies, nest.filled(specs, flat)), autograph=False)
                return function.get_concrete_function(*nest.leaves(specs))
        except Exception as error:  # the model's own code may raise anything
            raise TraceError(self.failed or Call(self.model)) from error

    def record(self, copies: Copies, inputs: Nest) -> None:
        self.graph, self.inputs, self.hidden = tf.compat.v1.get_default_graph(), inputs, False
        self.copies = copies
        copies.opens_functions = True
        self.calls: dict[Call, Nest] = {}
        self.substituted: dict[Call, Nest] = {}
        self.switches: list[tuple[int, Call]] = []  # from which operation on which call is running
        self.emitted: dict[tf.Operation, tuple[Primitive, list[Operand]]] = {}
        self._enter(Call(self.model))
        self.outputs = infer(copies[self.model], inputs)

    def handle(
        self, layer: keras.Layer, copy: keras.Layer, original: Callable[..., Nest], args: Nest, kwargs: Nest
    ) -> Nest:
        if known.uses_batch_statistics(layer, kwargs.get("training")):
            self.batch_norms.add(layer)
        if tf.compat.v1.get_default_graph() is not self.graph or self.hidden:
            return original(*args, **kwargs)
        outer = self.current
        inner = outer if layer is self.model else Call(layer, outer, f"{outer.path}/{layer.name}".lstrip("/"))
        self._enter(inner)
        masks = {name: x for name, x in kwargs.items() if self.guess_masks and levels.names_a_mask(name)}
        try:
            outputs = self._run(layer, original, args, kwargs | keras.tree.map_structure(self._as_mask, masks))
            self.calls[inner] = keras.tree.map_structure(lambda y: _own(y, (args, kwargs)), outputs)
        except Exception:
            self.failed = self.failed or inner
            raise
        finally:
            self._enter(outer)
        self.failed = None
        return keras.tree.map_structure(lambda y: y, self.calls[inner])  # the caller may change the structure

    def emit(self, primitive: Primitive, *inputs: Operand, outputs: Sequence[Tensor] | None = None) -> list[Tensor]:
        """Apply a primitive, and note that its results came from it rather than from the operations inside."""
        operands = [x if isinstance(x, Stored) else tf.convert_to_tensor(x) for x in inputs]
        shape = None if self.may_differentiate else primitive.output_shape(*(x.shape for x in operands))
        if shape is not None:  # this function is never run
            marked = [tf.compat.v1.placeholder(operands[0].dtype, shape)]
        else:
            with self._hiding():
                marked = tf.identity_n(list(known.apply(primitive, *operands) if outputs is None else outputs))
        self.emitted[marked[0].op] = (primitive, operands)
        return marked

    def _run(self, layer: keras.Layer, original: Callable[..., Nest], args: Nest, kwargs: Nest) -> Nest:
        known_whole = vectorising.primitive(layer) or known.refusal(layer)
        if known_whole or registry.lookup(layer):  # one node, whatever is inside
            with self._hiding():
                outputs = original(*args, **kwargs)
            whole = registry.primitive(layer, args, kwargs, outputs) or known_whole
            assert whole is not None
            marked = iter(self.emit(whole, *_tensors((args, kwargs)), outputs=_tensors(outputs)))
            return keras.tree.map_structure(
                lambda y: private_api.with_mask_of(y, next(marked)) if tf.is_tensor(y) else y, outputs
            )
        rewrite = known.rewrite(layer)
        if rewrite is None:
            return original(*args, **kwargs)
        self.substituted[self.current] = args, kwargs
        return rewrite(self.emit, self.copies[layer], *args, **kwargs)

    def _as_mask(self, x: Tensor) -> Tensor:
        return self.emit(_MASK, x, outputs=[x])[0] if tf.is_symbolic_tensor(x) and x.dtype.is_floating else x

    def _enter(self, call: Call) -> None:
        self.current = call
        self.switches.append((self.graph.version, call))

    @contextmanager
    def _hiding(self) -> Iterator[None]:
        was = self.hidden
        self.hidden = True
        self.copies.opens_functions = False
        try:
            yield
        finally:
            self.hidden = was
            self.copies.opens_functions = not was

    def _named_inputs(self) -> dict[str, Tensor]:
        if isinstance(self.model, keras.Function) and not isinstance(self.inputs, dict):
            return {x.name: y for x, y in zip(nest.leaves(self.model.input), nest.leaves(self.inputs), strict=False)}
        return {name or "x": x for name, x in nest.named(self.inputs).items()}

    def finish(self, function: tf.types.experimental.ConcreteFunction, masks: Sequence[str] | None) -> Trace:
        named = self._named_inputs()
        operations = list(functions.all_operations(self.graph))
        looks_up = any(issubclass(FAMILIES.get(op.type, Operation), Lookup) for op in operations)
        decided = levels.inputs(list(named), [x.dtype for x in named.values()], masks, looks_up)
        self.emitted |= {x.op: (each, []) for x, each in zip(named.values(), decided, strict=True)}
        starts = [start for start, _ in self.switches]
        convert = Converter.of(
            function, self.emitted, lambda at: self.switches[max(bisect_right(starts, at) - 1, 0)][1]
        )

        paddings = padding.candidates(named, _tensors(list(self.calls.values())), convert)
        inputs = nest.apply(convert, self.inputs)
        outputs = nest.apply(convert, self.outputs)
        calls, substituted = (
            {call: keras.tree.map_structure(convert, tensors) for call, tensors in each.items()}
            for each in (self.calls, self.substituted)
        )
        assigned = convert.assigned()
        graph = convert.graph(nest.leaves(inputs), [y for y in nest.leaves(outputs) if isinstance(y, Value)])
        half = any(y.dtype != work_dtype(y.dtype) for op in operations for y in op.outputs)
        return Trace(self.model, graph, inputs, outputs, calls, substituted, self._training(), paddings, half, assigned)

    def _training(self) -> Training:
        def calls_of(layers: set[keras.Layer]) -> list[Call]:
            return [call for call in self.calls if call.layer in layers]

        pinned = private_api.pinned_to_training(self.model)
        # Keras stores a layer's own default as if the user had passed it.
        stored = {layer for layer in pinned if has_batch_norm(layer) and not _trains_by_default(layer)}
        ignored = {
            layer for layer in stored if layer.trainable and self.batch_norms.isdisjoint(private_api.all_layers(layer))
        }
        return Training(calls_of(self.switched_off), calls_of(self.batch_norms), calls_of(ignored))


def _trains_by_default(layer: keras.Layer) -> bool:
    training = inspect.signature(layer.call).parameters.get("training")
    return training is not None and training.default is True


def _tensors(structure: Nest) -> list[Tensor]:
    return [x for x in keras.tree.flatten(structure) if tf.is_tensor(x)]


def _own(output: Tensor, arguments: Nest) -> Tensor:
    """A layer that returns its input, such as dropout, still needs an output of its own to hold relevance."""
    if not tf.is_symbolic_tensor(output) or not any(output is x for x in keras.tree.flatten(arguments)):
        return output
    return private_api.with_mask_of(output, tf.identity(output))
