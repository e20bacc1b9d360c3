"""Trace a model once for all its analyzers, and again when it has changed."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import keras
import numpy as np
import tensorflow as tf

from lrp._base import nest, private_api
from lrp._base.devices import is_out_of_memory
from lrp._base.errors import Error, UnsupportedError, summary
from lrp._base.nest import Nest
from lrp._engine.graph.graph import Call, Value
from lrp._engine.graph.run import Run
from lrp._engine.plan.build import Choices, Program, build
from lrp._engine.plan.selectors import identity
from lrp._engine.trace.check import PooledRowsError, ShapeError, call_eagerly, fewest_samples
from lrp._engine.trace.fingerprint import Fingerprint, fingerprint
from lrp._engine.trace.known import is_built_in
from lrp._engine.trace.record import TraceError, digest, trace
from lrp._engine.trace.refusals import Refusal, unsupported
from lrp._engine.trace.settings import Settings
from lrp._engine.trace.whole_graphs import AS_ONE_SAMPLE
from lrp._explain import heads
from lrp._explain.adapters.border import Border
from lrp._explain.compiled import Compiled, Mode
from lrp._explain.inputs import Batch

Shapes = list[tuple[int | None, ...]]

_TRACING = threading.RLock()  # one for all models, since they may share layers that are not built yet
_MOST_TRACES = 16  # a model that only traces for fixed sizes needs one per size
_MOST_SHARED = 8  # kept with the model after their analyzers are gone
_MOST_BYTES_AT_ONCE = 2**28  # of an input that is tried as one batch, when no smaller one runs


@dataclass(frozen=True, eq=False)
class Traced:
    """A program, the inputs that it serves, the model's settings at that time, and what has been compiled from it."""

    key: object
    shapes: Shapes
    program: Program
    settings: Settings
    specs: Nest  # of the inputs that it was traced with
    state: Fingerprint | None  # of all that the model's code can read, where that can be compared
    digest: bytes | None  # of the traced operations, where it cannot
    pools_rows: bool  # whether a larger batch than the traced one gives one output for all its rows
    compiled: dict[tuple[Mode, str, bool], Compiled] = field(default_factory=dict)

    @property
    def fixed_batch(self) -> int | None:
        return self.shapes[0][0]

    def is_current(self, model: keras.Layer, state: Fingerprint | None) -> bool:
        """Whether the model, whose fingerprint is now `state`, still computes what was traced."""
        if not self.settings.are_current() or state != self.state:
            return False
        if state is not None:
            return True
        try:
            return digest(model, self.specs) == self.digest
        except TraceError:  # a new trace then says what is wrong
            return False

    def evaluate(self, value: Value, batch: Batch, size: int) -> Iterator[np.ndarray]:
        """One of the model's tensors, for `size` samples at a time."""
        size = self.fixed_batch or size
        for begin in range(0, len(batch), size):
            count = min(size, len(batch) - begin)
            rows = np.minimum(begin + np.arange(self.fixed_batch or count), len(batch) - 1)
            try:
                result = np.asarray(Run.on(self.program.graph, batch.rows(rows))[value])
            except tf.errors.OpError as error:
                raise cannot_run(batch, error) from error
            yield result[:count] if self.fixed_batch else result

    def serves(self, key: object, batch: Batch) -> bool:
        pairs = zip(self.shapes, batch.arrays, strict=False)
        return key == self.key and all(
            w in (None, n) for s, x in pairs for w, n in zip(s[1:], x.shape[1:], strict=True)
        )


@dataclass(frozen=True, eq=False)
class _Shared:
    """A trace for other analyzers, with what must be the same for them to get just that trace by themselves."""

    traced: Traced
    attempt: object  # the first that was made
    zeros: list[keras.Variable]  # weights that may have hidden from the checks what a user's layer does
    rules: object


