"""Going on with a store: making sure that it is this export's, and finding the samples that it still lacks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import cast

import numpy as np

from lrp._base.errors import Error, warn
from lrp._base.urls import without_secrets
from lrp._export.comparing import first_other_map, has_other_scores
from lrp._export.matching import changed, match
from lrp._export.stream import Stream
from lrp._io.samples.batch import Batch, join
from lrp._io.samples.ranks import ranked
from lrp._io.samples.samples import Run, abridged
from lrp._io.samples.source import Source
from lrp._io.store.attributes import Attributes, plan_of, refusal
from lrp._io.store.owned import check_room
from lrp._io.store.rewriting import rewrite
from lrp._io.store.store import RESULTS, Store, in_blocks, is_unset
from lrp._io.store.survey import survey

_EXPLAINED_AGAIN = 8  # samples, where the store is this release's own


class Remainder:
    """The samples that lack a map. The store is not touched until all that are finished have proved to be unchanged.

    Another release of lrp may give other numbers for any sample, for reasons that no attribute records. So all the
    finished samples of its stores are explained again and compared. After that, the store counts as this release's.
    """

    def __init__(
        self,
        store: Store,
        source: Source,
        stream: Stream,
        attributes: Attributes,
        say: Callable[[str], None],
        *,
        are_files: bool,
        labels_from_folders: bool,
    ) -> None:
        """`attributes` are those that a new store would get."""
        self.store = store
        self.source = source
        self.stream = stream
        self.count = 0  # of the samples seen so far
        self._attributes = attributes
        self._say = say
        self._labels_from_folders = labels_from_folders
        self._found = survey(store)
        self._has_compared = False
        self._release = store.attributes["versions"]["lrp"]
        self._is_other_release = self._release != attributes["versions"]["lrp"]
        if self._is_other_release and self._found.finished.any():
            say(f"Comparing the {self._found.finished.sum():,} maps that lrp {self._release} made with this release's")
        if store.attributes["versions"] != attributes["versions"]:  # Other libraries may read a file otherwise.
            self._found.columns["stamp"][:] = 0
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
            raise self._refusal(self._changed(name))
        if found.finished.any() and not known.any():
            raise self._refusal(f"other inputs (none of its {found.finished.sum()} finished samples is among these)")
        self._check_targets(matched.rows)
        finished = (part for run in self.stream.runs(self.source) for part in run.where(_part(known, run)))
        kept = matched.gone[found.sound[matched.gone]]
        if self._is_other_release and len(kept):
            gone = without_secrets(found.columns["source"][kept[0]])
            raise self._refusal(
                f"lrp {self._release}, and its map of {gone} cannot be checked, since that file is gone"
            )
        if self._is_other_release:
            self._compare(finished, matched.rows)
        elif first := next(finished, None):
            self._check(first, matched.rows)
        rows = np.concatenate([matched.rows, kept])
        rows[rows >= 0] = np.where(found.sound[rows[rows >= 0]], rows[rows >= 0], -1)
        names = np.concatenate([matched.names, found.columns["source"][kept]])
        self._arrange(rows, names, len(rows), np.concatenate([matched.stamps, found.columns["stamp"][kept]]))
        self._adopt()
        if len(matched.gone):
            lost = len(matched.gone) - len(kept)
            but = f", but for {lost:,} that were damaged" if lost else ""
            warn(
                f"{len(matched.gone):,} finished samples, such as {found.columns['source'][matched.gone[0]]}, are no "
                f"longer among the inputs. Their maps are kept in {location}, from index {len(known)} on{but}. "
                "For a store without them, export with --overwrite."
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
        self._adopt()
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
            columns["label"] = labels
        store.attributes["class_names"] = class_names
        rewrite(store, rows, columns, samples)

    def _adopt(self) -> None:
        """Note the versions that go on with the store, and how its first image or sound is read, if it had none."""
        was, now = self.store.attributes, self._attributes
        preprocessing = dict(was["preprocessing"])
        for name in ("resize", "sampling_rate"):
            if now["preprocessing"].get(name) and not preprocessing.get(name):
                preprocessing |= {name: now["preprocessing"][name], "meaning": now["preprocessing"]["meaning"]}
        adopted = {"versions": now["versions"], "plan": plan_of(was), "preprocessing": preprocessing}
        self.store.update_attributes(cast(Attributes, {**now, **was, **adopted}))

    def _labels(self, rows: np.ndarray) -> tuple[np.ndarray | None, list[str] | None]:
        """Labels may be corrected, since no map depends on them. A sample that is gone keeps its class."""
        given, names = self.stream.question.labels, self.stream.question.class_names
        if given is None:
            return None, names
        stored = self._found.columns["label"][rows[rows >= 0]]
        labels = np.full(len(rows), -1)
        labels[rows >= 0] = stored
        labels[: len(given)] = np.where(rows[: len(given)] >= 0, given[: len(rows)], -1)
        earlier = self.store.attributes.get("class_names")
        are_counted = names is not None or self._labels_from_folders  # Otherwise the user has given the numbers.
        # Release 0.1.0 counted folders or words for only some of the classes, which the whole list now corrects.
        completes = self._is_other_release and earlier and names and set(earlier) < set(names)
        if are_counted and names != earlier and not completes:
            is_gone = np.flatnonzero(rows >= 0) >= len(given)
            if _are_counted_otherwise(earlier or [], names or [], stored, labels[rows >= 0], is_gone):
                raise Error(
                    f"{self.store.location} has the classes {abridged(earlier or ['0', '1', '...'])}, and now they are "
                    f"{abridged(names or ['0', '1', '...'])}. That would give its samples other labels, so it is left "
                    "as it is. Put the classes back as they were, give --labels a file of the classes' numbers, or "
                    "replace the store with --overwrite (overwrite=True in Python)."
                )
        return labels, names

    def _check(self, run: Run, rows: np.ndarray) -> None:
        """Read finished samples again, and explain some. `rows` has the store's row for each of the inputs."""
        if self._is_other_release:
            self._compare([run], rows)
            return
        for batch in join(self.stream.reader.read(run)):
            self._check_digests(batch, rows)
        if not self._has_compared:  # Equal weights do not make an equal model: an activation may differ, for one.
            self._has_compared = True
            self._compare([run[:_EXPLAINED_AGAIN]], rows)

    def _check_digests(self, batch: Batch, rows: np.ndarray) -> None:
        stored = self._found.columns["digest"][rows[batch.index]]
        differs = (batch.digest != stored) & ~is_unset("digest", stored)
        if batch.failed or differs.any():
            raise self._refusal(self._changed(batch.source[differs.argmax()]))

    def _compare(self, runs: Iterable[Run], rows: np.ndarray) -> None:
        """Explain finished samples again, and refuse the store unless it holds the same results."""
        with closing(self.stream.explain(runs)) as groups:
            for batch in (batch for group in groups for batch in group):
                if batch.failed:
                    raise self._refusal(f"a map of {batch.source[0]}, which now fails ({batch.error[0]})")
                self._check_digests(batch, rows)
                self._check_results(batch, rows[batch.index])

    def _check_results(self, batch: Batch, rows: np.ndarray) -> None:
        cause = f"lrp {self._release} or " if self._is_other_release else ""
        if has_other_scores(self._found, batch, rows):
            raise self._refusal(f"{cause}another model (its weights are the same, but its outputs are not)")
        if name := first_other_map(self.store, self._found, batch, rows, strict=self._is_other_release):
            raise self._refusal(f"{cause}other rules (sample {name} now gets another map)")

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
                    raise self._refusal(f"other inputs ({without_secrets(stored)} where there is now {name})")

    def _changed(self, name: str) -> str:
        if self._is_other_release:
            return (
                f"lrp {self._release} or other inputs (sample {name} has changed, or is now read or scaled otherwise)"
            )
        return f"other inputs (sample {name} has changed, or its preprocessing has)"

    def _refusal(self, difference: str) -> Error:
        return refusal(self.store.location, difference)


def _part(mask: np.ndarray, run: Run) -> np.ndarray:
    """A mask over the samples, for those of a run; false beyond its end."""
    part = np.zeros(len(run), bool)
    part[: max(0, len(mask) - run.first)] = mask[run.first : run.stop]
    return part


def _are_counted_otherwise(
    earlier: list[str], names: list[str], stored: np.ndarray, labels: np.ndarray, is_gone: np.ndarray
) -> bool:
    """Whether a change of the classes' names does more than rename a class in its place, or add one at the end.

    Folders and words are counted in alphabetical order, so one that comes or goes shifts those after it, while the
    model counts as before. The arrays have a value for each finished sample.
    """
    has_moved = any(names.index(name) != index for index, name in enumerate(earlier) if name in names)
    # The name of a class whose samples are all gone must stay, since nothing shows that it was only renamed.
    unseen = set(stored[is_gone].tolist()) - set(stored[~is_gone].tolist())
    is_replaced = bool(earlier and names) and any(earlier[label] not in names for label in unseen)
    return has_moved or is_replaced or bool(np.any(stored != labels))
