"""Which class is a sample's second best, or its third."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._export.explainer import Chooser

if TYPE_CHECKING:
    from lrp._explain import Analyzer
    from lrp._export.stream import Question


def chooser(question: Question, analyzer: Analyzer) -> Chooser:
    """Return a function from a batch, and a rank for each of its samples, to the classes that have those ranks."""
    from lrp._explain.forward import ranked_classes

    def choose(x: Nest, ranks: np.ndarray) -> np.ndarray:
        classes = ranked_classes(analyzer, x, question.output, question.position, question.batch_size)
        if classes.shape[1] < question.top:
            raise Error(f"--top is {question.top}, but the model's output has only {classes.shape[1]}. Ask for fewer.")
        return classes[np.arange(len(ranks)), ranks]

    return choose
