"""Make sure that the finished samples of a store are still what this export would write."""

from collections.abc import Iterable
from contextlib import closing

import numpy as np

from lrp._base.errors import Error
from lrp._export import classes
from lrp._export.pipeline import Pipeline
from lrp._export.resume.results import first_other_map, has_other_scores
from lrp._export.resume.settings import is_objective_in_doubt, refusal
from lrp._io.batch import Batch, join
from lrp._io.samples.origins import SampleRange
from lrp._io.store.attributes import Attributes
from lrp._io.store.store import Store
from lrp._io.store.survey import Survey

_EXPLAINED_AGAIN = 8  # samples, where the attributes show that the same code made the store


class Verifier:
    """A Verifier reads and explains finished samples again, and refuses the store if they have changed.

    Another release of lrp may give other numbers for any sample, for reasons that no attribute records. So may a
    target whose code cannot be compared. Then all finished samples are explained again, and otherwise only a few.

    In each method, `rows` has the store's row for each of the present samples, or -1.

    Attributes:
        doubt: what may have changed unseen, as the words for a message. It is empty if nothing can have.
    """

    def __init__(self, store: Store, found: Survey, pipeline: Pipeline, attributes: Attributes) -> None:
        """`attributes` are those that a new store would get."""
        self._store = store
        self._found = found
        self._pipeline = pipeline
        self._has_compared = False
        release = store.attributes["versions"]["lrp"]
        self.is_other_release = release != attributes["versions"]["lrp"]
        self.doubt = ""
        if self.is_other_release:
            self.doubt = f"lrp {release}"
        elif is_objective_in_doubt(store.attributes, attributes):
            self.doubt = "another target"

    def check(self, part: SampleRange, rows: np.ndarray) -> None:
        """Read finished samples again, and explain as many of them as is needed."""
        if self.doubt:
            self.compare([part], rows)
            return
        for batch in join(self._pipeline.reader.read(part)):
            self._check_digests(batch, rows)
        if not self._has_compared:  # Equal weights do not make an equal model: an activation may differ, for one.
            self._has_compared = True
            self.compare([part[:_EXPLAINED_AGAIN]], rows)

    def compare(self, ranges: Iterable[SampleRange], rows: np.ndarray) -> None:
        """Explain finished samples again, and refuse the store unless it holds the same results."""
        with closing(self._pipeline.explain(ranges)) as explained:
            for batch in (batch for batches in explained for batch in batches):
                if batch.failed:
                    raise self.refusal(f"a map of {batch.source[0]}, which now fails ({batch.error[0]})")
                self._check_digests(batch, rows)
                self._check_results(batch, rows[batch.index])

    def check_targets(self, rows: np.ndarray) -> None:
        """Refuse the store if a list would now give a finished sample another target."""
        question = self._pipeline.explainer.question
        index = np.flatnonzero(rows >= 0)
        wanted = classes.listed_targets(question)
        if wanted is None:
            # Of an objective's own arrays, the store has only a hash. So they must stay with the same samples.
            if classes.per_sample_arrays(question) and (rows[index] != index).any():
                raise self.refusal("other targets (the files have another order, and the target's arrays have not)")
        elif len(index):
            stored = self._found.columns["target"][rows[index]]
            if index[-1] >= len(wanted) or ((stored != wanted[index]) & ~self._store.is_unset("target", stored)).any():
                raise self.refusal("other targets")

    def changed(self, name: str) -> Error:
        """Return the error for a finished sample that now has other values."""
        if self.is_other_release:
            return self.refusal(
                f"{self.doubt} or other inputs (sample {name} has changed, or is now read or scaled otherwise)"
            )
        return self.refusal(f"other inputs (sample {name} has changed, or its preprocessing has)")

    def refusal(self, difference: str) -> Error:
        return refusal(self._store.location, difference)

    def _check_digests(self, batch: Batch, rows: np.ndarray) -> None:
        stored = self._found.columns["digest"][rows[batch.index]]
        differs = (batch.digest != stored) & ~self._store.is_unset("digest", stored)
        if batch.failed or differs.any():
            raise self.changed(batch.source[differs.argmax()])

    def _check_results(self, batch: Batch, rows_of_batch: np.ndarray) -> None:
        cause = f"{self.doubt} or " if self.doubt else ""
        if has_other_scores(self._store, self._found, batch, rows_of_batch):
            raise self.refusal(f"{cause}another model (its weights are the same, but its outputs are not)")
        name = first_other_map(self._store, self._found, batch, rows_of_batch, strict=bool(self.doubt))
        if name:
            raise self.refusal(f"{cause}other rules (sample {name} now gets another map)")
