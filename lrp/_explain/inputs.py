"""Check a batch of inputs against what the model declares."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import keras
import numpy as np
import tensorflow as tf

from lrp._base import nest, private_api
from lrp._base.errors import Error
from lrp._base.models import declared_inputs
from lrp._base.nest import Nest
from lrp._engine.trace.whole_graphs import AS_ONE_SAMPLE


@dataclass(frozen=True)
class Batch:
    """`given` is the user's structure. The lists follow its leaves; `declared` has None where the model is silent."""

    given: Nest
    arrays: list[np.ndarray]
    dtypes: list[str]
    declared: list[tuple[int | None, ...] | None]
    argument: str = "x"  # that it came from
    all_data: bool = False  # whether no input is a mask, whatever its name and type
    columns: list[str] | None = None  # of a table that is one input

    def __len__(self) -> int:
        return len(self.arrays[0])

    def rows(self, index: slice | list[int] | np.ndarray) -> list[np.ndarray]:
        """Only these rows are converted, so that a large array of bytes is never held as floats."""
        parts = zip(nest.named(self.given), self.arrays, self.dtypes, strict=True)
        with _about(self.argument):
            return [_converted(name, x[index], dtype) for name, x, dtype in parts]

    def about(self, place: int, cells: np.ndarray) -> str:
        """How a message names the part of this input that has the marked cells."""
        if self.columns:
            return f"The column '{self.columns[cells.any(0).argmax()]}' of {self.argument}"
        name = list(nest.named(self.given))[place]
        if not name:
            return self.argument
        return _called(name) if self.argument == "x" else f"In {self.argument}, the input {name!r}"

    def with_array(self, place: int, array: np.ndarray, dtype: str) -> Batch:
        arrays, dtypes = list(self.arrays), list(self.dtypes)
        arrays[place], dtypes[place] = array, dtype
        return replace(self, arrays=arrays, dtypes=dtypes)


def placeholder(model: keras.Layer) -> Nest:
    """One sample that fits the model."""
    declared = declared_inputs(model)
    if declared is None or any(None in x.shape[1:] for x in nest.leaves(declared)):
        raise Error("The model does not declare the full shape of its input. Pass a batch of inputs to `plan`.")
    return nest.apply(lambda x: np.ones((1, *x.shape[1:]), _numpy_dtype(x.dtype)), declared)


def read(model: keras.Layer, x: Nest, argument: str = "x") -> Batch:
    with _about(argument):
        return _read(model, x)


def as_array(given: object, argument: str) -> np.ndarray:
    with _about(argument):
        return np.asarray(_as_arrays(given))


@contextmanager
def _about(argument: str) -> Iterator[None]:
    """The messages here speak of x."""
    try:
        yield
    except Error as error:
        if argument == "x":
            raise
        raise Error(re.sub(r"\bx\b", argument, str(error)).replace("The input", f"In {argument}, the input")) from None


def _read(model: keras.Layer, x: Nest) -> Batch:
    declared = declared_inputs(model)
    given = _as_arrays(x, several=declared is not None and len(nest.leaves(declared)) > 1)
    named = nest.named(given)
    if not named:
        raise Error("x is empty. Pass a batch with at least one sample.")
    symbols = [None] * len(named) if declared is None else _match(given, declared)
    if isinstance(model, keras.Sequential):
        symbols = [_unless_inferred(symbol, array) for symbol, array in zip(symbols, named.values(), strict=True)]
    shapes = [_check(name, array, symbol) for (name, array), symbol in zip(named.items(), symbols, strict=True)]
    if len({len(array) for array in named.values()}) > 1:
        sizes = {name: len(array) for name, array in named.items()}
        raise Error(
            f"The inputs have different numbers of rows, {sizes}. Give each one row for each sample. {AS_ONE_SAMPLE}."
        )
    if not any(array.size for array in named.values()):  # one input among others may be empty, such as a prompt
        raise Error(f"x has shape {nest.apply(np.shape, given)}. Pass a batch of samples that are not empty.")
    dtypes = [_dtype(model, array, symbol) for array, symbol in zip(named.values(), symbols, strict=True)]
    return Batch(given, list(named.values()), dtypes, shapes)


def _as_arrays(x: Nest, several: bool = False) -> Nest:
    if isinstance(x, Mapping):
        return {key: _as_arrays(item) for key, item in x.items() if item is not None}
    if isinstance(x, list | tuple) and x and (several or _holds_arrays(x)):
        return nest.like(x, [_as_arrays(item) for item in x])
    if isinstance(x, tf.SparseTensor):  # the map is dense, and as large
        x = tf.sparse.to_dense(tf.sparse.reorder(x))
    elif hasattr(x, "toarray"):
        x = x.toarray()
    if np.ma.is_masked(x):
        raise Error("x is a masked array, and the model would see the values under its mask. Pass x.filled(value).")
    try:
        array = np.asarray(x)
    except (ValueError, TypeError, NotImplementedError) as error:
        raise Error(f"x is not an array ({error}). Pass arrays, with all samples of one shape.") from None
    if array.dtype == object and len({isinstance(each, str | bytes) for each in array.flat}) > 1:
        raise Error("x has strings beside missing values or numbers. Make them all strings.")
    if array.dtype == object and array.size and not isinstance(array.flat[0], str | bytes):
        try:
            return array.astype(float)
        except (ValueError, TypeError, OverflowError):
            raise Error(
                f"x is a {type(x).__name__}, not an array of numbers. Pass one batch as an array, or a list or dict "
                "of arrays; for a whole data set, use lrp.export."
            ) from None
    return array


