"""Check a batch of inputs against what the model declares."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import keras
import numpy as np
import tensorflow as tf

from lrp._base import nest, private_api
from lrp._base.errors import Error
from lrp._base.models import declared_inputs
from lrp._base.nest import Nest
from lrp._base.options import fits_shape
from lrp._engine.trace.whole_graphs import AS_ONE_SAMPLE


@dataclass(frozen=True)
class Inputs:
    """Inputs holds a checked batch for each of the model's inputs. Its lists follow the leaves of `structure`.

    Attributes:
        structure: the arrays in the list or dict in which the user passed them.
        dtypes: the types to which the rows are converted for the model.
        declared: the shapes that the model declares, with None where it declares none.
        argument: the keyword that the batch came from, for the messages.
        all_data: whether no input is a mask, whatever its name and type.
        columns: the names of the columns of a table that is one input.
    """

    structure: Nest
    arrays: list[np.ndarray]
    dtypes: list[str]
    declared: list[tuple[int | None, ...] | None]
    argument: str = "x"
    all_data: bool = False
    columns: list[str] | None = None

    def __len__(self) -> int:
        return len(self.arrays[0])

    def rows(self, index: slice | list[int] | np.ndarray) -> list[np.ndarray]:
        """Return some rows in the model's types. Converting only those keeps a large array of bytes small."""
        parts = zip(nest.named(self.structure), self.arrays, self.dtypes, strict=True)
        return [_converted(x[index], dtype, _called(name, self.argument)) for name, x, dtype in parts]

    def name_of_part(self, place: int, cells: np.ndarray) -> str:
        """Return how a message names the input, or its column, that has the marked cells."""
        if self.columns:
            return f"The column '{self.columns[cells.any(0).argmax()]}' of {self.argument}"
        return _called(list(nest.named(self.structure))[place], self.argument)

    def with_array(self, place: int, array: np.ndarray, dtype: str) -> Inputs:
        arrays = list(self.arrays)
        arrays[place] = array
        dtypes = list(self.dtypes)
        dtypes[place] = dtype
        return replace(self, arrays=arrays, dtypes=dtypes)


def placeholder(model: keras.Layer) -> Nest:
    """Return one sample that fits the model."""
    declared = declared_inputs(model)
    if declared is None or any(None in x.shape[1:] for x in nest.leaves(declared)):
        raise Error("The model does not declare the full shape of its input. Pass a batch of inputs to `plan`.")
    return nest.apply(lambda x: np.ones((1, *x.shape[1:]), _numpy_dtype(x.dtype)), declared)


def read(model: keras.Layer, x: Nest, argument: str = "x") -> Inputs:
    """Check a batch against what the model declares. `argument` is the keyword that it came from."""
    declared = declared_inputs(model)
    takes_several = declared is not None and len(nest.leaves(declared)) > 1
    structure = _as_arrays(x, argument, takes_several)
    named = nest.named(structure)
    if not named:
        raise Error(f"{argument} is empty. Pass a batch with at least one sample.")

    symbols = symbols_in_model(model, structure, argument)
    shapes = []
    dtypes = []
    for (name, array), symbol in zip(named.items(), symbols, strict=True):
        if isinstance(model, keras.Sequential):
            symbol = _unless_inferred(symbol, array)
        _check_contents(array, symbol, _called(name, argument))
        shapes.append(_declared_shape(array, symbol, _called(name, argument), argument))
        dtypes.append(_dtype(model, array, symbol))

    sizes = {name: len(array) for name, array in named.items()}
    if len(set(sizes.values())) > 1:
        raise Error(
            f"The inputs have different numbers of rows, {sizes}. Give each one row for each sample. {AS_ONE_SAMPLE}."
        )
    if not any(array.size for array in named.values()):  # one input among others may be empty, such as a prompt
        raise Error(
            f"{argument} has shape {nest.apply(np.shape, structure)}. Pass a batch of samples that are not empty."
        )
    return Inputs(structure, list(named.values()), dtypes, shapes, argument)


