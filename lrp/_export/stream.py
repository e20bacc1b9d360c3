"""Samples as a stream of explained batches. Reading, computing and using them overlap, in bounded memory."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from lrp._base import nest
from lrp._base.errors import Error, UnsupportedError
from lrp._base.nest import Nest
from lrp._export.explainer import Chooser, Explainer, Method, Target
from lrp._export.prefetch import Prefetcher
from lrp._io.samples.batch import PATIENCE, Arrays, Batch, Groups, join, rows_per_megabyte
from lrp._io.samples.reading import Reader
from lrp._io.samples.remote import REQUESTS
from lrp._io.samples.samples import Run, cut, reason
from lrp._io.samples.source import Source
from lrp._io.samples.spec import Shape
from lrp._results import Explanation

if TYPE_CHECKING:
    from lrp._explain import Analyzer
    from lrp._explain.request import Position

_READERS = min(8, os.cpu_count() or 1)
_READ_BYTES, _EXPLAINED_BYTES = 4 * 2**20, 8 * 2**20  # that wait for the model, and for the stream's user
_BATCH_BYTES = 256 * 2**20  # the most that is read to fill one batch
_READ_TRIALS, _MODEL_TRIALS = 1000, 8  # samples that may fail at the start before the fault is taken to be general


@dataclass(frozen=True)
class Question:
    """The arguments of `Analyzer.explain`."""

    target: Target = None
    contrast: bool = False
    output: str | int | None = None
    position: Position = None
    batch_size: int | None = None
    region: np.ndarray | str | None = None
    baseline: Arrays | float | None = None  # as the model gets them: one sample, or one for each
    background: Arrays | None = None
    top: int = 1  # rows for each sample
    chooser: Callable[[Question, Analyzer], Chooser] | None = None  # of their targets
    layers: tuple[str, ...] = ()  # whose channels' relevance is kept
    labels: np.ndarray | None = None  # for each row
    class_names: list[str] | None = None
    keeps_own_labels: bool = False  # those that a data set yields, in place of `labels`
    classes: int | None = None  # how many the model has, where a data set's own labels are used

    @property
    def has_labels(self) -> bool:
        return self.labels is not None or self.keeps_own_labels

    def explainer(self, analyzer: Analyzer, structure: Nest) -> Explainer:
        from lrp._explain.summaries import summarise

        asked = ("contrast", "output", "position", "batch_size", "region", "baseline", "background")
        options = {name: value for name in asked if (value := getattr(self, name)) is not None}
        baselines = options.pop("baseline") if isinstance(self.baseline, dict) else None
        if self.background is not None:
            options["background"] = nest.apply(self.background.__getitem__, structure)
        method: Method = partial(analyzer.explain, **options, progress=False)
        if self.layers or self.has_labels:
            method = partial(summarise, analyzer, layers=self.layers, **options, progress=False)
        choose = self.chooser and self.chooser(self, analyzer)
        return Explainer(method, structure, self.target, baselines, self.top, choose, self.labels, self.classes)


@dataclass(frozen=True)
class Stream:
    analyzer: Analyzer
    question: Question
    structure: Nest  # in which the model takes its inputs, with their names as leaves
    reader: Reader
    example: Batch  # the first usable sample, explained

    @classmethod
    def open(cls, analyzer: Analyzer, question: Question, source: Source, reader: Reader) -> Stream:
        """Explain one sample, which shows any mistake in the model, the rules or the targets."""
        explainer = question.explainer(analyzer, source.model_structure)
        if isinstance(question.target, np.ndarray):  # these are out of range only if the largest is
            explainer = replace(explainer, target=int(question.target.max()))
        example = _first_usable(source, reader, explainer)
        # Where the model does not say which type it takes, the first sample does.
        specs = tuple(replace(spec, dtype=example.inputs[spec.name].dtype.name) for spec in reader.specs)
        return cls(analyzer, question, source.model_structure, replace(reader, specs=specs), example)

    @property
    def explainer(self) -> Explainer:
        return self.question.explainer(self.analyzer, self.structure)

    @property
    def batch_size(self) -> int:
        """How many samples like the example the analyzer computes at once."""
        from lrp._explain import samples_per_batch

        x = self.explainer.pack(self.example.inputs)
        pairs = samples_per_batch(self.analyzer, x, self.question.output, self.question.batch_size)
        background = self.question.background  # with each of which a sample is computed
        return max(1, pairs // len(nest.leaves(background)[0])) if background else pairs

    @property
    def has_one_shape(self) -> bool:
        """Whether every usable sample is shaped like the example."""
        return all(spec.shape is not None and None not in spec.shape for spec in self.reader.specs)

    def runs(self, source: Source) -> Iterator[Run]:
        """All samples, unread, in pieces of about a megabyte."""
        given: dict[str, Target] = {"target": self.question.target, "label": self.question.labels}
        count = 0
        for run in (part for whole in source.runs() for part in cut([whole], self._rows_at_once(whole))):
            for what, classes in given.items():
                if isinstance(classes, np.ndarray) and run.stop > len(classes):
                    check_count(classes, "more", what)
            count = run.stop
            yield run
        for what, classes in given.items():
            check_count(classes, count, what)

    def explain(self, runs: Iterable[Run], shapes: dict[str, Shape] | None = None) -> Groups:
        """Yield the samples as they are explained or fail. With `shapes`, inputs of other shapes fail."""
        unit, maps = self.batch_size, self.example.relevance
        if any(x.shape != maps[name].shape for name, x in self.example.inputs.items()):  # as for a bag of words
            shapes = None
        unit_bytes = min(_BATCH_BYTES, unit * sum(x.nbytes for x in self.example.inputs.values()))
        samples = Prefetcher(_read(replace(self.reader, store_shapes=shapes), runs), max(_READ_BYTES, unit_bytes))
        results = Prefetcher(self._explain(samples, unit), _EXPLAINED_BYTES)
        try:
            yield from results.groups(PATIENCE)
        finally:
            samples.stop()
            results.stop()
            results.thread.join()
            samples.thread.join(PATIENCE)  # the user's own iterator may be stuck

    def _explain(self, samples: Prefetcher, unit: int) -> Generator[Batch, None, None]:
        # The analyzer's batch size suits samples like the example. Of larger ones, it gets no more bytes than of those.
        sample = replace(self.example, relevance={})
        most = _BATCH_BYTES if self.question.batch_size else min(_BATCH_BYTES, unit * sample.nbytes)
        # A call takes whole batches, so that a sample's batch does not depend on the timing, and more and more of them
        # until it lasts a good part of a second.
        size, explainer, alone = unit, self.explainer, _pads_to_longest(self.analyzer)
        for group in samples.groups(2 * PATIENCE, lambda: size, unit, most):  # noqa: B023
            started = time.monotonic()
            batches = (part for batch in join(group) for part in batch.split(1 if alone else len(batch)))
            results = [result for batch in batches for result in explainer.explain(batch)]
            seconds = time.monotonic() - started
            if seconds > PATIENCE:
                size = unit * max(1, size // unit // 2)
            elif seconds < PATIENCE / 3 and sum(len(batch) for batch in group if not batch.failed) == size:
                size *= 2
            yield from results

    def _rows_at_once(self, run: Run) -> int:
        if len(run) > 1 and run.origin.is_file and not self.has_one_shape:
            with suppress(Exception):  # it is recorded when the sample is read
                return rows_per_megabyte(run.origin.read(run.rows[:1]).arrays)
        return rows_per_megabyte(self.example.relevance)


def explain_arrays(method: Method, x: Nest, target: Target = None, batch_size: int | None = None) -> Explanation:
    """Explain arrays in memory in the caller's thread, by default in one call. The first failure is raised."""
    inputs = nest.named(x)
    rows = range(len(nest.leaves(x)[0]))
    check_count(target, len(rows))
    batches = replace(Batch.of(rows, map(str, rows)), inputs=inputs).split(batch_size or len(rows))
    first, *others = map(Explainer(method, nest.filled(x, inputs), target).explanation, batches)
    parts = ([part.relevance, part.score, part.target] for part in (first, *others))
    relevance, score, classes = nest.apply(lambda *arrays: np.concatenate(arrays) if others else arrays[0], *parts)
    return replace(first, relevance=relevance, score=score, target=classes, inputs=x, layers={})


