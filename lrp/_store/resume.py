"""Going on with a store: making sure that it is this export's, and finding the samples that it still lacks."""

from collections.abc import Callable, Iterator

import numpy as np

from lrp._base.errors import Error, warn
from lrp._data.batch import Batch, join
from lrp._data.ranks import ranked
from lrp._data.samples import Run
from lrp._data.source import Source
from lrp._data.stream import Stream
from lrp._store.attributes import refusal
from lrp._store.matching import changed, match
from lrp._store.owned import check_room
from lrp._store.rewriting import rewrite
from lrp._store.store import RESULTS, Store, in_blocks, is_unset
from lrp._store.survey import survey

_RESCORED = 8  # samples
_SCORE_TOLERANCE = 1e-2  # relative; well above what another processor or mixed precision changes


class Remainder:
    """The samples that lack a map. The store is not touched until all that are finished have proved to be unchanged."""

    def __init__(
        self, store: Store, source: Source, stream: Stream, say: Callable[[str], None], are_files: bool
    ) -> None:
        self.store, self.source, self.stream, self._say = store, source, stream, say
        self.count = 0  # of the samples seen so far
        self._found, self._rescored = survey(store), False
        if are_files:
            self.done = self._follow_files()
        else:
            self.done = self._found.sound
            self._check_names()
            self._check_targets(np.where(self._found.finished, np.arange(len(store)), -1))
        self._runs = stream.runs(source) if are_files else self._checked_runs()

    def __iter__(self) -> Iterator[Run]:
        for run in self._runs:
            self.count = run.stop
            yield from run.where(~_part(self.done, run))

    def _follow_files(self) -> np.ndarray:
        """Give the store a row for each sample, in their order, and after those the maps whose samples are gone."""
        found, location = self._found, self.store.location
        matched = match(found, self.source, self.stream)
        known = matched.rows >= 0
        if name := changed(found, matched):
            raise self._refusal(_changed(name))
        if found.finished.any() and not known.any():
            raise self._refusal(f"other inputs (none of its {found.finished.sum()} finished samples is among these)")
        self._check_targets(matched.rows)
        finished = (part for run in self.stream.runs(self.source) for part in run.where(_part(known, run)))
        if first := next(finished, None):
            self._check(first, matched.rows)
        kept = matched.gone[found.sound[matched.gone]]
        rows = np.concatenate([matched.rows, kept])
        rows[rows >= 0] = np.where(found.sound[rows[rows >= 0]], rows[rows >= 0], -1)
        names = np.concatenate([matched.names, found.columns["source"][kept]])
        self._arrange(rows, names, len(rows), np.concatenate([matched.stamps, found.columns["stamp"][kept]]))
        if len(matched.gone):
            lost = len(matched.gone) - len(kept)
            warn(
                f"{len(matched.gone):,} finished samples, such as {found.columns['source'][matched.gone[0]]}, are no "
                f"longer among the inputs. Their maps are kept in {location}, from index {len(known)} on"
                + f", but for {lost:,} that were damaged" * bool(lost)
                + ". For a store without them, export with --overwrite."
            )
        return rows[: len(known)] >= 0

    def _checked_runs(self) -> Iterator[Run]:
        """Samples from Python are known by their index, and an iterable can be compared only as it goes by."""
        expected, finished = self.store.attributes["samples"], self._found.finished
        unchecked = int(np.flatnonzero(finished)[-1]) + 1 if finished.any() else 0
        if self.source.count is None and expected is not None and unchecked:
            unchecked = expected + 1  # only its end shows that an iterable has kept its length
        rows, held, seen = np.arange(len(finished)), list[Run](), 0

        def counted() -> Iterator[Run]:
            nonlocal seen
            for run in self.stream.runs(self.source):
                if expected is not None and run.stop > expected:
                    raise self._refusal(f"other inputs ({expected} samples, and now more)")
                seen = run.stop
                yield run
            if seen < len(rows):
                raise self._refusal(f"other inputs ({len(rows)} samples, and now {seen})")

        runs = counted()
        while seen < unchecked and (run := next(runs, None)):
            for part in run.where(_part(finished, run)):
                self._check(part, rows)
            held += run.where(~_part(self.done, run))
        names = self._found.columns["source"].copy()
        if expected is not None:
            top = self.stream.question.top
            names[names == ""] = [ranked(str(row // top), row, top) for row in rows[names == ""]]
        self._arrange(np.where(self.done, rows, -1), names, expected, self._found.columns["stamp"])
        yield from held
        self.count = seen
        yield from runs

    def _arrange(self, rows: np.ndarray, names: np.ndarray, samples: int | None, stamps: np.ndarray) -> None:
        """Rewrite the store if it is damaged, if its samples have changed, or if its dimensions have no names."""
        store, found, done = self.store, self._found, rows >= 0
        old = found.columns
        labels, class_names = self._labels(rows)
        if (
            found.is_intact
            and (labels is None or np.array_equal(labels[done], old["label"][rows[done]]))
            and class_names == store.attributes.get("class_names")
            and np.array_equal(names, old["source"])
            and np.array_equal(rows[done], np.flatnonzero(done))
            and not (is_unset("stamp", old["stamp"]) & (stamps != 0) & done).any()
            and store.names_dimensions
        ):
            return
        if not store.maps:
            check_room(store.location, {**store.attributes, "samples": len(rows)}, names)
        self._say(f"{'Rearranging' if found.is_intact else 'Repairing'} {store.location}")
        columns = {"source": names, "stamp": np.where(done, stamps, 0), "done": done}
        for name in old.keys() & {"digest", *RESULTS}:
            columns[name] = np.full(len(rows), store.columns[name].fill_value, old[name].dtype)
            columns[name][done] = old[name][rows[done]]
        if labels is not None:
            columns["label"], store.attributes["class_names"] = labels, class_names
        rewrite(store, rows, columns, samples)

    def _labels(self, rows: np.ndarray) -> tuple[np.ndarray | None, list[str] | None]:
        """Labels may be corrected, since no map depends on them. A sample that is gone keeps its class."""
        given, names = self.stream.question.labels, self.stream.question.class_names
        if given is None:
            return None, names
        kept = self._found.columns["label"][rows[len(given) :]].tolist()
        if names and (earlier := self.store.attributes.get("class_names")):
            names = list(dict.fromkeys([*names, *(earlier[label] for label in kept)]))
            kept = [names.index(earlier[label]) for label in kept]
        return np.where(rows >= 0, [*given[: len(rows)], *kept], -1), names

    def _check(self, run: Run, rows: np.ndarray) -> None:
        """Read finished samples again; `rows` has the store's row for each of the inputs."""
        for batch in join(self.stream.reader.read(run)):
            stored = self._found.columns["digest"][rows[batch.index]]
            differs = (batch.digest != stored) & ~is_unset("digest", stored)
            if batch.failed or differs.any():
                raise self._refusal(_changed(batch.source[differs.argmax()]))
            if not self._rescored:
                self._check_scores(batch[:_RESCORED], rows)

    def _check_scores(self, batch: Batch, rows: np.ndarray) -> None:
        """Equal weights do not make an equal model: an activation may differ, for one."""
        self._rescored = True
        for result in self.stream.explainer.explain(batch):
            stored = self._found.columns["score"][rows[result.index]]  # NaN where it is lost, which passes
            margin = _SCORE_TOLERANCE * np.abs(stored).max() + 1e-5
            if result.failed or np.abs(result.score - stored).max() > margin:
                raise self._refusal("another model (its weights are the same, but its outputs are not)")

    def _check_targets(self, rows: np.ndarray) -> None:
        wanted, index = self.stream.question.target, np.flatnonzero(rows >= 0)
        if isinstance(wanted, np.ndarray) and len(index):
            stored = self._found.columns["target"][rows[index]]
            if index[-1] >= len(wanted) or ((stored != wanted[index]) & ~is_unset("target", stored)).any():
                raise self._refusal("other targets")

    def _check_names(self) -> None:
        store, was, now = self.store, self.store.attributes["samples"], self.source.count
        if now is not None and (len(store) > now or was not in (None, now)):
            raise self._refusal(f"other inputs ({len(store)} samples, and now {now})")
        for start, names in in_blocks(self.source.names()):
            for stored, name in zip(self._found.columns["source"][start : start + len(names)], names, strict=False):
                if stored and stored != name:
                    raise self._refusal(f"other inputs ({stored} where there is now {name})")

    def _refusal(self, difference: str) -> Error:
        return refusal(self.store.location, difference)


def _part(mask: np.ndarray, run: Run) -> np.ndarray:
    """A mask over the samples, for those of a run; false beyond its end."""
    part = np.zeros(len(run), bool)
    part[: max(0, len(mask) - run.first)] = mask[run.first : run.stop]
    return part


def _changed(name: str) -> str:
    return f"other inputs (sample {name} has changed, or its preprocessing has)"
