"""Give a batch its maps, in such a way that a sample which the model cannot take fails alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lrp._base import nest
from lrp._base.errors import Error, UnsupportedError, explained
from lrp._base.nest import Nest
from lrp._explain import Analyzer, Question, inspection, job_of
from lrp._explain.job import Job
from lrp._explain.summaries import summarise
from lrp._explain.vocabulary import Vocabulary
from lrp._export.classes import Labels
from lrp._io.batch import Arrays, Batch
from lrp._io.messages import reason
from lrp._io.store import boxes, texts
from lrp._results import Explanation, Layout

_with_our_errors = explained("Explaining the samples", "Check that the model runs on them.")


@dataclass(frozen=True)
class Explainer:
    """An Explainer asks an analyzer the export's question about one batch after another.

    Attributes:
        structure: in which the model takes its inputs, with their names as leaves.
        question: about all samples. Its targets and its baseline may have a row for each of them.
        targets_from_dataset: whether each sample is explained for the class that its data set yields with it.
        top: how many rows each sample has, for its best classes.
    """

    analyzer: Analyzer
    structure: Nest
    question: Question
    targets_from_dataset: bool = False
    top: int = 1
    labels: Labels = Labels()

    @property
    def needs_summary(self) -> bool:
        """This tells whether the export keeps more than the maps: some layers' channels, or the model's prediction."""
        return bool(self.question.layers) or self.labels.are_kept

    def explain(self, batch: Batch) -> list[Batch]:
        """Return the samples with their maps, and apart from them those that the model cannot take."""
        if batch.failed:
            return [batch]
        try:
            return split_off_undetected(self.attempt(batch))
        except UnsupportedError:
            raise
        except Exception as error:
            if len(batch) == 1:
                return [batch.fail(reason(error).replace(" somewhere in samples 0 to 0", ""))]
        half = len(batch) // 2
        return self.explain(batch[:half]) + self.explain(batch[half:])

    @_with_our_errors
    def attempt(self, batch: Batch) -> Batch:
        """Return the samples with their maps, or raise whatever error one of them causes."""
        self.labels.check_own(batch)
        job = self.job(batch)
        if self.needs_summary:
            summary = summarise(job)
            explanation = summary.explanation
            batch = replace(
                batch, channels=summary.channels, predicted=summary.predicted, confidence=summary.confidence
            )
        else:
            explanation = job.explanation()
        if self.labels.values is not None:
            batch = replace(batch, label=self.labels.values[batch.index])
        if job.vocabulary is not None:
            batch = replace(batch, target_name=texts.pack_names(_target_names(explanation, job.vocabulary)))
        return self._with_maps(batch, explanation)

    @_with_our_errors
    def job(self, batch: Batch) -> Job:
        """Return the analyzer's job for the samples of this batch."""
        x = nest.apply(batch.inputs.__getitem__, self.structure)
        sample, rank = np.divmod(batch.index, self.top)
        question = self.question.about_rows(sample)
        if self.targets_from_dataset:
            question = question.with_target(batch.label)
        if self.top > 1:
            question = question.with_target(self._classes_ranked(x, rank))
        if not isinstance(question.baseline, float | None):  # it has one sample, or one for each
            question = replace(question, baseline=nest.apply(lambda rows: rows[sample % len(rows)], question.baseline))
        return job_of(self.analyzer, x, question)

    def _classes_ranked(self, x: Nest, rank: np.ndarray) -> np.ndarray:
        """Return the class that has this rank for each sample. The best has rank 0."""
        question = replace(self.question, baseline=None, background=None)
        classes = inspection.ranked_classes(job_of(self.analyzer, x, question))
        if classes.shape[1] < self.top:
            raise Error(f"--top is {self.top}, but the model's output has only {classes.shape[1]}. Ask for fewer.")
        return classes[np.arange(len(rank)), rank]

    def _with_maps(self, batch: Batch, explanation: Explanation) -> Batch:
        structure = self.structure
        if isinstance(explanation.relevance, np.ndarray):  # as a text's is, also where the model takes a list of one
            (structure,) = nest.leaves(structure)
        maps = Arrays()
        nest.apply(maps.__setitem__, structure, explanation.relevance)
        layouts: dict[str, Layout] = {}
        nest.apply(layouts.__setitem__, structure, explanation.layout)
        for name, x in batch.inputs.items():
            # Texts differ in length, so their maps go with their tokens, and each text as a whole gets the sum.
            if x.dtype == object and x.size == len(x) and explanation.features is None:
                maps[name] = maps[name].reshape(len(x), -1).sum(1).reshape(x.shape)
        return replace(
            batch,
            relevance=maps,
            score=explanation.score,
            target=explanation.target,
            base=batch.base if explanation.base is None else explanation.base,
            tokens=batch.tokens if explanation.tokens is None else texts.pack(explanation),
            detection=batch.detection if explanation.detection is None else boxes.pack(explanation.detection),
            head=explanation.head,
            features=explanation.features,
            layouts=layouts,
            output_name=explanation.output_name,
        )


def split_off_undetected(batch: Batch) -> list[Batch]:
    """Let the samples fail that lack the detection that is asked for. In a store, NaN stands for no map."""
    undetected = np.flatnonzero(np.isnan(batch.score)).tolist()
    return batch.split_off(dict.fromkeys(undetected, "The sample has too few detections, so it has no map."))


def _target_names(explanation: Explanation, vocabulary: Vocabulary) -> Sequence[str | None]:
    """Return the text of each explained token. An explanation has none at all if any class of its batch is no token."""
    if explanation.target_names:
        return explanation.target_names
    one_by_one = (vocabulary.names_of(target) for target in explanation.target[:, None])
    return [names[0] if names else None for names in one_by_one]
