"""Read a range of samples into what the model takes. One sample's fault never touches another."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lrp._base.errors import Error
from lrp._io.batch import Arrays, Batch, Shape, non_finite
from lrp._io.driver import UnreachableError
from lrp._io.messages import reason
from lrp._io.samples import masked
from lrp._io.samples.labels import NO_CLASS
from lrp._io.samples.origins import SampleRange
from lrp._io.samples.preprocessing import Preprocessing
from lrp._io.samples.spec import Spec

_NO_LABEL = "The data set yields no class with this sample. Let it yield (x, y), with y as class numbers or one-hot."
_HIDDEN = "The sample has masked values, which the model would see. Fill them in, as with x.filled(value)."


@dataclass(frozen=True)
class Reader:
    """A Reader reads, preprocesses and checks samples."""

    specs: tuple[Spec, ...]
    preprocessing: Preprocessing
    store_shapes: dict[str, Shape] | None = None  # where the output needs every sample to have the same
    top: int = 1  # rows for each sample
    takes_labels: bool = False  # whether each sample needs the class that its data set yields with it

    def read(self, part: SampleRange) -> list[Batch]:
        """Return the usable samples, and apart from them those that have failed."""
        unread = Batch.of(range(part.first, part.stop), part.names)
        try:
            stamp = part.origin.stamp()  # first, so that a change during the reading shows later
            rows = part.origin.read(part.rows)
            hidden = [row for array in rows.arrays.values() for row in masked.rows_with_hidden_values(array)]
        except UnreachableError:
            raise
        except Exception as error:
            if len(part) == 1 or isinstance(error, Error):
                return [unread.fail(reason(error))]
            return self.read(part[: len(part) // 2]) + self.read(part[len(part) // 2 :])
        unread.geometry.fill(rows.geometry)
        inputs = {name: np.asarray(array) for name, array in rows.arrays.items()}
        raw = replace(unread, stamp=np.full(len(part), stamp), inputs=inputs)
        problems = dict.fromkeys(hidden, _HIDDEN) | rows.problems
        if self.takes_labels:
            raw = replace(raw, label=raw.label if rows.labels is None else rows.labels)
            problems = dict.fromkeys(np.flatnonzero(raw.label == NO_CLASS).tolist(), _NO_LABEL) | problems
        return [ready for batch in raw.split_off(problems) for ready in self._prepare(batch)]

    def _prepare(self, batch: Batch) -> Iterator[Batch]:
        if batch.failed:
            yield batch
        elif self.preprocessing.function and len(batch) > 1:
            for sample in batch.split(1):
                yield from self._prepare(sample)
        else:
            try:
                arrays = self._preprocess({spec.name: _values(batch.inputs[spec.name], spec) for spec in self.specs})
                for spec in self.specs:
                    self._check_shape(arrays[spec.name].shape[1:], spec)
                yield from self._checked(batch, arrays)
            except Exception as error:
                if len(batch) > 1 and any(array.dtype == object for array in batch.inputs.values()):  # a gap in text
                    yield from (each for sample in batch.split(1) for each in self._prepare(sample))
                else:
                    yield batch.fail(reason(error))

    def _preprocess(self, arrays: Arrays) -> Arrays:
        function = self.preprocessing.function
        if function is None:
            return {name: self.preprocessing.scale(array) for name, array in arrays.items()}
        # The function gets copies, since many of them work in place.
        sample = {name: np.array(array[0]) for name, array in arrays.items()}
        results = function(sample) if len(sample) > 1 else dict.fromkeys(sample, function(*sample.values()))
        arrays = {spec.name: masked.as_array(results[spec.name]).copy() for spec in self.specs}
        if any(map(masked.hides_values, arrays.values())):
            raise Error("The preprocessing function returns masked values. Let it fill them in, with .filled(value).")
        return {spec.name: _values(arrays[spec.name][None], spec) for spec in self.specs}

    def _check_shape(self, shape: Shape, spec: Spec) -> None:
        what = f"The input '{spec.name}'" if spec.name else "The sample"
        if spec.fit(shape) is None or 0 in shape:
            raise Error(f"{what} has shape {shape}, but the model takes {spec.shape}. Resize it, or use --preprocess.")
        if self.store_shapes is not None and shape != self.store_shapes[spec.name]:
            raise Error(
                f"{what} has shape {shape}, but the store's samples have {self.store_shapes[spec.name]}. "
                "Give images one size with --size, or allow different shapes with --format npy."
            )

    def _checked(self, batch: Batch, arrays: Arrays) -> list[Batch]:
        """Cast the samples to the model's types, and give them their digests."""
        problems: dict[int, str] = {}
        inputs = {}
        for spec in self.specs:
            array = arrays[spec.name]
            with np.errstate(invalid="ignore", over="ignore"):
                cast = np.ascontiguousarray(array, spec.dtype).reshape(array.shape)
            inputs[spec.name] = cast
            if cast.dtype.kind != "f" and cast.dtype != array.dtype:
                changed = np.flatnonzero((cast != array).reshape(len(array), -1).any(1)).tolist()
                problems |= dict.fromkeys(changed, f"The model takes {cast.dtype}. Give whole numbers in its range.")
        problems |= dict.fromkeys(non_finite(inputs.values()), "The sample has NaN or infinite values. Replace them.")
        digests = _digests(list(inputs.values())) ^ (batch.index % self.top)  # one rank must not pass for another
        digests ^= (batch.label - NO_CLASS) << 32  # nor one label that a data set yields
        return replace(batch, digest=digests, inputs=inputs).split_off(problems)


def _values(array: np.ndarray, spec: Spec) -> np.ndarray:
    """Return the array as floats where the model takes floats, with a lone channel's axis added."""
    if spec.is_text or (spec.dtype is None and array.dtype.kind in "OSU"):
        array = np.vectorize(_text, [object])(array)
    elif array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise Error(f"The sample holds {array.dtype}, not real numbers. Give numbers.")
    if spec.dtype is not None and np.dtype(spec.dtype).kind == "f" and array.dtype != np.float64:
        array = array.astype(spec.dtype, copy=False)
    shape = spec.fit(array.shape[1:])
    return array if shape is None else array.reshape(len(array), *shape)


def _text(value: object) -> str:
    if not isinstance(value, str | bytes):
        raise Error(f"The sample holds {value!r} where the model takes text. Give strings.")
    return value.decode() if isinstance(value, bytes) else str(value)


def _digests(arrays: list[np.ndarray]) -> np.ndarray:
    """Return for each sample the first eight bytes of the SHA-256 of its values."""
    samples = zip(*map(_as_bytes, arrays), strict=True)
    return np.frombuffer(b"".join([hashlib.sha256(b"".join(parts)).digest()[:8] for parts in samples]), "<i8")


def _as_bytes(array: np.ndarray) -> list[bytes]:
    rows = array.reshape(len(array), -1)
    return [json.dumps(row.tolist()).encode() if array.dtype == object else row.tobytes() for row in rows]
