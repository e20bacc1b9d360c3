"""The user's model and samples, and the ways to run and explain them. Only this module starts TensorFlow."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lrp._base import nest
from lrp._base.errors import Error, explained
from lrp._base.nest import Nest
from lrp._results import Explanation, asked_of

if TYPE_CHECKING:
    from lrp._explain.job import Job
    from lrp._explain.request import Position

Model = Callable[..., Nest]  # a Keras model, or a function from a batch to its outputs


@dataclass(frozen=True)
class Subject:
    """What the maps are about: a model, a checked batch, and the options of `Analyzer` and its `explain`."""

    model: Model
    x: Nest
    output: str | int | None = None
    position: Position = None
    region: ArrayLike | None = None
    weights: ArrayLike | None = None
    preprocess: bool | None = None
    batch_size: int | None = None
    baseline: Nest = None  # where integrated gradients start
    explained_head: str | None = None  # that of the explanations, if there are any
    choices: Mapping[str, Any] = field(default_factory=dict)  # the `head` and `masks` of the user's analyzers

    def rows(self, rows: np.ndarray) -> Nest:
        return nest.apply(lambda array: array[rows], self.x)

    def like(self, methods: Iterable[object]) -> Subject:
        """This subject with the options that the user left out taken from the analyzers and explanations here."""
        from lrp._explain import Analyzer, options_of

        subject = self
        for method in methods:
            if isinstance(method, Analyzer):
                if method.model is not self.model:
                    raise Error(
                        "The analyzer belongs to another model. Pass the model that it was made for, `analyzer.model`."
                    )
                subject = _like_analyzer(subject, options_of(method))
            elif isinstance(method, Explanation):
                subject = _like_explanation(subject, method)
        return subject

    @property
    def is_keras(self) -> bool:
        import keras

        return isinstance(self.model, keras.Layer)

    @cached_property
    def job(self) -> Job | None:
        """How the analyzer reads the model and x. There is none for a function, or for a model that it refuses."""
        from lrp._explain import Analyzer
        from lrp._explain.analyzer import job_of

        if not self.is_keras:
            return None
        analyzer = Analyzer(self.model, _any_model_rules(), preprocess=self.preprocess, **self.choices)
        try:
            return job_of(analyzer, self.x, output=self.output, position=self.position, batch_size=self.batch_size)
        except Error:  # if the arguments are at fault, running the model will say so
            return None

    @property
    def head(self) -> str | None:
        """What the output's units are, if that is known."""
        if self.explained_head is not None:
            return self.explained_head
        return self.job.meaning.head if self.job else self.choices.get("head")

    def explainer(self, method: Any) -> Callable[[Nest, ArrayLike | None], Nest]:
        """A method as a function `(x, target)`. The user's own function is left to know the options."""
        from lrp._explain import Analyzer, gradients, options_of
        from lrp._explain.analyzer import job_of

        if is_function(method):
            return method
        options = {name: getattr(self, name) for name in ("output", "position", "region", "weights", "batch_size")}
        shared = {**self.choices, "preprocess": self.preprocess}
        if self.explained_head and self.job and self.job.meaning.head != self.explained_head:
            shared["head"] = self.explained_head

        if isinstance(method, str) and method in gradients.METHODS:
            analyzer, kind = Analyzer(self.model, _any_model_rules(), **shared), gradients.METHODS[method]
            options["baseline"] = self.baseline if kind is gradients.IntegratedGradients else None

            @explained(method, "Check that TensorFlow can take the gradient of the model, or leave this method out.")
            def by_gradients(x: Nest, target: ArrayLike | None) -> Explanation:
                job = job_of(analyzer, x, target=target, progress=False, **options)
                return replace(job.explanations(False, kind)[0], rules={})

            return by_gradients

        if isinstance(method, Analyzer):
            own = options_of(method)
            missing = {name: value for name, value in shared.items() if value is not None and own[name] is None}
            analyzer = Analyzer(self.model, **own | missing) if missing else method
        else:
            analyzer = Analyzer(self.model, method, **shared)
        return lambda x, target: analyzer.explain(x, target, progress=False, **options)

    def forward(self) -> Callable[[Nest], np.ndarray]:
        """The chosen output for changed copies of x, which go through the preprocessor if x does."""
        import tensorflow as tf

        from lrp._base.devices import is_out_of_memory
        from lrp._base.models import preprocessor_of
        from lrp._explain.adapters import images
        from lrp._explain.adapters.preprocessors import goes_through

        if not callable(self.model):
            raise Error(f"A {type(self.model).__name__} is not a model. Pass a Keras model, or a function of a batch.")
        is_raw = goes_through(self.model, self.x, self.preprocess)
        if not self.is_keras:
            return lambda x: self._chosen(self.model(x))

        def eager(x: Nest) -> Nest:
            return self.model(x, training=False)

        ways = [tf.function(eager, autograph=False, reduce_retracing=True), eager]

        def run(x: Nest) -> Nest:
            try:
                return ways[0](nest.apply(tf.convert_to_tensor, x))
            except Exception as error:
                if is_out_of_memory(error):
                    problem = f"A batch of shape {nest.apply(np.shape, x)} does not fit in memory."
                    raise Error(f"{problem} Pass a lower batch_size=.") from error
                if len(ways) > 1:  # a model with Python control flow or NumPy inside gives the same values eagerly
                    del ways[0]
                    return run(x)
                failed = f"The model failed on a batch of shape {nest.apply(np.shape, x)}"
                raise Error(f"{failed}: {error}\nPass `x` as it takes it.") from error

        if not is_raw:
            return lambda x: self._chosen(run(x))
        if any(leaf.dtype.kind in "OSTU" for leaf in nest.leaves(self.x)):
            raise Error("`x` holds strings, and the metrics take token ids. Pass what the preprocessor makes of them.")
        return lambda x: self._chosen(run(images.converted(preprocessor_of(self.model), x)))

    def class_axis(self, rank: int) -> int:
        """The one that `explain` finds. A model that it refuses has its maps from another tool, and classes last."""
        return self.job.program.class_axis if rank > 2 and self.job else rank - 1

    def places(self, shape: tuple[int, ...]) -> np.ndarray:
        """For each sample, its position or its region in an output of this shape, as `explain` reads them."""
        from lrp._explain.request import Outputs, Question, Request

        request = Request(shape[0], Question(position=self.position, region=self.region))
        places = request.places(Outputs(shape, self.class_axis(len(shape))))
        if self.position is None:
            return places
        if self.job:
            return self.job.positions()
        if len(shape) == 3 and (places < 0).any() and self._ends_in_padding(shape[:2]):
            raise Error(
                "`position` counts from the end, but some samples end in padding. Count from the start, with a "
                "position for each sample."
            )
        return places

    def _ends_in_padding(self, shape: tuple[int, ...]) -> bool:
        """Whether some sample does, by an input that is named as a mask or by the mask that Keras gives the output."""
        from lrp._base.private_api import mask_of
        from lrp._engine.trace.levels import names_a_mask

        masks = [array for name, array in nest.named(self.x).items() if names_a_mask(name)]
        if self.is_keras:
            masks += map(mask_of, nest.leaves(self.model(self.x, training=False)))
        return any(np.shape(mask) == shape and not np.all(np.asarray(mask)[:, -1]) for mask in masks)

    def _chosen(self, outputs: Nest) -> np.ndarray:
        leaves, output = nest.leaves(outputs), self.output
        names = list(nest.named(outputs) if isinstance(outputs, Mapping) else getattr(self.model, "output_names", []))
        if output is None and len(leaves) == 1:
            output = 0
        elif output in names:
            output = names.index(str(output))
        elif isinstance(output, str) and self.job:  # it knows a subclassed model's outputs by their layers
            output = self.job.program.output[0]
        if not isinstance(output, int | np.integer) or not -len(leaves) <= output < len(leaves):
            raise Error(f"The model's outputs are {names or list(range(len(leaves)))}. Pass one of these as `output`.")
        return np.asarray(leaves[output])


