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
from lrp._engine.trace import feedforward, functions, known, levels, padding, registry, vectorising
from lrp._engine.trace.convert import Converter
from lrp._engine.trace.copies import Copies
from lrp._engine.trace.intercept import has_batch_norm, infer, intercepted
from lrp._engine.trace.last_step import without_last_step
from lrp._engine.trace.padding import PaddingMask
from lrp._engine.trace.stored import Operand, Stored

_MASK = Mask("Identity", lambda x: [x])


@dataclass(frozen=True)
class Training:
    """Training lists the calls that the model makes with `training=True`, by what becomes of them."""

    switched_off: list[Call]  # dropout and other random layers
    batch_norms: list[Call]  # which use the statistics of their batch
    ignored: list[Call]  # batch norms for which this release of Keras drops the flag in `predict`


@dataclass(frozen=True)
class Trace:
    """A Trace is the record of one call of a model. Its nested structures have values in place of tensors."""

    model: keras.Layer
    graph: Graph
    inputs: Nest
    outputs: Nest
    calls: dict[Call, Nest]  # what each returned, in the order in which they ended
    substituted: dict[Call, Nest]  # the (args, kwargs) of known layers, which were traced as primitives
    training: Training
    paddings: list[PaddingMask]  # the masks of sequences
    half_precision: bool
    assigned: dict[int, Value]  # by the id of its handle, what each call puts into a variable, as pruning does


class TraceError(Exception):
    """A TraceError says that the model's own code raised an error inside `call`. That error is its cause."""

    def __init__(self, call: Call) -> None:
        self.call = call


def trace(model: keras.Layer, specs: Nest, masks: Sequence[str] | None = None) -> Trace:
    """Trace `model` in inference mode on inputs of these `tf.TensorSpec`s. `masks` names the inputs that are masks."""
    recorder = _Recorder(model, guess_masks=masks is None)
    return recorder.finish(recorder.run(specs), masks)


def digest(model: keras.Layer, specs: Nest) -> bytes:
    """Hash the operations and constants that the model's code makes now. That costs a part of a new trace."""
    return functions.digest(_Recorder(model, guess_masks=False).run(specs))


