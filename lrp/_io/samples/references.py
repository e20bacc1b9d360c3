"""What the samples are compared with. It is given, read and preprocessed as they are."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from lrp._base import nest
from lrp._base.errors import Error
from lrp._io.batch import Arrays, join
from lrp._io.driver import Options
from lrp._io.messages import abridged
from lrp._io.samples import frames
from lrp._io.samples.collection import Samples, list_files, open_as
from lrp._io.samples.ordering import Order, order_of
from lrp._io.samples.origins import cut
from lrp._io.samples.reading import Reader
from lrp._io.samples.spec import same_names

_TRIALS = 1000  # samples that may be unreadable before the first that shows their shape


@dataclass(frozen=True)
class ReferenceReader:
    model: object
    source: Samples
    reader: Reader
    say: Callable[[str], None]
    options: Options = None
    opened: list[Samples] = field(default_factory=list)  # the references that have been read

    def baseline(self, given: object) -> Arrays | float | None:
        """A number, one sample, or one for each."""
        if isinstance(given, np.ndarray) and not given.ndim:
            given = given.item()
        if given is None:
            return None
        if isinstance(given, Real):
            return self._filled(float(given))
        is_empty_text = isinstance(given, str) and not given  # any other string is a path
        rows = self._read("baseline", np.array([given]) if is_empty_text else given)
        count, source = len(next(iter(rows.values()))), self.source
        # Files may be added or renamed before an export resumes, and would then meet other baselines.
        if count > 1 and (count != source.count or any(origin.is_file for origin in source.origins)):
            raise Error(
                f"The baseline has {count} samples. Give one, or for inputs that are arrays one for each sample; "
                "for the mean over many, use --background."
            )
        if count > 1 and self.opened[-1].count is None and order_of(given) is Order.SHUFFLED:
            raise Error(
                "The baseline is a data set that shuffles or changes its samples, so they would meet the wrong inputs. "
                "Give an array with a row for each sample; for the mean over many, use --background."
            )
        return rows

    def background(self, given: object) -> Arrays | None:
        return None if given is None else self._read("background", given)

    def _filled(self, number: float) -> Arrays | float:
        how = self.reader.preprocessing
        if how.function is not None:
            raise Error("A preprocessing function takes samples, not a number. Give the baseline as one sample.")
        if how.name in ("none", "model") or not (first := self._first()):
            return number
        return {name: how.scale(np.full_like(x, number)) for name, x in first.items()}

    def _first(self) -> Arrays:
        """Empty if no sample can be read, which is reported later."""
        batches = (batch for run in islice(cut(self.source.preview(), 1), _TRIALS) for batch in self.reader.read(run))
        return next((batch.inputs for batch in batches if not batch.failed), {})

    def _read(self, what: str, given: object) -> Arrays:
        try:
            return self._arrays(given)
        except Error as error:
            raise Error(f"The {what} cannot be used. {error}") from error

    def _arrays(self, given: Any) -> Arrays:
        reader, features = self.reader, self.source.features
        is_silent = any(spec.shape is None for spec in reader.specs) and not reader.preprocessing.function
        if is_silent and (first := self._first()):  # only a sample's rank tells one reference from many
            specs = (replace(spec, shape=(None,) * (first[spec.name].ndim - 1)) for spec in reader.specs)
            reader = replace(reader, specs=tuple(specs))
        if nest.is_pandas(given, "Series") and features:
            given = given.to_frame().T.infer_objects()
        if nest.is_pandas(given) and features:
            given = frames.picked(given, features)
        elif isinstance(given, list | tuple) and given and all(isinstance(value, Real) for value in given):
            given = np.array(given)
        listed = list_files(given, self.model, (), self.options)
        source = open_as(listed, reader.specs, None, self.source.hints, self.say)
        self.opened.append(source)
        if features and source.features and not same_names(features, source.features):
            raise Error(
                f"It has the columns {abridged(source.features)}, and the inputs have {abridged(features)}. "
                "Give both the same."
            )
        if source.passed_over:
            self.say(f"Among the references: {source.passed_over}")
        batches = [batch for run in cut(source.ranges(), 4096) for batch in reader.read(run)]
        if failed := next((batch for batch in batches if batch.failed), None):
            raise Error(f"{failed.source[0]}: {failed.error[0]}")
        if len(joined := list(join(batches))) != 1:
            raise Error("Its samples differ in shape, or it has none. Give samples shaped like the inputs.")
        return joined[0].inputs