class Traces:
    def __init__(self, model: keras.Layer, choices: Choices, users_model: keras.Layer | None = None) -> None:
        self.model, self.choices = model, choices
        self._users_model = model if users_model is None else users_model  # which has the loss
        self._traced: list[Traced] = []
        self._bordered: dict[Border, Traces] = {}

    def with_border(self, border: Border) -> Traces:
        """The traces of the same model with a step in front that pads its images."""
        with _TRACING:
            if border not in self._bordered:
                if len(self._bordered) == _MOST_TRACES:
                    del self._bordered[next(iter(self._bordered))]
                self._bordered[border] = Traces(border.around(self.model), self.choices, self.model)
            return self._bordered[border]

    def get(self, batch: Batch, output: str | int | None) -> Traced:
        traced = self._current(batch, output)
        if traced.pools_rows and len(batch) > 1:
            raise UnsupportedError(
                f"The model mixes the {len(batch)} rows of x into one output, so they are no samples. If they are "
                f"meant to be, explain one at a time. {AS_ONE_SAMPLE}."
            )
        return traced

    def _current(self, batch: Batch, output: str | int | None) -> Traced:
        said = self._masks(batch), self.choices.head, repr(getattr(self._users_model, "loss", None))
        key = repr(output), repr(nest.apply(np.ndim, batch.given)), tuple(batch.dtypes), said
        state = fingerprint(self.model)
        for traced in self._traced:
            if traced.serves(key, batch) and traced.is_current(self.model, state):
                return traced
        with _TRACING:
            others = [each for each in self._traced if not each.serves(key, batch)]
            self._traced = [each for each in others if each.state == state and each.settings.are_current()]
            found = self._share(key, batch, output, state)
            self._traced = [found, *self._traced[: _MOST_TRACES - 1]]
            return found

    def _masks(self, batch: Batch) -> tuple[str, ...] | None:
        return () if batch.all_data and self.choices.masks is None else self.choices.masks

    def _share(self, key: object, batch: Batch, output: str | int | None, state: Fingerprint | None) -> Traced:
        """Another analyzer's trace if the model is as it was then, or else a new one that is offered to others."""
        kept = private_api.attached(self.model)
        shared = kept["traces"] = [each for each in kept.get("traces", []) if _holds(each, state)]
        if state is None:
            return self._trace(key, batch, output)
        attempt, rules = next(self._attempts(key, batch)), identity(self.choices.rules)
        fitting = [each for each in shared if each.attempt == attempt and each.traced.serves(key, batch)]
        fitting = [each for each in fitting if each.traced.program.can_take(self.choices.rules)]
        found = next((each for each in fitting if each.rules == rules), None)
        if fitting and not found:
            with suppress(UnsupportedError):  # another attempt may suit these rules
                program = fitting[0].traced.program.with_rules(self.choices.rules)
                found = replace(
                    fitting[0], traced=replace(fitting[0].traced, program=program, compiled={}), rules=rules
                )
        if not found:
            traced = self._trace(key, batch, output)
            is_stock = all(is_built_in(call.layer) for call in traced.program.calls)
            found = _Shared(traced, attempt, [] if is_stock else list(filter(_is_zero, self.model.weights)), rules)
        # What is compiled from a user's function holds whatever that read at the time.
        own = found.traced.program.runs_users_code
        offered = replace(found, traced=replace(found.traced, compiled={}), rules=object()) if own else found
        kept["traces"] = [offered, *(each for each in shared if each is not found)][:_MOST_SHARED]
        return found.traced

    def _trace(self, key: object, batch: Batch, output: str | int | None) -> Traced:
        sample = list(map(_without_gaps, batch.rows(slice(1))))
        # A subclassed model makes its weights in its first call, which must not be a traced one.
        unbuilt = None in batch.declared and not (self.model.built and private_api.was_called(self.model))
        failure, failed_specs, pools_rows = Exception(), [], False
        usual = list(self._attempts(key, batch))
        for dtypes, shapes in [*usual, *self._whole_batch(batch)]:
            specs = [tf.TensorSpec(shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]
            try:
                if unbuilt and not all(layer.built for layer in private_api.all_layers(self.model)):
                    self._call(batch, specs)
                nested = nest.filled(batch.given, specs)
                traced = trace(self.model, nested, self._masks(batch))
                program = build(traced, output, self.choices, sample, shapes[0][0] or 0)
                meaning = heads.meaning(self._users_model, program, self.choices.head)
                program = program.with_output(heads.output_of(program, meaning)).with_rules(self.choices.rules)
                # Only now, since the first call may have built layers.
                state = fingerprint(self.model)
                operations = digest(self.model, nested) if state is None else None
                return Traced(key, shapes, program, Settings(self.model), nested, state, operations, pools_rows)
            except (TraceError, ShapeError, tf.errors.OpError) as error:
                if (dtypes, shapes) not in usual:
                    continue
                pools_rows |= isinstance(error, PooledRowsError)
                failed_specs = specs
                # Once the model has been traced, a later attempt that fails to trace does so because of the input.
                if not (isinstance(failure, tf.errors.OpError) and isinstance(error, TraceError)):
                    failure = error
            except Error:
                # Some operations have a rule only where their sizes are known.
                if all(None not in shape[1:] for shape in shapes):
                    raise
        raise self._explained(failure, batch, failed_specs) from failure.__cause__ or failure

    def _call(self, batch: Batch, specs: list[tf.TensorSpec]) -> None:
        arrays = batch.rows([0] * (specs[0].shape[0] or fewest_samples(self.model)))
        tensors = [tf.cast(tf.constant(x), spec.dtype) for x, spec in zip(arrays, specs, strict=True)]
        try:
            call_eagerly(self.model, nest.filled(batch.given, tensors))
        except Exception as error:  # the model's own code may raise anything
            raise TraceError(Call(self.model)) from error

    def _explained(self, failure: Exception, batch: Batch, specs: list[tf.TensorSpec]) -> Error:
        """Tell a model that cannot be traced from an input that does not fit it."""
        if isinstance(failure, ShapeError):
            return failure.args[0]
        if not isinstance(failure, TraceError):
            return cannot_run(batch, failure)
        try:
            with keras.StatelessScope():
                self._call(batch, specs)
        except TraceError as error:
            return cannot_run(batch, error.__cause__)
        reason = f"runs eagerly, but not inside a tf.function ({summary(failure.__cause__)})"
        fix = "write it with keras.ops, without NumPy and without an `if` or a loop on a tensor's values"
        return unsupported([Refusal(failure.call, reason, fix, registrable=False)])

    def _attempts(self, key: object, batch: Batch) -> Iterator[tuple[list[str], Shapes]]:
        """From the trace that serves the most inputs to the one that asks the least of the model's code."""
        exact = [x.shape[1:] for x in batch.arrays]
        general = [
            given if declared is None else declared[1:] for given, declared in zip(exact, batch.declared, strict=True)
        ]
        for earlier in (traced for traced in self._traced if traced.key == key):
            pairs = zip(general, earlier.shapes, strict=True)
            general = [tuple(n if n == m else None for n, m in zip(new, old[1:], strict=True)) for new, old in pairs]
        # The experiments on a sample tell nothing about an axis of length 1: its softmax is 1, and its mean itself.
        pairs = zip(general, exact, strict=True)
        general = [tuple(1 if m == 1 else n for n, m in zip(*pair, strict=True)) for pair in pairs]
        fixed = next((declared[0] for declared in batch.declared if declared and declared[0]), None)
        floats = ["float32" if dtype not in ("string", "float64") else dtype for dtype in batch.dtypes]
        # Sequential fixes the batch size of its first call. A bare squeeze needs a batch of 2.
        free = None if isinstance(self.model, keras.Sequential) else fixed
        forms = [(free, general), (free, exact), (fixed or 1, exact), (fixed or 2, exact)]
        for dtypes in dict.fromkeys(map(tuple, (batch.dtypes, floats if None in batch.declared else batch.dtypes))):
            for shapes in dict.fromkeys(tuple((size, *shape) for shape in rest) for size, rest in forms):
                yield list(dtypes), list(shapes)

    def _whole_batch(self, batch: Batch) -> Iterator[tuple[list[str], Shapes]]:
        """The last attempt, for code that runs only on this number of rows: a batch size, or the nodes of a graph."""
        if len(batch) > 2 and sum(x.nbytes for x in batch.arrays) <= _MOST_BYTES_AT_ONCE:
            yield batch.dtypes, [x.shape for x in batch.arrays]


def _without_gaps(x: np.ndarray) -> np.ndarray:
    """NaN would hide what the experiments on a sample look for."""
    return np.nan_to_num(x, posinf=0, neginf=0) if x.dtype.kind == "f" else x


def _holds(shared: _Shared, state: Fingerprint | None) -> bool:
    traced = shared.traced
    is_same = state is not None and traced.state == state and traced.settings.are_current()
    return is_same and all(map(_is_zero, shared.zeros))


def _is_zero(weight: keras.Variable) -> bool:
    cells = np.asarray(tf.convert_to_tensor(weight.value))
    return not (cells.flat[:64].any() or cells.any())


def cannot_run(batch: Batch, error: BaseException | None) -> Error:
    if is_out_of_memory(error):
        return Error(
            f"Not even the smallest batch_size fits in memory, for inputs of shape {nest.apply(np.shape, batch.given)}."
            " Use smaller inputs, end other programs on the GPU, or hide it with CUDA_VISIBLE_DEVICES=-1."
        )
    if "SparseTensor" in summary(error):
        return Error(
            f"The model needs a sparse tensor, and lrp hands it a dense one, which a map can cover: {summary(error)}\n"
            "Let the model take a dense input, and multiply it with keras.ops.matmul."
        )
    return Error(
        f"The model cannot run on inputs of shape {nest.apply(np.shape, batch.given)}: {summary(error)}\nCheck that "
        "x is a batch as the model takes it, with ids in range."
    )
