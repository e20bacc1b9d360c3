"""Hash what an objective computes, in a way that another process repeats.

Python code can read anything, so we look at the operations that it makes instead. They hold all its constants and
captured values, and none of its names or comments.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import keras
import tensorflow as tf

from lrp._base import nest
from lrp._base.nest import Nest
from lrp._engine.trace.intercept import infer
from lrp._engine.trace.last_step import WithLastStep
from lrp._explain.compiled import traced_start
from lrp._explain.job import Job

_Function: TypeAlias = tf.types.experimental.ConcreteFunction
_CALLS_PYTHON = ("PyFunc", "PyFuncStateless", "EagerPyFunc")
_ABOUT_THE_PROCESS = ("config", "config_proto", "debug_name", "shared_name")  # attributes of operations


class ObjectiveDigest(NamedTuple):
    """Two ObjectiveDigests can be compared if both have a hash, and were traced with the same things.

    Attributes:
        sha256: None if the objective does what its operations do not show, such as calling Python or a lookup table.
        traced_with: the libraries' versions and the tensors' shapes, either of which may change the operations.
    """

    sha256: str | None
    traced_with: str


class _HiddenError(Exception):
    """A function depends on something that its graph does not hold."""


def digest_of_objective(job: Job) -> ObjectiveDigest:
    if job.with_last_step is None:
        function = traced_start(job.program, job.fitted_objective())
    else:
        function = _traced_score(job.with_last_step, job.traced.specs)
    arguments = function.inputs[: len(function.inputs) - len(function.captured_inputs)]
    shapes = " ".join(str(argument.shape) for argument in arguments)
    traced_with = f"keras {keras.__version__}, tensorflow {tf.__version__}, shapes {shapes}"
    digest = hashlib.sha256()
    try:
        for part in _parts_of(function):
            digest.update(hashlib.sha256(part).digest())
    except _HiddenError:
        return ObjectiveDigest(None, traced_with)
    return ObjectiveDigest(digest.hexdigest(), traced_with)


def _traced_score(model: WithLastStep, specs: Nest) -> _Function:
    """Trace the last step without the model, which only says how its outputs are shaped."""
    forward = tf.function(lambda x: model.chosen(infer(model.model, x)), autograph=False)
    outputs = forward.get_concrete_function(specs).structured_outputs
    output_specs = nest.apply(lambda y: None if y is None else tf.type_spec_from_value(y), outputs)
    score = tf.function(lambda x, y: model.target.step.score(x, y), autograph=False)
    return score.get_concrete_function(specs, output_specs)


def _parts_of(function: _Function) -> Iterator[bytes]:
    graph = function.graph.as_graph_def()
    bodies = {body.signature.name: body for body in graph.library.function}
    yield from _operations([], graph.node, [output.name for output in function.outputs], bodies)
    variables = {id(variable.handle): variable for variable in function.variables}
    for tensor in function.captured_inputs:
        value = variables.get(id(tensor), tensor)
        if value.dtype in (tf.resource, tf.variant):
            raise _HiddenError
        yield tf.io.serialize_tensor(value).numpy()


def _operations(
    arguments: list[str], nodes: Sequence[tf.compat.v1.NodeDef], results: list[str], bodies: Mapping[str, Nest]
) -> Iterator[bytes]:
    """Yield a graph's operations, with numbers in place of their names, which depend on what ran before."""
    numbers = {name: number for number, name in enumerate([*arguments, *(node.name for node in nodes)])}

    def numbered(tensors: Sequence[str]) -> bytes:
        parts = (tensor.partition(":") for tensor in tensors if not tensor.startswith("^"))  # those only wait
        return repr([(numbers[name], output) for name, _, output in parts]).encode()

    for node in nodes:
        if node.op in _CALLS_PYTHON:
            raise _HiddenError
        yield node.op.encode() + numbered(node.input)
        for name, attribute in sorted(node.attr.items()):
            if name.startswith("_") or name in _ABOUT_THE_PROCESS:
                continue
            called = [attribute.func] if attribute.HasField("func") else attribute.list.func
            if not called:
                yield name.encode() + attribute.SerializeToString(deterministic=True)
            for body in (bodies[function.name] for function in called):
                inner_arguments = [argument.name for argument in body.signature.input_arg]
                inner_results = [body.ret[result.name] for result in body.signature.output_arg]
                yield from _operations(inner_arguments, body.node_def, inner_results, bodies)
    yield numbered(results)