def symbols_in_model(model: keras.Layer, x: Nest, argument: str = "x") -> list[keras.KerasTensor | None]:
    """Return the model's symbolic input for each leaf of x, or None if it declares none."""
    declared = declared_inputs(model)
    return [None] * len(nest.leaves(x)) if declared is None else _matching_symbols(x, declared, argument)


def names_in_model(model: keras.Layer, inputs: Inputs) -> list[str]:
    """Return the name that the model gives each of these inputs, or "" if it declares none."""
    symbols = symbols_in_model(model, inputs.structure, inputs.argument)
    return ["" if symbol is None else symbol.name for symbol in symbols]


def as_array(given: object, argument: str) -> np.ndarray:
    return np.asarray(_as_arrays(given, argument))


def _as_arrays(x: Nest, argument: str, takes_several: bool = False) -> Nest:
    """Return the same structure with a NumPy array for each input."""
    if isinstance(x, Mapping):
        return {key: _as_arrays(item, argument) for key, item in x.items() if item is not None}
    if isinstance(x, list | tuple) and x and (takes_several or holds_arrays(x)):
        return nest.like(x, [_as_arrays(item, argument) for item in x])
    return _as_one_array(x, argument)


def _as_one_array(x: Nest, argument: str) -> np.ndarray:
    if isinstance(x, tf.SparseTensor):  # the map is dense, and as large
        x = tf.sparse.to_dense(tf.sparse.reorder(x))
    elif hasattr(x, "toarray"):
        x = x.toarray()
    if np.ma.is_masked(x):
        raise Error(
            f"{argument} is a masked array, and the model would see the values under its mask. Pass "
            f"{argument}.filled(value)."
        )
    try:
        array = np.asarray(x)
    except (ValueError, TypeError, NotImplementedError) as error:
        raise Error(f"{argument} is not an array ({error}). Pass arrays, with all samples of one shape.") from None
    if array.dtype != object:
        return array

    is_string = [isinstance(item, str | bytes) for item in array.flat]
    if all(is_string):
        return array
    if any(is_string):
        raise Error(f"{argument} has strings beside missing values or numbers. Make them all strings.")
    try:
        return array.astype(float)
    except (ValueError, TypeError, OverflowError):
        raise Error(
            f"{argument} is a {type(x).__name__}, not an array of numbers. Pass one batch as an array, or a list or "
            "dict of arrays; for a whole data set, use lrp.export."
        ) from None


def holds_arrays(x: Nest) -> bool:
    """Tell a list of several inputs from one input that is written as nested lists of numbers."""
    if isinstance(x, list | tuple):
        return bool(x) and holds_arrays(x[0])
    return isinstance(x, Mapping) or (hasattr(x, "shape") and x.shape != ())


def _matching_symbols(given: Nest, declared: Nest, argument: str) -> list[keras.KerasTensor]:
    """Return the model's symbolic input for each leaf of `given`."""
    expected = nest.named(declared)
    named = nest.named(given)
    if isinstance(given, Mapping):
        by_name = expected if isinstance(declared, Mapping) else {x.name: x for x in expected.values()}
        required = {name for name, x in by_name.items() if not private_api.is_optional(x)}
        if required <= named.keys() <= by_name.keys():
            return [by_name[name] for name in named]
        raise Error(
            f"{argument} has the keys {list(named)}, but the model's inputs are {list(by_name)}. Use those keys."
        )
    needs_dict = isinstance(declared, Mapping) and len(expected) > 1
    if len(named) == len(expected) and not needs_dict:
        return list(expected.values())
    if len(expected) == 1:
        raise Error(
            f"{argument} is a list of {len(named)} arrays, but the model has one input. Make a batch with "
            f"np.stack({argument})."
        )
    form = f"dict with the keys {list(expected)}" if needs_dict else f"list of {len(expected)} arrays"
    raise Error(f"The model has {len(expected)} inputs, and {argument} does not match them. Pass a {form}.")


