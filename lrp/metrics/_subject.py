"""What the maps are about: the user's model, samples and options, as the analyzers and explanations tell them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import keras
import numpy as np

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.kinds import Kind
from lrp._base.models import preprocessor_of
from lrp._base.nest import Nest
from lrp._base.options import checked_count
from lrp._explain import Analyzer, Question, job_of, options_of
from lrp._explain.adapters.preprocessors import changes_numbers
from lrp._explain.job import Job
from lrp._explain.rule_tables import Rules
from lrp._results import Explanation, Layout, asked_of, layouts_of
from lrp.metrics._arrays import ModelOrFunction
from lrp.metrics._forward import model_function
from lrp.metrics._objectives import explained_objective, is_about_a_class, without_class
from lrp.rules import Uniform, Z
from lrp.targets import Objective
from lrp.targets._last_step import LastStep

_Option = TypeVar("_Option")
_VALUES_PER_BATCH = 2**21  # of the inputs, unless the user chooses a batch size
_LARGEST_BATCH = 32


@dataclass(frozen=True)
class Subject:
    """A Subject holds a model, a checked batch, and the options of `Analyzer` and of its `explain`.

    Attributes:
        objective: what is explained, or None while nobody has said it. The classes of a question about a class travel
            apart from it, since the metrics choose and vary them.
        baseline: where integrated gradients start.
        explained_head: the head of the explanations, if there are any.
        explained_layouts: the layouts that the explanations carry, by input.
        chosen_head, masks: the options `head` and `masks` of the user's analyzers.
    """

    model: ModelOrFunction
    x: Nest
    objective: Objective | None = None
    output: str | int | None = None
    preprocess: bool | None = None
    batch_size: int | None = None
    baseline: Nest = None
    explained_head: str | None = None
    chosen_head: str | None = None
    masks: Sequence[str] | None = None
    explained_layouts: Mapping[str, Layout] | None = None

    @property
    def samples(self) -> int:
        return len(nest.leaves(self.x)[0])

    @property
    def is_keras(self) -> bool:
        return isinstance(self.model, keras.Layer)

    @property
    def is_about_a_class(self) -> bool:
        return self.objective is None or is_about_a_class(self.objective)

    @property
    def last_step(self) -> LastStep | None:
        return self.objective if isinstance(self.objective, LastStep) else None

    @property
    def head(self) -> str | None:
        """What the output's units are, if that is known."""
        if self.explained_head is not None:
            return self.explained_head
        return self.job.program.meaning.head if self.job else self.chosen_head

    @property
    def samples_per_batch(self) -> int:
        if self.batch_size is not None:
            return checked_count("batch_size", self.batch_size)
        values_per_sample = sum(leaf[0].size for leaf in nest.leaves(self.x))
        return int(np.clip(_VALUES_PER_BATCH // max(values_per_sample, 1), 1, _LARGEST_BATCH))

    @cached_property
    def job(self) -> Job | None:
        """How the analyzer reads the model and x. There is none for a function, or for a model that it refuses."""
        if not self.is_keras:
            return None
        analyzer = self.analyzer_for_any_model(self.chosen_head)
        try:
            return job_of(analyzer, self.x, Question.of(self.objective, output=self.output, batch_size=self.batch_size))
        except Error:  # if the arguments are at fault, running the model will say so
            return None

    def layout_of(self, name: str) -> Layout | None:
        """Return the layout of an input as the explanations or the model tell it, or None if neither does."""
        layouts: Mapping[str, Layout | None] | None = self.explained_layouts
        if layouts is None:
            layouts = self.job.layouts_in_graph() if self.job else {}
        layout = next(iter(layouts.values())) if len(layouts) == 1 else layouts.get(name)
        return None if layout is None or layout.is_guessed else layout

    def analyzer_for_any_model(self, head: str | None) -> Analyzer:
        """Return an analyzer with rules under which relevance reaches every step, as a gradient does."""
        rules: Rules = [{Kind.PRODUCT: Uniform()}, Z()]
        return Analyzer(self.model, rules, head=head, masks=self.masks, preprocess=self.preprocess)

    def batches(self) -> list[np.ndarray]:
        """Return the rows of each batch."""
        size = self.samples_per_batch
        return np.split(np.arange(self.samples), range(size, self.samples, size))

    def rows(self, rows: np.ndarray) -> Nest:
        return nest.apply(lambda array: array[rows], self.x)

    def forward(self) -> Callable[[Nest], np.ndarray]:
        """Return the function from a batch like x to the explained output. Every score is read through it."""
        run = model_function(self.model, self.x, self.preprocess, self.last_step, self.output)
        if self.last_step:
            return lambda x: np.asarray(run(x))
        return lambda x: self._explained_output(run(x))

    def class_axis(self, rank: int) -> int:
        """Return the axis that `explain` finds. For a model that it refuses, the classes must come last."""
        return self.job.program.class_axis if rank > 2 and self.job else rank - 1

    def with_options_of(self, methods: Iterable[object]) -> Subject:
        """Return this subject, with the options that the user left out taken from these analyzers and explanations."""
        methods = list(methods)
        subject = self
        for method in methods:
            if isinstance(method, Analyzer):
                subject = _with_options_of_analyzer(subject, method)
            elif isinstance(method, Explanation):
                subject = _with_options_of_explanation(subject, method)
        if subject.is_about_a_class and any(map(_has_lost_its_objective, methods)):
            raise Error(
                "The explanation was made with a function or an objective of your own, which a pickle does not keep. "
                "Pass the same function or objective again as `target`."
            )
        return subject

    def _explained_output(self, outputs: Nest) -> np.ndarray:
        leaves = nest.leaves(outputs)
        names = list(nest.named(outputs) if isinstance(outputs, Mapping) else getattr(self.model, "output_names", []))
        index = self.output
        if index is None and len(leaves) == 1:
            index = 0
        elif index in names:
            index = names.index(str(index))
        elif isinstance(index, str) and self.job:  # it knows a subclassed model's outputs by their layers
            index = self.job.program.output[0]
        if not isinstance(index, int | np.integer) or not -len(leaves) <= index < len(leaves):
            raise Error(f"The model's outputs are {names or list(range(len(leaves)))}. Pass one of these as `output`.")
        return np.asarray(leaves[index])


def _with_options_of_analyzer(subject: Subject, analyzer: Analyzer) -> Subject:
    if analyzer.model is not subject.model:
        raise Error("The analyzer belongs to another model. Pass the model that it was made for, `analyzer.model`.")
    options = options_of(analyzer)
    return replace(
        subject,
        chosen_head=_common_value("head", subject.chosen_head, options["head"]),
        masks=options["masks"],
        preprocess=_common_value("preprocess", subject.preprocess, options["preprocess"]),
    )


def _with_options_of_explanation(subject: Subject, explanation: Explanation) -> Subject:
    if len(explanation) != subject.samples:
        raise Error(
            f"The explanation has {len(explanation)} samples and `x` has {subject.samples}. Pass the same ones."
        )
    subject = replace(subject, explained_head=_common_value("head", subject.explained_head, explanation.head))
    if explanation.layout is not None:
        subject = replace(subject, explained_layouts=layouts_of(explanation))
    asked = asked_of(explanation)
    if asked is None or not subject.is_keras:  # what a function of the user's does with the model is not known
        return subject

    preprocessor = preprocessor_of(subject.model)
    if preprocessor is not None and changes_numbers(preprocessor) and explanation.tokens is None:
        subject = replace(subject, preprocess=_common_value("preprocess", subject.preprocess, asked.preprocessed))
    if subject.output is None:
        subject = replace(subject, output=asked.output)
    objective = explained_objective(explanation)
    if subject.objective is None and objective is not None:
        subject = replace(subject, objective=without_class(objective))
    return subject


def _has_lost_its_objective(method: object) -> bool:
    asked = asked_of(method) if isinstance(method, Explanation) else None
    return asked is not None and asked.objective is None


def _common_value(option: str, one: _Option | None, other: _Option | None) -> _Option | None:
    """Return the value that either has for this option, and refuse two different ones."""
    if one is not None and other is not None and one != other:
        raise Error(
            f"`{option}` is {one!r} for some of the maps or arguments and {other!r} for others, so they are not about "
            "the same function. Use one value for all."
        )
    return other if one is None else one
