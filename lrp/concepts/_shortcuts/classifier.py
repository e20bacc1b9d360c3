"""Ask the model of an export for its answers to any batch."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._io.store.maps import Maps
from lrp.concepts._views import analyzer_of_export

if TYPE_CHECKING:
    from lrp._explain.job import Job
    from lrp.concepts._views import ModelOrPath


class Classifier:
    """A Classifier runs a model as its export did, and reads the classes from its logits.

    Attributes:
        are_rivals: whether one class wins. Otherwise each is a label, which is on where its logit is positive.
    """

    def __init__(self, maps: Maps, model: ModelOrPath, example: Nest) -> None:
        self._analyzer = analyzer_of_export(maps, model)
        self._output = maps.attributes["explained"].get("output")
        self._weights_sha256 = maps.attributes["model"]["weights_sha256"]
        try:
            output = self._job(example).output
        except Error:  # the export's rules do not fit another model, but that is not the mistake to name
            self.check_weights()
            raise
        if output.meaning.head == "regression" or output.position_lengths:
            raise Error(
                "A shortcut is proved by a change of class, and this model does not give one class for each sample. "
                "Use lrp.concepts.strategies."
            )
        self.are_rivals = output.meaning.head != "multilabel"

    def check_weights(self) -> None:
        """Refuse a model with other weights than those that made the export."""
        from lrp._base.models import weights_digest

        if weights_digest(self._analyzer.model) != self._weights_sha256:
            raise Error(
                "The model's weights are not those that made the export, so the maps do not say where it looks. "
                "Pass the model that made the export, or export this one."
            )

    def logits(self, x: Nest) -> np.ndarray:
        """Return the logits as samples x classes. A binary model gets 0 for its class 0."""
        job = self._job(x)
        lengths = _text_lengths(job)
        if len(set(lengths)) == 1:
            return _logits(job)
        # The export explained each text alone, and padding it to a longer one may change the model's answer.
        groups = [np.flatnonzero(lengths == length) for length in np.unique(lengths)]
        logits = [_logits(self._job(_rows_of(x, rows))) for rows in groups]
        return np.concatenate(logits)[np.argsort(np.concatenate(groups))]

    def margins(self, logits: np.ndarray, target: int) -> np.ndarray:
        """Return by how much the target wins in each sample, which is negative where it is not the answer."""
        if not self.are_rivals:
            return logits[:, target]
        return logits[:, target] - np.delete(logits, target, axis=1).max(1)

    def _job(self, x: Nest) -> Job:
        from lrp._explain import Question, job_of

        return job_of(self._analyzer, x, Question.of(output=self._output, progress=False))


def _logits(job: Job) -> np.ndarray:
    from lrp._explain import batch_size

    size = batch_size.choose(job.traced, job.inputs, job.question)
    logits = job.traced.evaluate_all(job.program.graph.output, job.inputs, size)
    logits = logits.reshape(len(logits), -1).astype("float64")
    if np.isnan(logits).any():
        raise Error("The model's output is NaN once a part of one sample is pasted into another. Check the model.")
    return np.hstack([np.zeros_like(logits), logits]) if job.output.is_binary else logits


def _text_lengths(job: Job) -> np.ndarray:
    """Return each sample's number of tokens if the model's own TextVectorization pads them, and otherwise zeros."""
    from lrp._explain.adapters.text import ends_of

    lengths = np.zeros(len(job.inputs), int)
    for place, cut in job.program.cuts.items():
        if cut.node.output.shape[1:] == (None,):
            lengths += ends_of(job.inputs.arrays[place] != 0)
    return lengths


def _rows_of(x: Nest, rows: np.ndarray) -> Nest:
    return nest.apply(lambda array: array[rows], x)
