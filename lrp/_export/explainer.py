"""Giving a batch its maps, so that a sample which the model cannot take fails alone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from lrp._base import nest
from lrp._base.errors import Error, UnsupportedError
from lrp._base.kinds import VERDICT
from lrp._base.nest import Nest
from lrp._io.samples import texts
from lrp._io.samples.batch import Arrays, Batch
from lrp._io.samples.samples import reason
from lrp._results import Explanation

Target = int | np.ndarray | Literal["dataset"] | None  # an array has a class for each sample, as has a data set
Method = Callable[..., "Explanation | Nest"]  # of a batch and its target
Chooser = Callable[[Nest, np.ndarray], np.ndarray]  # from a batch and a rank for each sample, from 0, to their classes


@dataclass(frozen=True)
class Explainer:
    method: Method
    structure: Nest  # in which the method takes the inputs, with their names as leaves
    target: Target
    baselines: Arrays | None = None  # one for all samples, or one for each
    top: int = 1  # rows for each sample, whose targets `choose` gives
    choose: Chooser | None = None
    labels: np.ndarray | None = None  # for each row
    classes: int | None = None  # how many the model has, where a data set's own labels must be among them

    def pack(self, inputs: Arrays) -> Nest:
        return nest.apply(inputs.__getitem__, self.structure)

    def explanation(self, batch: Batch) -> Explanation:
        """Bare maps get NaN for a score, and the target that was asked for or -1."""
        x = self.pack(batch.inputs)
        target = self._targets(batch)
        sample, rank = np.divmod(batch.index, self.top)
        options = {}
        if self.baselines is not None:
            options["baseline"] = self.pack({name: rows[sample % len(rows)] for name, rows in self.baselines.items()})
        if self.choose is not None:
            target = self.choose(x, rank)
        if isinstance(result := self.method(x, target, **options), Explanation):
            return result
        classes = np.full(len(batch), -1 if target is None else target)
        return Explanation(nest.apply(np.asarray, result), batch.score, classes, x)

    def _targets(self, batch: Batch) -> int | np.ndarray | None:
        if isinstance(self.target, str):
            return batch.label
        return self.target[batch.index] if isinstance(self.target, np.ndarray) else self.target

    def attempt(self, batch: Batch) -> Batch:
        """The samples with their maps, or whatever error one of them causes."""
        if self.classes is not None and batch.label.max() >= self.classes:
            raise Error(
                f"A label is {batch.label.max()}, and the model has {self.classes} classes, counted from 0. "
                "Give each sample one of those."
            )
        result, maps = self.explanation(batch), Arrays()
        nest.apply(maps.__setitem__, self.structure, result.relevance)
        batch = replace(batch, score=result.score, target=result.target, head=result.head, features=result.features)
        if result.base is not None:
            batch = replace(batch, base=result.base)
        if result.tokens is not None:
            batch = replace(batch, tokens=texts.pack(result))
        if VERDICT in (channels := dict(result.layers)):
            predicted, confidence = channels.pop(VERDICT).T
            batch = replace(batch, channels=channels, predicted=np.rint(predicted).astype(int), confidence=confidence)
        if self.labels is not None:
            batch = replace(batch, label=self.labels[batch.index])
        for name, x in batch.inputs.items():
            # Texts differ in length, so their maps go with their tokens, and each text as a whole gets the sum.
            if x.dtype == object and x.size == len(x) and result.features is None:
                maps[name] = maps[name].reshape(len(x), -1).sum(1).reshape(x.shape)
        return replace(batch, relevance=maps)

    def explain(self, batch: Batch) -> list[Batch]:
        """The samples with their maps, and apart from them those that the model cannot take."""
        if batch.failed:
            return [batch]
        try:
            return [self.attempt(batch)]
        except UnsupportedError:
            raise
        except Exception as error:
            if len(batch) == 1:
                return [batch.fail(reason(error).replace(" somewhere in samples 0 to 0", ""))]
        return self.explain(batch[: len(batch) // 2]) + self.explain(batch[len(batch) // 2 :])