class _Recorder:
    """A _Recorder traces a model once, and notes which layer makes which of the traced operations."""

    def __init__(self, model: keras.Layer, guess_masks: bool) -> None:
        self.model = model
        self.root = without_last_step(model)  # the layer whose call has the empty path
        self.guess_masks = guess_masks  # whether a layer's argument is a mask if its name says so
        # A user's code may take a gradient inside its call, and then needs the real operations of known layers.
        self.may_differentiate = not all(map(known.is_from_library, private_api.all_layers(model)))
        self.switched_off: set[keras.Layer] = set()  # the random layers that were called with `training=True`
        self.batch_norms: set[keras.Layer] = set()  # that use the statistics of their batch
        self.failed: Call | None = None  # the innermost call that raised
        self.graph: tf.Graph = None

    def run(self, specs: Nest) -> tf.types.experimental.ConcreteFunction:
        """Trace the model on inputs of these specs, and return the traced function."""
        try:
            with intercepted(self.model, self.handle, self.switched_off.add) as copies:
                function = tf.function(lambda *flat: self.record(copies, nest.filled(specs, flat)), autograph=False)
                return function.get_concrete_function(*nest.leaves(specs))
        except Exception as error:  # the model's own code may raise anything
            raise TraceError(self.failed or Call(self.root)) from error

    def record(self, copies: Copies, inputs: Nest) -> None:
        """Call the model's copy. This is the body of the traced function, so each trace starts its notes afresh."""
        self.graph = tf.compat.v1.get_default_graph()
        self.inputs = inputs
        self.copies = copies
        copies.opens_functions = True
        self.hidden = False  # whether we are inside something that becomes one node
        self.calls: dict[Call, Nest] = {}
        self.substituted: dict[Call, Nest] = {}
        # The call `entered[i]` began or went on when the graph had `entered_at[i]` operations.
        self.entered: list[Call] = []
        self.entered_at: list[int] = []
        self.emitted: dict[tf.Operation, tuple[Primitive, list[Operand]]] = {}
        self._enter(Call(self.root))
        self.outputs = infer(copies[self.model], inputs)

    def handle(
        self, layer: keras.Layer, copy: keras.Layer, original: Callable[..., Nest], args: Nest, kwargs: Nest
    ) -> Nest:
        """Run one call of a layer, and note its outputs. Every layer's call is sent here."""
        if feedforward.uses_batch_statistics(layer, kwargs.get("training")):
            self.batch_norms.add(layer)
        if tf.compat.v1.get_default_graph() is not self.graph or self.hidden:
            return original(*args, **kwargs)
        if layer is self.model and layer is not self.root:
            return original(*args, **kwargs)
        outer = self.current
        path = f"{outer.path}/{layer.name}".lstrip("/")
        inner = outer if layer is self.root else Call(layer, parent=outer, path=path)
        self._enter(inner)
        masks = {name: x for name, x in kwargs.items() if self.guess_masks and levels.names_a_mask(name)}
        try:
            marked_masks = keras.tree.map_structure(self._as_mask, masks)
            outputs = self._run_layer(layer, original, args, kwargs | marked_masks)
            self.calls[inner] = keras.tree.map_structure(lambda y: _own_output(y, (args, kwargs)), outputs)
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
        if shape is not None:  # the traced function is never run, so a placeholder will do
            marked = [tf.compat.v1.placeholder(operands[0].dtype, shape)]
        else:
            with self._hiding():
                marked = tf.identity_n(list(known.apply(primitive, *operands) if outputs is None else outputs))
        self.emitted[marked[0].op] = (primitive, operands)
        return marked

    def _run_layer(self, layer: keras.Layer, original: Callable[..., Nest], args: Nest, kwargs: Nest) -> Nest:
        """Trace a layer as one node, as the primitives of a known layer, or else as the operations that it runs."""
        whole_layer = vectorising.primitive(layer) or known.refusal(layer)
        if whole_layer or registry.lookup(layer):  # one node, whatever is inside
            with self._hiding():
                outputs = original(*args, **kwargs)
            primitive = registry.primitive(layer, args, kwargs, outputs) or whole_layer
            assert primitive is not None
            marked = self.emit(primitive, *_tensors((args, kwargs)), outputs=_tensors(outputs))
            return _with_tensors(outputs, marked)
        rewrite = known.rewrite(layer)
        if rewrite is None:
            return original(*args, **kwargs)
        self.substituted[self.current] = (args, kwargs)
        return rewrite(self.emit, self.copies[layer], *args, **kwargs)

    def _as_mask(self, x: Tensor) -> Tensor:
        """Mark an argument as a mask if it is a tensor of floats, which could otherwise be taken for a signal."""
        if not tf.is_symbolic_tensor(x) or not x.dtype.is_floating:
            return x
        (marked,) = self.emit(_MASK, x, outputs=[x])
        return marked

    def _enter(self, call: Call) -> None:
        """Note that the operations from now on belong to this call."""
        self.current = call
        self.entered.append(call)
        self.entered_at.append(self.graph.version)

    def _call_at(self, place: int) -> Call:
        """Return the call that was running when the graph had this many operations."""
        last_entered = bisect_right(self.entered_at, place) - 1
        return self.entered[max(last_entered, 0)]

    @contextmanager
    def _hiding(self) -> Iterator[None]:
        """Take no notes of the layers that are called inside this block."""
        was_hidden = self.hidden
        self.hidden = True
        self.copies.opens_functions = False
        try:
            yield
        finally:
            self.hidden = was_hidden
            self.copies.opens_functions = not was_hidden

    def _named_inputs(self) -> dict[str, Tensor]:
        if isinstance(self.root, keras.Function) and not isinstance(self.inputs, dict):
            return {x.name: y for x, y in zip(nest.leaves(self.root.input), nest.leaves(self.inputs), strict=False)}
        return {name or "x": x for name, x in nest.named(self.inputs).items()}

    def finish(self, function: tf.types.experimental.ConcreteFunction, masks: Sequence[str] | None) -> Trace:
        """Turn the traced function and the notes into a Trace."""
        operations = list(functions.all_operations(self.graph))
        named_inputs = self._named_inputs()
        dtypes = [x.dtype for x in named_inputs.values()]
        looks_up = any(issubclass(FAMILIES.get(op.type, Operation), Lookup) for op in operations)
        input_primitives = levels.inputs(list(named_inputs), dtypes, masks, looks_up)
        for x, primitive in zip(named_inputs.values(), input_primitives, strict=True):
            self.emitted[x.op] = (primitive, [])

        # The graph holds what has been converted by the time it is made, so it comes last.
        convert = Converter.of(function, self.emitted, self._call_at)
        paddings = padding.candidates(named_inputs, _tensors(list(self.calls.values())), convert)
        inputs = nest.apply(convert, self.inputs)
        outputs = nest.apply(convert, self.outputs)
        calls = {call: keras.tree.map_structure(convert, results) for call, results in self.calls.items()}
        substituted = {
            call: keras.tree.map_structure(convert, arguments) for call, arguments in self.substituted.items()
        }
        assigned = convert.assigned()
        graph = convert.graph(nest.leaves(inputs), [y for y in nest.leaves(outputs) if isinstance(y, Value)])
        return Trace(
            model=self.model,
            graph=graph,
            inputs=inputs,
            outputs=outputs,
            calls=calls,
            substituted=substituted,
            training=self._training(),
            paddings=paddings,
            half_precision=any(map(_has_half_precision, operations)),
            assigned=assigned,
        )

    def _training(self) -> Training:
        """Sort the calls with `training=True` by what became of them."""

        def calls_of(layers: set[keras.Layer]) -> list[Call]:
            return [call for call in self.calls if call.layer in layers]

        ignored = set()
        for layer in private_api.pinned_to_training(self.model):
            # Keras stores a layer's own default as if the user had passed it.
            if not has_batch_norm(layer) or _trains_by_default(layer):
                continue
            if layer.trainable and self.batch_norms.isdisjoint(private_api.all_layers(layer)):
                ignored.add(layer)
        return Training(
            switched_off=calls_of(self.switched_off), batch_norms=calls_of(self.batch_norms), ignored=calls_of(ignored)
        )


def _trains_by_default(layer: keras.Layer) -> bool:
    training = inspect.signature(layer.call).parameters.get("training")
    return training is not None and training.default is True


def _has_half_precision(op: tf.Operation) -> bool:
    return any(y.dtype != work_dtype(y.dtype) for y in op.outputs)


def _tensors(structure: Nest) -> list[Tensor]:
    return [x for x in keras.tree.flatten(structure) if tf.is_tensor(x)]


def _with_tensors(structure: Nest, tensors: list[Tensor]) -> Nest:
    """Put these tensors in place of the structure's own. They take over the masks that Keras attached to those."""
    remaining = iter(tensors)

    def replaced(leaf: object) -> object:
        return private_api.with_mask_of(leaf, next(remaining)) if tf.is_tensor(leaf) else leaf

    return keras.tree.map_structure(replaced, structure)


def _own_output(output: Tensor, arguments: Nest) -> Tensor:
    """Return a layer's output, as a new tensor if it is one of the arguments.

    A layer that returns its input, such as dropout, still needs an output of its own to hold relevance.
    """
    if not tf.is_symbolic_tensor(output) or not any(output is x for x in keras.tree.flatten(arguments)):
        return output
    return private_api.with_mask_of(output, tf.identity(output))