def _unless_inferred(symbol: keras.KerasTensor, x: np.ndarray) -> keras.KerasTensor:
    """Return a Sequential model's input without the lengths that it has only inferred.

    One without an `Input` takes the whole shape of its first batch for its input's, but still runs on others.
    """
    if symbol is None or symbol.shape[0] is None or x.ndim != len(symbol.shape):
        return symbol
    return keras.KerasTensor((symbol.shape[0], *x.shape[1:]), symbol.dtype)


def _check_contents(x: np.ndarray, symbol: keras.KerasTensor, called: str) -> None:
    if x.ndim and not len(x):
        raise Error(f"{called} is an empty batch. Pass at least one sample.")
    is_not_real = x.dtype.kind in "cmM" or x.dtype.names is not None
    is_unwanted_text = x.dtype.kind in "OSU" and symbol is not None and symbol.dtype != "string"
    if is_not_real or is_unwanted_text:
        raise Error(f"{called} has dtype {x.dtype}. Pass real numbers; turn text into token ids first.")


def _declared_shape(
    x: np.ndarray, symbol: keras.KerasTensor, called: str, argument: str
) -> tuple[int | None, ...] | None:
    """Check the shape of x, and return the one that the model declares, at the rank of x."""
    if symbol is None:
        if not x.ndim:
            raise Error(f"{called} has shape {x.shape}. Pass a batch of samples.")
        return None
    shape = tuple(symbol.shape)
    if x.ndim and fits_shape(x.shape[1:], shape[1:]):
        return shape

    # Keras adds or drops a last axis of length 1.
    other_forms = [(*shape, 1), shape[:-1]] if shape[-1] == 1 else [(*shape, 1)]
    is_like_one_sample = fits_shape(x.shape, shape[1:])
    is_ambiguous = is_like_one_sample and None in shape[1:]
    for form in other_forms:
        if len(form) == x.ndim > 0 and fits_shape(x.shape[1:], form[1:]) and not is_ambiguous:
            return form
    if is_like_one_sample:
        raise Error(
            f"{called} has shape {x.shape}, with no batch axis; the model takes {shape}. Pass {argument}[None]."
        )
    raise Error(f"{called} has shape {x.shape}, but the model takes {shape}. Pass a batch of that shape.")


def _dtype(model: keras.Layer, x: np.ndarray, symbol: keras.KerasTensor) -> str:
    """Return the type in which the model gets this input."""
    if symbol is not None:
        return symbol.dtype
    if x.dtype.kind in "OSU":
        return "string"
    if x.dtype.kind in "iub":
        return str(x.dtype)
    return "float64" if model.compute_dtype == "float64" else "float32"


def _numpy_dtype(dtype: str) -> str:
    return {"string": "str", "float16": "float32", "bfloat16": "float32"}.get(dtype, dtype)


def _converted(x: np.ndarray, dtype: str, called: str) -> np.ndarray:
    """Convert x without loss. Floats may still have gaps, which `gaps.check` allows where the model fills them in."""
    if dtype == "string":
        return x
    with np.errstate(all="ignore"):
        result = x.astype(_numpy_dtype(dtype), copy=False)
        if result is x:
            return x
        if (np.isfinite(result) != np.isfinite(x)).any():
            raise Error(f"{called} has NaN or infinite values as {dtype}. Replace them with finite ones.")
    if result.dtype.kind in "iub" and not np.array_equal(result, x):
        raise Error(f"{called} has values that the model's {dtype} input cannot hold. Pass it as {dtype}.")
    return result


def _called(name: str, argument: str) -> str:
    """Return how a sentence about this input begins."""
    if not name:
        return argument
    return f"The input {name!r}" if argument == "x" else f"In {argument}, the input {name!r}"