def _holds_arrays(x: Nest) -> bool:
    """Whether a list is several inputs, rather than one input written as nested lists of numbers."""
    if isinstance(x, list | tuple):
        return bool(x) and _holds_arrays(x[0])
    return isinstance(x, Mapping) or (hasattr(x, "shape") and len(x.shape) > 0)


def _match(given: Nest, declared: Nest) -> list[keras.KerasTensor]:
    """The model's input for each leaf of `given`."""
    expected, named = nest.named(declared), nest.named(given)
    if isinstance(given, Mapping):
        by_name = expected if isinstance(declared, Mapping) else {x.name: x for x in expected.values()}
        required = {name for name, x in by_name.items() if not private_api.is_optional(x)}
        if required <= named.keys() <= by_name.keys():
            return [by_name[name] for name in named]
        raise Error(f"x has the keys {list(named)}, but the model's inputs are {list(by_name)}. Use those keys.")
    if len(named) == len(expected) and not (isinstance(declared, Mapping) and len(expected) > 1):
        return list(expected.values())
    if len(expected) == 1:
        raise Error(f"x is a list of {len(named)} arrays, but the model has one input. Make a batch with np.stack(x).")
    form = (
        f"dict with the keys {list(expected)}" if isinstance(declared, Mapping) else f"list of {len(expected)} arrays"
    )
    raise Error(f"The model has {len(expected)} inputs, and x does not match them. Pass a {form}.")


def _unless_inferred(symbol: keras.KerasTensor, x: np.ndarray) -> keras.KerasTensor:
    """A Sequential without an Input takes the whole shape of its first batch for one, but still runs on others."""
    if symbol is None or symbol.shape[0] is None or x.ndim != len(symbol.shape):
        return symbol
    return keras.KerasTensor((symbol.shape[0], *x.shape[1:]), symbol.dtype)


def _check(name: str, x: np.ndarray, symbol: keras.KerasTensor) -> tuple[int | None, ...] | None:
    """The declared shape, at the rank of x."""
    if x.ndim and not len(x):
        raise Error(f"{_called(name)} is an empty batch. Pass at least one sample.")
    no_numbers = x.dtype.kind in "cmM" or x.dtype.names is not None
    if no_numbers or (x.dtype.kind in "OSU" and symbol is not None and symbol.dtype != "string"):
        raise Error(f"{_called(name)} has dtype {x.dtype}. Pass real numbers; turn text into token ids first.")
    if symbol is None:
        if not x.ndim:
            raise Error(f"{_called(name)} has shape {x.shape}. Pass a batch of samples.")
        return None
    shape = tuple(symbol.shape)

    def fits(lengths: tuple[int, ...], wanted: tuple[int | None, ...]) -> bool:
        return len(lengths) == len(wanted) and all(w in (None, n) for n, w in zip(lengths, wanted, strict=True))

    # Keras adds or drops a last axis of length 1.
    for form in (shape, (*shape, 1), *([shape[:-1]] if shape[-1] == 1 else [])):
        if len(form) == x.ndim > 0 and fits(x.shape[1:], form[1:]):
            if form is not shape and None in shape[1:] and fits(x.shape, shape[1:]):
                break  # it could as well be one sample
            return form
    if fits(x.shape, shape[1:]):
        raise Error(f"{_called(name)} has shape {x.shape}, with no batch axis; the model takes {shape}. Pass x[None].")
    raise Error(f"{_called(name)} has shape {x.shape}, but the model takes {shape}. Pass a batch of that shape.")


def _dtype(model: keras.Layer, x: np.ndarray, symbol: keras.KerasTensor) -> str:
    if symbol is not None:
        return symbol.dtype
    if x.dtype.kind in "OSU":
        return "string"
    return str(x.dtype) if x.dtype.kind in "iub" else "float64" if model.compute_dtype == "float64" else "float32"


def _numpy_dtype(dtype: str) -> str:
    return {"string": "str", "float16": "float32", "bfloat16": "float32"}.get(dtype, dtype)


def _converted(name: str, x: np.ndarray, dtype: str) -> np.ndarray:
    """Floats may still have gaps, which `gaps.check` allows where the model fills them in."""
    if dtype == "string":
        return x
    with np.errstate(all="ignore"):
        result = x.astype(_numpy_dtype(dtype), copy=False)
        if result is x:
            return x
        if (np.isfinite(result) != np.isfinite(x)).any():
            raise Error(f"{_called(name)} has NaN or infinite values as {dtype}. Replace them with finite ones.")
    if result.dtype.kind in "iub" and not np.array_equal(result, x):
        raise Error(f"{_called(name)} has values that the model's {dtype} input cannot hold. Pass it as {dtype}.")
    return result


def _called(name: str) -> str:
    return f"The input {name!r}" if name else "x"
