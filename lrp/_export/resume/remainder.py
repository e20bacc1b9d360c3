"""Find the samples that a store still lacks, and arrange its rows for them."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from lrp._base.errors import warn
from lrp._base.urls import without_secrets
from lrp._export.pipeline import Pipeline
from lrp._export.resume.files import first_changed, match
from lrp._export.resume.labels import check_counted_alike, corrected_labels
from lrp._export.resume.verifier import Verifier
from lrp._io.messages import Say
from lrp._io.samples.collection import Samples
from lrp._io.samples.origins import SampleRange
from lrp._io.samples.ranks import name_with_rank
from lrp._io.store.attributes import Attributes, plan_of, variable_names
from lrp._io.store.layout import RESULTS, in_blocks
from lrp._io.store.owned import check_room
from lrp._io.store.rewriting import rewrite
from lrp._io.store.store import Store
from lrp._io.store.survey import survey


class Remainder:
    """A Remainder yields the samples that lack a map.

    The store is not touched until all that are finished have proved to be unchanged. After that, it counts as this
    release's.

    Attributes:
        done: for each sample, whether it has its map already.
        count: the number of samples that have gone by so far.
    """

    def __init__(
        self,
        store: Store,
        samples: Samples,
        pipeline: Pipeline,
        attributes: Attributes,
        say: Say,
        *,
        are_files: bool,
        labels_from_folders: bool,
    ) -> None:
        """`attributes` are those that a new store would get."""
        self.count = 0
        self._store = store
        self._samples = samples
        self._pipeline = pipeline
        self._attributes = attributes
        self._say = say
        self._labels_from_folders = labels_from_folders
        self._found = survey(store)
        self._verifier = Verifier(store, self._found, pipeline, attributes)
        finished = self._found.finished
        if self._verifier.is_other_release and finished.any():
            say(f"Comparing the {finished.sum():,} maps that {self._verifier.doubt} made with this release's")
        elif self._verifier.doubt and finished.any():
            say(f"Comparing the {finished.sum():,} finished maps, since the target's code cannot be compared")
        if store.attributes["versions"] != attributes["versions"]:  # Other libraries may read a file otherwise.
            self._found.columns["stamp"][:] = 0
        if are_files:
            self.done = self._follow_files()
            self._ranges = pipeline.ranges(samples)
        else:
            self.done = self._found.sound
            self._check_names()
            self._verifier.check_targets(np.where(finished, np.arange(len(store)), -1))
            self._ranges = self._checked_ranges()

    def __iter__(self) -> Iterator[SampleRange]:
        for part in self._ranges:
            self.count = part.stop
            yield from part.where_not(self.done)

    def _follow_files(self) -> np.ndarray:
        """Give the store a row for each sample, in their order, and after those the maps whose samples are gone."""
        found = self._found
        matched = match(found, self._samples, self._pipeline)
        is_known = matched.rows >= 0
        changed = first_changed(found, matched)
        if changed:
            raise self._verifier.changed(changed)
        if found.finished.any() and not is_known.any():
            raise self._verifier.refusal(
                f"other inputs (none of its {found.finished.sum()} finished samples is among these)"
            )
        kept = matched.gone[found.sound[matched.gone]]
        self._verify_files(matched.rows, kept)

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
                f"longer among the inputs. Their maps are kept in {self._store.location}, from index {len(is_known)} "
                f"on{but}. For a store without them, export with --overwrite."
            )
        return rows[: len(is_known)] >= 0

    def _verify_files(self, rows: np.ndarray, kept: np.ndarray) -> None:
        """Verify the finished samples, which lie in these rows. `kept` are the rows whose files are gone."""
        verifier = self._verifier
        verifier.check_targets(rows)
        is_known = rows >= 0
        finished = (part for whole in self._pipeline.ranges(self._samples) for part in whole.where(is_known))
        if not verifier.doubt:
            first = next(finished, None)
            if first:
                verifier.check(first, rows)
        elif len(kept):
            gone = without_secrets(self._found.columns["source"][kept[0]])
            cause = verifier.doubt if verifier.is_other_release else "a target whose code cannot be compared"
            raise verifier.refusal(f"{cause}, and its map of {gone} cannot be checked, since that file is gone")
        else:
            verifier.compare(finished, rows)

    def _checked_ranges(self) -> Iterator[SampleRange]:
        """Yield samples from Python, which are known by their index. An iterable can be compared only as it goes by."""
        expected = self._store.attributes["samples"]
        finished = self._found.finished
        to_check = int(np.flatnonzero(finished)[-1]) + 1 if finished.any() else 0
        if self._samples.count is None and expected is not None and to_check:
            to_check = expected + 1  # only its end shows that an iterable has kept its length
        rows = np.arange(len(finished))

        ranges = self._counted_ranges()
        held: list[SampleRange] = []
        seen = 0
        while seen < to_check:
            whole = next(ranges, None)
            if whole is None:
                break
            seen = whole.stop
            for part in whole.where(finished):
                self._verifier.check(part, rows)
            held += whole.where_not(self.done)

        names = self._found.columns["source"].copy()
        if expected is not None:
            top = self._pipeline.explainer.top
            names[names == ""] = [name_with_rank(str(row // top), row, top) for row in rows[names == ""]]
        self._arrange(np.where(self.done, rows, -1), names, expected, self._found.columns["stamp"])
        self._adopt()
        yield from held
        self.count = seen
        yield from ranges

    def _counted_ranges(self) -> Iterator[SampleRange]:
        """Yield all samples, and refuse the store if there are more or fewer than it had."""
        expected = self._store.attributes["samples"]
        stored = len(self._found.finished)
        seen = 0
        for part in self._pipeline.ranges(self._samples):
            if expected is not None and part.stop > expected:
                raise self._verifier.refusal(f"other inputs ({expected} samples, and now more)")
            seen = part.stop
            yield part
        if seen < stored:
            raise self._verifier.refusal(f"other inputs ({stored} samples, and now {seen})")

    def _check_names(self) -> None:
        stored = len(self._store)
        count = self._samples.count
        if count is not None and (stored > count or self._store.attributes["samples"] not in (None, count)):
            raise self._verifier.refusal(f"other inputs ({stored} samples, and now {count})")
        for start, names in in_blocks(self._samples.names()):
            for was, name in zip(self._found.columns["source"][start : start + len(names)], names, strict=False):
                if was and was != name:
                    raise self._verifier.refusal(f"other inputs ({without_secrets(was)} where there is now {name})")

    def _arrange(self, rows: np.ndarray, names: np.ndarray, count: int | None, stamps: np.ndarray) -> None:
        """Rewrite the store if it is damaged, if its samples have changed, or if its dimensions have no names."""
        store = self._store
        old = self._found.columns
        done = rows >= 0
        labels = self._labels(rows)
        class_names = self._pipeline.explainer.labels.names
        if (
            self._found.is_intact
            and (labels is None or np.array_equal(labels[done], old["label"][rows[done]]))
            and class_names == store.attributes.get("class_names")
            and np.array_equal(names, old["source"])
            and np.array_equal(rows[done], np.flatnonzero(done))
            and not (store.is_unset("stamp", old["stamp"]) & (stamps != 0) & done).any()
            and store.has_dimension_names
        ):
            return
        if not store.maps:
            check_room(store.location, {**store.attributes, "samples": len(rows)}, names)
        self._say(f"{'Rearranging' if self._found.is_intact else 'Repairing'} {store.location}")
        columns = {"source": names, "stamp": np.where(done, stamps, 0), "done": done}
        for name in old.keys() & {"digest", *RESULTS}:
            columns[name] = np.full(len(rows), store.columns[name].fill_value, old[name].dtype)
            columns[name][done] = old[name][rows[done]]
        if labels is not None:
            columns["label"] = labels
        store.attributes["class_names"] = class_names
        rewrite(store, rows, columns, count)

    def _labels(self, rows: np.ndarray) -> np.ndarray | None:
        """Return the label of each new row, or None if the labels come from no list."""
        given = self._pipeline.explainer.labels
        if given.values is None:
            return None
        stored = self._found.columns["label"]
        labels = corrected_labels(given.values, stored, rows)
        names = given.names or []
        earlier = self._store.attributes.get("class_names") or []
        are_counted = bool(names) or self._labels_from_folders  # Otherwise the user has given the numbers.
        # Release 0.1.0 counted folders or words for only some of the classes, which the whole list now corrects.
        completes = self._verifier.is_other_release and earlier and set(earlier) < set(names)
        if are_counted and names != earlier and not completes:
            done = np.flatnonzero(rows >= 0)
            is_gone = done >= len(given.values)
            check_counted_alike(self._store.location, earlier, names, stored[rows[done]], labels[done], is_gone)
        return labels

    def _adopt(self) -> None:
        """Note the code that goes on with the store, and how its first image or sound is read, if it had none."""
        was = self._store.attributes
        now = self._attributes
        preprocessing = dict(was["preprocessing"])
        for name in ("resize", "sampling_rate"):
            if now["preprocessing"].get(name) and not preprocessing.get(name):
                preprocessing |= {name: now["preprocessing"][name], "meaning": now["preprocessing"]["meaning"]}
        adopted: dict[str, object] = {
            "versions": now["versions"],
            "plan": plan_of(was),
            "preprocessing": preprocessing,
            "extra_arrays": was.get("extra_arrays", []),
        }
        if variable_names(now) and not variable_names(was):
            adopted |= {"layouts": now["layouts"], "features": now["features"] or was.get("features")}
        if "objective" in now:
            adopted["objective"] = now["objective"]
        self._store.update_attributes(cast(Attributes, {**now, **was, **adopted}))
