"""Read the references that the samples are compared with. They are given and preprocessed as the samples are."""

from dataclasses import dataclass, field, replace
from itertools import islice
from numbers import Real

import numpy as np

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._io.batch import Arrays, join
from lrp._io.driver import Options
from lrp._io.messages import Say, abridged
from lrp._io.samples import frames
from lrp._io.samples.collection import Samples, list_files, open_as
from lrp._io.samples.ordering import Order, order_of
from lrp._io.samples.origins import cut
from lrp._io.samples.reading import Reader
from lrp._io.samples.spec import same_names

_TRIALS = 1000  # samples that may be unreadable before the first that shows their shape


@dataclass(frozen=True)
class ReferenceReader:
    """A ReferenceReader reads the baseline or the background of these samples."""

    model: object
    samples: Samples
    reader: Reader
    say: Say
    options: Options = None
    opened: list[Samples] = field(default_factory=list)  # the references that have been read

    def baseline(self, given: object) -> Arrays | float | None:
        """Read a baseline, which is a number, one sample, or one for each sample."""
        if isinstance(given, np.ndarray) and not given.ndim:
            given = given.item()
        if given is None:
            return None
        if isinstance(given, Real):
            return self._filled(float(given))
        is_empty_text = isinstance(given, str) and not given  # any other string is a path
        rows = self._read("baseline", np.array([given]) if is_empty_text else given)
        count = len(next(iter(rows.values())))
        # Files may be added or renamed before an export resumes, and would then meet other baselines.
        if count > 1 and (count != self.samples.count or any(origin.is_file for origin in self.samples.origins)):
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
        """Scale a number as the samples are, which may give each colour another value."""
        how = self.reader.preprocessing
        if how.function is not None:
            raise Error("A preprocessing function takes samples, not a number. Give the baseline as one sample.")
        first = {} if how.name in ("none", "model") else self._first()
        if not first:
            return number
        return {name: how.scale(np.full_like(x, number)) for name, x in first.items()}

    def _first(self) -> Arrays:
        """Return the first usable sample. If none can be read, it is empty, and that is reported later."""
        batches = (
            batch for part in islice(cut(self.samples.preview(), 1), _TRIALS) for batch in self.reader.read(part)
        )
        return next((batch.inputs for batch in batches if not batch.failed), {})

    def _read(self, what: str, given: object) -> Arrays:
        try:
            return self._arrays(given)
        except Error as error:
            raise Error(f"The {what} cannot be used. {error}") from error

    def _arrays(self, given: Nest) -> Arrays:
        reader = self.reader
        features = self.samples.features
        has_no_shape = any(spec.shape is None for spec in reader.specs) and not reader.preprocessing.function
        first = self._first() if has_no_shape else {}
        if first:  # only a sample's rank tells one reference from many
            specs = (replace(spec, shape=(None,) * (first[spec.name].ndim - 1)) for spec in reader.specs)
            reader = replace(reader, specs=tuple(specs))
        if nest.is_pandas(given, "Series") and features:
            given = given.to_frame().T.infer_objects()
        if nest.is_pandas(given) and features:
            given = frames.picked(given, features)
        elif isinstance(given, list | tuple) and given and all(isinstance(value, Real) for value in given):
            given = np.array(given)
        listed = list_files(given, self.model, (), self.options)
        references = open_as(listed, reader.specs, None, self.samples.hints, self.say)
        self.opened.append(references)
        if features and references.features and not same_names(features, references.features):
            raise Error(
                f"It has the columns {abridged(references.features)}, and the inputs have {abridged(features)}. "
                "Give both the same."
            )
        if references.passed_over:
            self.say(f"Among the references: {references.passed_over}")
        batches = [batch for part in cut(references.ranges(), 4096) for batch in reader.read(part)]
        failed = next((batch for batch in batches if batch.failed), None)
        if failed:
            raise Error(f"{failed.source[0]}: {failed.error[0]}")
        joined = list(join(batches))
        if len(joined) != 1:
            raise Error("Its samples differ in shape, or it has none. Give samples shaped like the inputs.")
        return joined[0].inputs
