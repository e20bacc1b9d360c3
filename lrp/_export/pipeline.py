"""The pipeline reads samples and explains them, each in a thread of its own, and hands them to the store."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import keras

from lrp._base.errors import Error, UnsupportedError
from lrp._base.private_api import all_layers
from lrp._explain import inspection
from lrp._explain.job import Job
from lrp._export import classes
from lrp._export.explainer import Explainer, split_off_undetected
from lrp._export.prefetch import Prefetcher
from lrp._io.batch import PATIENCE, Batch, BatchStream, Shape, join, rows_per_megabyte
from lrp._io.messages import reason
from lrp._io.parallel import REQUESTS
from lrp._io.samples.collection import Samples
from lrp._io.samples.origins import SampleRange, cut
from lrp._io.samples.reading import Reader
from lrp._io.store.store import Store
from lrp._io.store.writers import writer_for

_READERS = min(8, os.cpu_count() or 1)
_READ_BYTES = 4 * 2**20  # that wait for the model
_EXPLAINED_BYTES = 8 * 2**20  # that wait to be written
_BATCH_BYTES = 256 * 2**20  # the most that is read to fill one batch
# So many samples may fail at the start, in reading or in the model, before the fault is taken to be general.
_READ_TRIALS = 1000
_MODEL_TRIALS = 8


@dataclass(frozen=True)
class Pipeline:
    """A Pipeline turns ranges of samples into batches with maps. Its `example` is the first that has one."""

    reader: Reader
    explainer: Explainer
    example: Batch

    @classmethod
    def open(cls, explainer: Explainer, samples: Samples, reader: Reader) -> Pipeline:
        """Explain one sample, which shows any mistake in the model, the rules or the targets."""
        trial = explainer
        targets = classes.listed_targets(explainer.question)
        if targets is not None:  # these are out of range only if the largest is
            trial = replace(explainer, question=explainer.question.with_target(targets.max()))
        example = _first_usable(samples, reader, trial)
        # Where the model does not say which type it takes, the first sample does.
        specs = tuple(replace(spec, dtype=example.inputs[spec.name].dtype.name) for spec in reader.specs)
        return cls(replace(reader, specs=specs), explainer, example)

    def example_job(self) -> Job:
        """Return the analyzer's job for the example, from which all that is known about the model can be read."""
        return self.explainer.job(self.example)

    @property
    def batch_size(self) -> int:
        """This is how many samples like the example the analyzer computes at once."""
        return inspection.samples_per_batch(self.example_job())

    @property
    def has_one_shape(self) -> bool:
        """This tells whether every usable sample is shaped like the example."""
        return all(spec.shape is not None and None not in spec.shape for spec in self.reader.specs)

    def ranges(self, samples: Samples) -> Iterator[SampleRange]:
        """Yield all samples, unread, in ranges of about a megabyte. Refuse a list of classes of another length."""
        lists = [("target", array) for array in classes.per_sample_arrays(self.explainer.question)]
        if self.explainer.labels.values is not None:
            lists.append(("label", self.explainer.labels.values))
        count = 0
        for whole in samples.ranges():
            for part in cut([whole], self._rows_at_once(whole)):
                for what, listed in lists:
                    if part.stop > len(listed):
                        classes.check_count(listed, "more", what)
                count = part.stop
                yield part
        for what, listed in lists:
            classes.check_count(listed, count, what)

    def write(self, store: Store, ranges: Iterable[SampleRange]) -> BatchStream:
        """Explain samples into a store, and yield them once they are safely written or have failed."""
        return writer_for(store).write_all(self.explain(ranges, store.shapes))

    def explain(self, ranges: Iterable[SampleRange], shapes: dict[str, Shape] | None = None) -> BatchStream:
        """Yield the samples as they are explained or fail. With `shapes`, inputs of other shapes fail."""
        batch_size = self.batch_size
        inputs = self.example.inputs
        if any(x.shape != self.example.relevance[name].shape for name, x in inputs.items()):  # as for a bag of words
            shapes = None
        batch_bytes = min(_BATCH_BYTES, batch_size * sum(x.nbytes for x in inputs.values()))
        read = Prefetcher(_read(replace(self.reader, store_shapes=shapes), ranges), max(_READ_BYTES, batch_bytes))
        explained = Prefetcher(self._explain(read, batch_size), _EXPLAINED_BYTES)
        try:
            yield from explained.groups(PATIENCE)
        finally:
            read.stop()
            explained.stop()
            explained.thread.join()
            read.thread.join(PATIENCE)  # the user's own iterator may be stuck

    def _explain(self, read: Prefetcher, batch_size: int) -> Generator[Batch, None, None]:
        # The analyzer's batch size suits samples like the example. Of larger ones, it gets no more bytes than of those.
        most_bytes = _BATCH_BYTES
        if not self.explainer.question.batch_size:
            most_bytes = min(most_bytes, batch_size * replace(self.example, relevance={}).nbytes)
        goes_alone = _pads_to_longest(self.explainer.analyzer.model)
        # A call takes whole batches, so that a sample's batch does not depend on the timing, and more and more of them
        # until it lasts a good part of a second.
        size = batch_size
        for group in read.groups(2 * PATIENCE, lambda: size, batch_size, most_bytes):  # noqa: B023
            started = time.monotonic()
            batches = (part for batch in join(group) for part in batch.split(1 if goes_alone else len(batch)))
            results = [result for batch in batches for result in self.explainer.explain(batch)]
            seconds = time.monotonic() - started
            if seconds > PATIENCE:
                size = batch_size * max(1, size // batch_size // 2)
            elif seconds < PATIENCE / 3 and sum(len(batch) for batch in group if not batch.failed) == size:
                size *= 2
            yield from results

    def _rows_at_once(self, whole: SampleRange) -> int:
        if len(whole) > 1 and whole.origin.is_file and not self.has_one_shape:
            with suppress(Exception):  # it is recorded when the sample is read
                return rows_per_megabyte(whole.origin.read(whole.rows[:1]).arrays)
        return rows_per_megabyte(self.example.relevance)


def _read(reader: Reader, ranges: Iterable[SampleRange]) -> Generator[Batch, None, None]:
    """Read files in several threads, a few ahead. `Executor.map` would start on all of them at once."""
    reading: deque[Future[list[Batch]]] = deque()
    with ThreadPoolExecutor(_READERS, "lrp-read") as local, ThreadPoolExecutor(REQUESTS, "lrp-fetch") as remote:
        for part in ranges:
            if not part.origin.is_file:
                yield from reader.read(part)
                continue
            pool = remote if part.origin.is_remote else local
            most_ahead = REQUESTS if part.origin.is_remote else _READERS
            reading.append(pool.submit(reader.read, part))
            while len(reading) > most_ahead:
                yield from reading.popleft().result()
        while reading:
            yield from reading.popleft().result()


def _pads_to_longest(model: keras.Model) -> bool:
    """Tell whether a text's score may depend on the others in its batch."""
    layers = (layer for layer in all_layers(model) if isinstance(layer, keras.layers.TextVectorization))
    configs = (layer.get_config() for layer in layers)
    return any(config["output_mode"] == "int" and not config["output_sequence_length"] for config in configs)


def _first_usable(samples: Samples, reader: Reader, explainer: Explainer) -> Batch:
    """Return the first sample that can be read and explained, with its map."""
    failures = []
    refusals: list[Exception] = []
    for part in islice(cut(samples.preview(), 1), _READ_TRIALS):
        (sample,) = reader.read(part)
        try:
            if not sample.failed:
                (sample,) = split_off_undetected(explainer.attempt(sample))
        except UnsupportedError:
            raise
        except Exception as error:
            refusals.append(error)
            if len(refusals) == _MODEL_TRIALS:
                break
            continue
        if not sample.failed:
            return sample
        failures.append(f"{sample.source[0]}: {sample.error[0]}")
    if refusals:
        raise Error(str(refusals[0]) if isinstance(refusals[0], Error) else reason(refusals[0])) from refusals[0]
    which = f"None of the first {_READ_TRIALS} samples" if len(failures) == _READ_TRIALS else "No sample"
    raise Error("\n  ".join([f"{which} can be explained.", *(failures[:3] or ["There are none. Pass at least one."])]))
