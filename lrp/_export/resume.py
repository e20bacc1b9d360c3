"""Going on with a store: making sure that it is this export's, and finding the samples that it still lacks."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lrp._errors import Error
from lrp._export.batch import Batch, join
from lrp._export.job import Job, rules_in
from lrp._export.store import Store, in_blocks
from lrp._export.writers import FileWriter, writer_for
from lrp._readers.origin import Run

_RESCORED = 8  # samples
_SCORE_TOLERANCE = 1e-2  # relative; well above what another processor or mixed precision changes


def check_settings(store: Store, job: Job, attributes: dict[str, Any]) -> None:
    for what, (was, now) in _settings(store.attributes, attributes).items():
        if was != now:
            shown = f" ({was}, and now {now})" if len(f"{was}{now}") < 100 else ""
            raise _refusal(store, what + shown)
    was, now = store.attributes["samples"], job.source.count
    if now is not None and (len(store) > now or was not in (None, now)):
        raise _refusal(store, f"other inputs ({len(store)} samples, and now {now})")
    for start, names in in_blocks(job.source.names()):
        for stored, name in zip(store.columns["source"][start : start + len(names)], names, strict=False):
            if stored and stored != name:
                raise _refusal(store, f"other inputs ({stored} where there is now {name})")


class Remainder:
    """The samples that are not done. None is handed out until all that are done have proved to be unchanged."""

    def __init__(self, store: Store, job: Job) -> None:
        self.store, self.job = store, job
        self.done = _really_done(store)
        self.count = 0  # of the samples seen so far
        self._rescored = False
        if self.done.any():
            self._digests, self._stamps = store.columns["digest"][:], store.columns["stamp"][:]
            self._check_targets()

    def __iter__(self) -> Iterator[Run]:
        expected = self.store.attributes["samples"]
        unchecked = int(np.flatnonzero(self.done)[-1]) + 1 if self.done.any() else 0
        if self.job.source.count is None and expected is not None and unchecked:
            unchecked = expected + 1  # only its end shows that an iterable has kept its length
        length, held = len(self.store), list[Run]()
        for run in self.job.runs():
            self.count = run.stop
            if expected is not None and run.stop > expected:
                raise _refusal(self.store, f"other inputs ({expected} samples, and now more)")
            if run.first >= unchecked:
                yield run
                continue
            done = np.zeros(len(run), bool)
            done[: max(0, len(self.done) - run.first)] = self.done[run.first : run.stop]
            for finished in run.where(done):
                self._check(finished)
            held += run.where(~done)
            if run.stop >= unchecked:
                yield from held
                held = []
        if self.count < length:
            raise _refusal(self.store, f"other inputs ({length} samples, and now {self.count})")
        yield from held

    def _check(self, run: Run) -> None:
        """A file that has not been touched is not read again, except the first, to test the reading and the model."""
        try:
            stamp = run.origin.stamp()
        except OSError:
            stamp = 0
        if self._rescored and stamp and (self._stamps[run.first : run.stop] == stamp).all():
            return
        for batch in join(self.job.reader.read(run)):
            changed = (
                np.arange(len(batch))
                if batch.failed
                else np.flatnonzero(batch.facts["digest"] != self._digests[batch.index])
            )
            if len(changed):
                source = batch.facts["source"][changed[0]]
                raise _refusal(self.store, f"other inputs (sample {source} has changed, or its preprocessing has)")
            if not self._rescored:
                self._check_scores(batch[:_RESCORED])

    def _check_scores(self, batch: Batch) -> None:
        """Equal weights do not make an equal model: an activation may differ, for one."""
        self._rescored = True
        for result in self.job.explainer.explain(batch):
            stored = self.store.columns["score"].oindex[result.index]
            margin = _SCORE_TOLERANCE * np.abs(stored).max() + 1e-5
            if result.failed or np.abs(result.facts["score"] - stored).max() > margin:
                raise _refusal(self.store, "another model (its weights are the same, but its outputs are not)")

    def _check_targets(self) -> None:
        wanted = self.job.explainer.target
        if isinstance(wanted, np.ndarray):
            index = np.flatnonzero(self.done)
            if index[-1] >= len(wanted) or (self.store.columns["target"][:][index] != wanted[index]).any():
                raise _refusal(self.store, "other targets")


def _really_done(store: Store) -> np.ndarray:
    """A map's file that has been deleted is written again."""
    done, writer = store.columns["done"][:], writer_for(store)
    if isinstance(writer, FileWriter) and done.any():
        present = set(store.place.entries())
        for start, sources in store.blocks("source"):
            done[start : start + len(sources)] &= [writer.name(*each) in present for each in enumerate(sources, start)]
    return done


def _settings(*both: dict[str, Any]) -> dict[str, list[Any]]:
    # Settling an ambiguous table is a repair, as long as the samples that are done read as before.
    settled = [name for name in ("decimal", "header") if both[0]["preprocessing"][name] is None]
    return {
        "another format": [each["format"] for each in both],
        "another model": [[each["model"]["weights_sha256"], each["input_names"]] for each in both],
        "other rules": [rules_in(each["plan"]) for each in both],
        "another target": [_given(each["explained"]) for each in both],
        "other preprocessing": [_given(each["preprocessing"], "meaning", *settled) for each in both],
        "another choice of keeping the inputs": [each["keeps_inputs"] for each in both],
    }


def _given(settings: dict[str, Any], *ignored: str) -> str:
    given = {key: value for key, value in settings.items() if value is not None and key not in ignored}
    return ", ".join(f"{key} {value}" for key, value in given.items()).removeprefix("name ")


def _refusal(store: Store, difference: str) -> Error:
    return Error(
        f"{store.place} was made with {difference}, so it is left as it is. "
        "Choose another --out, or replace it with --overwrite (overwrite=True in Python)."
    )
