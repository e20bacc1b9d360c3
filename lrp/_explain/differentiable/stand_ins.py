"""Read the user's tensors, and make arrays that stand in for them where a trace or a check needs values."""

from collections.abc import Callable, Mapping

import keras
import numpy as np
import tensorflow as tf

from lrp._base import nest
from lrp._base.errors import Error, UnsupportedError
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor, work_dtype
from lrp._explain import inputs
from lrp._explain.job import Job

# For an axis whose length is not known, from short to long, since a model may have a least length or a greatest.
_TRIAL_LENGTHS = (8, 32, 96)
_TRIAL_SAMPLES = 2

_GIVE_A_SHAPE = "Give it a shape with tf.ensure_shape or an input_signature; only the batch size need stay open."


def as_tensors(x: Nest, argument: str) -> Nest:
    """Return a batch in the same structure, with a tensor for each input."""
    if isinstance(x, Mapping):
        return {key: as_tensors(item, argument) for key, item in x.items() if item is not None}
    if isinstance(x, list | tuple) and inputs.holds_arrays(x):
        return nest.like(x, [as_tensors(item, argument) for item in x])
    return as_tensor(x, argument)


def as_tensor(given: object, argument: str) -> Tensor:
    """Return numbers as a dense tensor of known rank."""
    if isinstance(given, keras.KerasTensor | tf.RaggedTensor) or nest.is_pandas(given):
        raise Error(
            f"{argument} is a {type(given).__name__}, and relevance takes dense tensors and arrays. Convert it, or use "
            "explain; in a Functional model, call relevance inside a layer."
        )
    if isinstance(given, tf.SparseTensor):
        given = tf.sparse.to_dense(tf.sparse.reorder(given))
    if not has_tensors(given):
        given = inputs.as_array(given, argument)
        if given.dtype.kind not in "biuf":
            raise _no_numbers(argument)
    tensor = tf.convert_to_tensor(given)
    if not (tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_bool):
        raise _no_numbers(argument)
    if tensor.shape.rank is None:
        raise Error(f"{argument} is a tensor of unknown rank. {_GIVE_A_SHAPE}")
    return tensor


def has_tensors(given: object) -> bool:
    return any(tf.is_tensor(x) or isinstance(x, keras.Variable | keras.KerasTensor) for x in nest.leaves(given))


def keyword_stand_in(given: Nest) -> Nest:
    """Return a keyword's value with an array for each tensor: its contents if it has any yet, and else zeros."""

    def stand_in(item: Tensor) -> object:
        if not tf.is_symbolic_tensor(item):
            return item
        return np.zeros([1 if length is None else length for length in item.shape], _numpy_dtype(item))

    return tuple(map(stand_in, given)) if isinstance(given, tuple) else stand_in(given)


def job_for(model: keras.Layer, x: Nest, begin: Callable[[Nest], Job]) -> Job:
    """Return a job whose trace takes all batches that the tensors x may hold. `begin` makes the job for some arrays."""
    symbols = inputs.symbols_in_model(model, x)
    shapes = list(map(_known_shape, nest.leaves(x), symbols))
    samples = next((shape[0] for shape in shapes if shape and shape[0] is not None), _TRIAL_SAMPLES)

    def job_with(length: int) -> Job:
        arrays = [
            _batch_stand_in(tensor, shape, samples, length, is_whole=_takes_whole_numbers(symbol))
            for tensor, shape, symbol in zip(nest.leaves(x), shapes, symbols, strict=True)
        ]
        return begin(nest.filled(x, arrays))

    if all(None not in shape[1:] for shape in shapes):
        return job_with(length=0)
    unknown = f"x has shape {nest.filled(x, shapes)}, with a length that is not known"
    if not model.built:
        raise Error(f"{unknown}, and the model has yet to make its weights. Call it on a batch first.")

    failure = None
    for length in _TRIAL_LENGTHS:
        try:
            job = job_with(length)
        except UnsupportedError:
            raise
        except Error as error:
            failure = failure or error
            continue
        if all(map(_leaves_open, job.traced.shapes, shapes)):
            return job
    cause = f" On a trial batch: {failure}" if failure else ""
    raise Error(f"{unknown}, and the model could not be traced for any length. {_GIVE_A_SHAPE}{cause}") from failure


def _known_shape(tensor: Tensor, symbol: keras.KerasTensor | None) -> tuple[int | None, ...]:
    """Return a tensor's shape, with the lengths of a sample that only the model's input declares."""
    shape = tensor.shape.as_list()
    declared = () if symbol is None else symbol.shape
    for axis in range(1, min(len(shape), len(declared))):
        if shape[axis] is None:
            shape[axis] = declared[axis]
    return tuple(shape)


def _takes_whole_numbers(symbol: keras.KerasTensor | None) -> bool:
    return symbol is not None and not tf.as_dtype(symbol.dtype).is_floating


def _leaves_open(traced: tuple[int | None, ...], given: tuple[int | None, ...]) -> bool:
    """Tell whether a trace takes any length wherever the given shape has none."""
    return all(taken is None for taken, length in zip(traced[1:], given[1:], strict=True) if length is None)


def _batch_stand_in(
    tensor: Tensor, shape: tuple[int | None, ...], samples: int, length: int, is_whole: bool
) -> np.ndarray:
    """Return copies of one sample: the first if the tensor has values yet, and else a made-up one."""
    if not shape:
        return np.zeros([], _numpy_dtype(tensor))
    sample_shape = [length if known is None else known for known in shape[1:]]
    sample: np.ndarray
    if not tf.is_symbolic_tensor(tensor):
        sample = np.asarray(tensor[:1]).astype(_numpy_dtype(tensor))
    elif tensor.dtype.is_floating and not is_whole:
        sample = np.random.default_rng(0).uniform(0.1, 1, sample_shape).astype(_numpy_dtype(tensor))
    else:
        sample = np.ones(sample_shape, _numpy_dtype(tensor))  # an id that is no padding, and a mask that hides nothing
    return np.broadcast_to(sample, [samples if shape[0] is None else shape[0], *sample_shape])


def _numpy_dtype(tensor: Tensor) -> type:
    return work_dtype(tensor.dtype).as_numpy_dtype


def _no_numbers(argument: str) -> Error:
    return Error(
        f"{argument} holds no real numbers. For text, pass token ids to the part of the model that takes them, or "
        "use explain."
    )