def check_count(classes: Target, count: int | str, what: str = "target") -> None:
    if isinstance(classes, np.ndarray) and len(classes) != count:
        raise Error(f"There are {len(classes)} {what}s and {count} samples. Give one {what} for each sample.")


def _read(reader: Reader, runs: Iterable[Run]) -> Generator[Batch, None, None]:
    """Files are read by several threads. `Executor.map` would start on all of them at once."""
    reading: deque[Future[list[Batch]]] = deque()
    with ThreadPoolExecutor(_READERS, "lrp-read") as here, ThreadPoolExecutor(REQUESTS, "lrp-fetch") as far:
        for run in runs:
            if not run.origin.is_file:
                yield from reader.read(run)
                continue
            pool, ahead = (far, REQUESTS) if run.origin.is_remote else (here, _READERS)
            reading.append(pool.submit(reader.read, run))
            while len(reading) > ahead:
                yield from reading.popleft().result()
        while reading:
            yield from reading.popleft().result()


def _pads_to_longest(analyzer: Analyzer) -> bool:
    """Whether a text's score may depend on the others in its batch."""
    import keras

    from lrp._base.private_api import all_layers

    layers = (layer for layer in all_layers(analyzer.model) if isinstance(layer, keras.layers.TextVectorization))
    configs = (layer.get_config() for layer in layers)
    return any(config["output_mode"] == "int" and not config["output_sequence_length"] for config in configs)


def _first_usable(source: Source, reader: Reader, explainer: Explainer) -> Batch:
    unread, refusals = [], list[Exception]()
    for run in islice(cut(source.preview(), 1), _READ_TRIALS):
        (sample,) = reader.read(run)
        if sample.failed:
            unread.append(f"{sample.source[0]}: {sample.error[0]}")
            continue
        try:
            return explainer.attempt(sample)
        except UnsupportedError:
            raise
        except Exception as error:
            refusals.append(error)
            if len(refusals) == _MODEL_TRIALS:
                break
    if refusals:
        raise Error(str(refusals[0]) if isinstance(refusals[0], Error) else reason(refusals[0])) from refusals[0]
    which = f"None of the first {_READ_TRIALS} samples" if len(unread) == _READ_TRIALS else "No sample"
    raise Error("\n  ".join([f"{which} can be explained.", *(unread[:3] or ["There are none. Pass at least one."])]))