def is_function(method: Any) -> bool:
    """Whether this is the user's own function, which has to be told each sample's target."""
    if callable(method) and getattr(method, "__module__", "").startswith(("lrp.presets", "lrp.rules")):
        raise Error(f"`{method.__name__}` was passed without being called. Pass `{method.__name__}()`.")
    return callable(method)


def _like_analyzer(subject: Subject, options: Mapping[str, Any]) -> Subject:
    choices = {"head": _agreed("head", subject.choices.get("head"), options["head"]), "masks": options["masks"]}
    preprocess = _agreed("preprocess", subject.preprocess, options["preprocess"])
    return replace(subject, choices=choices, preprocess=preprocess)


def _like_explanation(subject: Subject, explanation: Explanation) -> Subject:
    from lrp._base.models import preprocessor_of
    from lrp._explain.adapters.preprocessors import changes_numbers

    count = len(nest.leaves(subject.x)[0])
    if len(explanation) != count:
        raise Error(f"The explanation has {len(explanation)} samples and `x` has {count}. Pass the same ones.")
    subject = replace(subject, explained_head=_agreed("head", subject.explained_head, explanation.head))
    asked = asked_of(explanation)
    if asked is None or not subject.is_keras:  # what a function of the user's does with the model is not known
        return subject
    preprocessor = preprocessor_of(subject.model)
    if preprocessor is not None and changes_numbers(preprocessor) and explanation.tokens is None:
        subject = replace(subject, preprocess=_agreed("preprocess", subject.preprocess, asked.preprocessed))
    if subject.output is None:
        subject = replace(subject, output=asked.output)
    if subject.position is None and subject.region is None and subject.weights is None:
        subject = replace(subject, position=asked.position, region=asked.region, weights=asked.weights)
    return subject


def _agreed(option: str, one: Any, other: Any) -> Any:
    """The value that either has for this option."""
    if one is not None and other is not None and one != other:
        raise Error(
            f"`{option}` is {one!r} for some of the maps or arguments and {other!r} for others, so they are not about "
            "the same function. Use one value for all."
        )
    return other if one is None else one


def _any_model_rules() -> list:
    """Rules under which relevance reaches every step, as a gradient does."""
    from lrp._base.kinds import Kind
    from lrp.rules import Uniform, Z

    return [{Kind.PRODUCT: Uniform()}, Z()]
