"""The two ways in which users ask for a map: an `Analyzer`, and the function `explain`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import ParamSpec, TypedDict, TypeVar

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from lrp._base import backend
from lrp._base.errors import Error, explained
from lrp._base.kinds import HEADS
from lrp._base.nest import Nest
from lrp._engine.plan.build import Choices
from lrp._engine.plan.meaning import describe_meaning
from lrp._engine.plan.plan import Plan
from lrp._explain import differentiable, inputs, keywords
from lrp._explain.adapters.generation import generate
from lrp._explain.job import Job
from lrp._explain.keywords import ChannelsByLayer, Position, Target
from lrp._explain.layouts import FeatureNames, checked_feature_names
from lrp._explain.question import Question
from lrp._explain.rule_tables import Rules, rule_tables
from lrp._explain.traces import Traces
from lrp._io.models import from_tf_keras
from lrp._results import Explanation, Generation, Ledger

_Parameters = ParamSpec("_Parameters")
_Answer = TypeVar("_Answer")
_FAULT = "Check that the model runs on x. If it does, this is a fault in lrp: please report it with the traceback."


def _with_our_errors(method: Callable[_Parameters, _Answer]) -> Callable[_Parameters, _Answer]:
    return explained(f"Analyzer.{method.__name__}", _FAULT)(method)


def _without_autograph(method: Callable[_Parameters, _Answer]) -> Callable[_Parameters, _Answer]:
    """Keep a user's `tf.function` from rewriting the source of all that the method calls."""
    return tf.autograph.experimental.do_not_convert(method)


class Analyzer:
    """An Analyzer explains one model with one choice of rules. It compiles once it has been used a few times.

    It reads the model's current weights, leaves the model as it is, and may be called from several threads.

    Args:
        model: any Keras model. One from `tf_keras` is copied into Keras 3, with the weights that it has now.
        rules: a rule for every CONV and DENSE step, a dict from selector to rule, a preset's name, or a list of these,
            in which the first match wins. The default is `lrp.presets.auto()`.
        head: what the output's units are: "multiclass", "binary", "multilabel" or "regression". By default the
            model's last activation and its compiled loss tell.
        masks: the names of the inputs that only mask, so that all others are data. By default names and dtypes tell.
        preprocess: whether x goes through a keras-hub model's own preprocessor, as in `predict`. By default strings
            and uint8 images do. Other images and sounds are refused, since they may be raw or preprocessed.
        feature_names: the names of a table's columns, or of a signal's variables; for several inputs, a dict of them by
            input. By default a DataFrame or an xarray brings its own.
        jit_compile: compile with XLA, once for each shape of batch.
    """

    __module__ = "lrp"

    def __init__(
        self,
        model: keras.Model,
        rules: Rules | None = None,
        *,
        head: str | None = None,
        masks: Sequence[str] | None = None,
        preprocess: bool | None = None,
        feature_names: FeatureNames | None = None,
        jit_compile: bool = False,
    ) -> None:
        backend.require_tensorflow()
        model = from_tf_keras(model)
        if not isinstance(model, keras.Layer):
            raise Error(f"The model is a {type(model).__name__}, not a Keras 3 model. Open a file with lrp.load_model.")
        if head not in (None, *HEADS):
            raise Error(f"head is {head!r}. Pass one of {', '.join(map(repr, HEADS))}, or leave it out.")
        if preprocess not in (None, True, False):
            raise Error(f"preprocess is {preprocess!r}. Pass True or False, or leave it out.")
        tables = rule_tables("auto" if rules is None else rules)
        mask_names = None if masks is None else keywords.checked_names("masks", masks)
        self._traces = Traces(model, Choices(tables, head, mask_names))
        self._preprocess = preprocess
        self._feature_names = checked_feature_names(feature_names)
        self._jit_compile = jit_compile

    def __reduce__(self) -> tuple[object, ...]:
        return partial(Analyzer, **options_of(self)), (self.model,)

    @property
    def model(self) -> keras.Model:
        return self._traces.model

    @_with_our_errors
    def plan(self, x: Nest = None, target: Target = None, *, output: str | int | None = None) -> Plan:
        """List every step, its rule, and why it got that rule.

        `x` is optional if the model declares its input's shape. A `target` that is a function adds its own steps.
        """
        question = Question.of(target, output=output)
        if x is None:  # the placeholder is shaped as the model takes it, after any preprocessor
            job = Job(self._traces, inputs.placeholder(self.model), question, preprocess=False, jit_compile=False)
        else:
            job = job_of(self, x, question)
        return job.program.plan(describe_meaning(job.program))

    @_with_our_errors
    def explain(
        self,
        x: Nest,
        target: Target = None,
        *,
        contrast: bool = False,
        weights: ArrayLike | None = None,
        output: str | int | None = None,
        position: Position = None,
        region: ArrayLike | None = None,
        baseline: Nest = None,
        background: Nest = None,
        layers: Sequence[str] | None = None,
        condition: ChannelsByLayer = None,
        shifts: int = 1,
        batch_size: int | None = None,
        progress: bool | None = None,
    ) -> Explanation:
        """Return the relevance of each input value for one output of the model, before any final softmax or sigmoid.

        Args:
            x: a batch as the model takes it (an array or tensor, or a list or dict of them), a DataFrame, or strings.
            target: the class, or one per sample; by default each sample's predicted class. Or a function from the
                outputs to one number for each sample, a language model's token, or a question from `lrp.targets`.
            contrast: explain the target's logit minus those of the other classes, weighted by their softmax.
            weights: in place of `target`, an array shaped like the output. Relevance starts at weights × output.
            output: the name or index of the output, where the model has several.
            position: the index into the axis between batch and class, or one per sample; a tuple for several axes.
                A negative one counts back from the sample's last step that is no padding.
            region: in place of `position`, a mask of the output's positions, or "predicted" for where the target wins.
            baseline: explain the difference from this reference: a number, one sample, or one for each sample.
            background: explain the mean difference from this batch of references.
            layers: names of layers whose outputs' relevance to return too, in `explanation.layers`.
            condition: `{layer name: channels}`, to keep only the relevance that flows through those channels.
            shifts: average the maps of this many slightly shifted copies, which removes grids. Each costs one map.
            batch_size: how many samples to compute at once. The default suits the size of the model.
            progress: whether to show a progress bar. By default one appears on long work.
        """
        question = Question.of(
            target,
            contrast=contrast,
            weights=weights,
            output=output,
            position=position,
            region=region,
            baseline=baseline,
            background=background,
            layers=layers,
            condition=condition,
            shifts=shifts,
            batch_size=batch_size,
            progress=progress,
        )
        return job_of(self, x, question).explanation()

    @_without_autograph
    @_with_our_errors
    def relevance(
        self,
        x: Nest,
        target: Target = None,
        *,
        contrast: bool = False,
        weights: ArrayLike | None = None,
        output: str | int | None = None,
        position: Position = None,
        region: ArrayLike | None = None,
        baseline: Nest = None,
        background: Nest = None,
        condition: ChannelsByLayer = None,
    ) -> Nest:
        """Return `explain(...).relevance` as tensors, which can be differentiated by the weights and by x.

        It works inside `tf.function`, `tf.GradientTape` and `fit`, on the whole batch at once. The arguments are as in
        `explain`, and x, the target, weights, positions, regions and references may be tensors. A wrong value in one
        of a graph's tensors raises `tf.errors.InvalidArgumentError` when the graph runs. Under XLA, which has no
        assertions, it makes the maps NaN.
        """
        return differentiable.relevance(
            self.model,
            partial(job_of, self),
            x,
            differentiable.Keywords(target, weights, position, region),
            contrast=contrast,
            output=output,
            baseline=baseline,
            background=background,
            condition=condition,
            preprocess=self._preprocess,
        )

    @_with_our_errors
    def explain_classes(
        self,
        x: Nest,
        classes: Iterable[int],
        *,
        contrast: bool = False,
        output: str | int | None = None,
        position: Position = None,
        region: ArrayLike | None = None,
        baseline: Nest = None,
        background: Nest = None,
        layers: Sequence[str] | None = None,
        condition: ChannelsByLayer = None,
        batch_size: int | None = None,
        progress: bool | None = None,
    ) -> dict[int, Explanation]:
        """Explain all samples for each of the classes, from one forward pass. The options are those of `explain`."""
        question = Question.of(
            contrast=contrast,
            output=output,
            position=position,
            region=region,
            baseline=baseline,
            background=background,
            layers=layers,
            condition=condition,
            batch_size=batch_size,
            progress=progress,
        )
        return job_of(self, x, question).explanations_by_class(keywords.checked_classes(classes))

    @_with_our_errors
    def explain_concepts(
        self,
        x: Nest,
        layer: str,
        channels: Iterable[int],
        target: Target = None,
        *,
        contrast: bool = False,
        weights: ArrayLike | None = None,
        output: str | int | None = None,
        position: Position = None,
        region: ArrayLike | None = None,
        baseline: Nest = None,
        background: Nest = None,
        layers: Sequence[str] | None = None,
        batch_size: int | None = None,
        progress: bool | None = None,
    ) -> dict[int, Explanation]:
        """Return `explain(x, target, condition={layer: [channel]})` for each channel, from one walk to that layer."""
        if not isinstance(layer, str):
            raise Error(f"layer is {layer!r:.80}. Pass the name of one layer, such as layer.name.")
        question = Question.of(
            target,
            contrast=contrast,
            weights=weights,
            output=output,
            position=position,
            region=region,
            baseline=baseline,
            background=background,
            layers=layers,
            condition={layer: list(channels) if np.iterable(channels) else [channels]},
            batch_size=batch_size,
            progress=progress,
        )
        return job_of(self, x, question).explanations_by_channel()

    @_with_our_errors
    def explain_generation(self, prompt: str, tokens: int = 20, *, contrast: bool = True) -> Generation:
        """Let a keras-hub `CausalLM` go on from the prompt with its likeliest tokens, and explain each of them.

        It stops after `tokens` of them, or where the model's own `generate` does: at the end of the text or the turn.
        `contrast` is as in `explain`, but on by default, since a language model's logits share a large offset.
        """
        return generate(self.model, partial(self.explain, contrast=contrast, progress=False), prompt, tokens)

    @_with_our_errors
    def audit(
        self,
        x: Nest,
        target: Target = None,
        *,
        contrast: bool = False,
        weights: ArrayLike | None = None,
        output: str | int | None = None,
        position: Position = None,
        region: ArrayLike | None = None,
        baseline: Nest = None,
        background: Nest = None,
        layers: Sequence[str] | None = None,
        condition: ChannelsByLayer = None,
        batch_size: int | None = None,
        progress: bool | None = None,
    ) -> Ledger:
        """Show where the relevance went, step by step. The arguments are as in `explain`. It works sample by sample.

        With references, the ledger's score is the difference from theirs.
        """
        question = Question.of(
            target,
            contrast=contrast,
            weights=weights,
            output=output,
            position=position,
            region=region,
            baseline=baseline,
            background=background,
            layers=layers,
            condition=condition,
            batch_size=batch_size,
            progress=progress,
        )
        return job_of(self, x, question).ledger()


def explain(
    model: keras.Model,
    x: Nest,
    target: Target = None,
    rules: Rules | None = None,
    *,
    head: str | None = None,
    masks: Sequence[str] | None = None,
    preprocess: bool | None = None,
    feature_names: FeatureNames | None = None,
    contrast: bool = False,
    weights: ArrayLike | None = None,
    output: str | int | None = None,
    position: Position = None,
    region: ArrayLike | None = None,
    baseline: Nest = None,
    background: Nest = None,
    layers: Sequence[str] | None = None,
    condition: ChannelsByLayer = None,
    shifts: int = 1,
    batch_size: int | None = None,
    progress: bool | None = None,
) -> Explanation:
    """Return the relevance of each input value for one output of the model.

    This is short for `Analyzer(...).explain(...)`.
    Calls share their work for as long as the model, and all that its code reads, stays the same.

    Args:
    """
    analyzer = Analyzer(model, rules, head=head, masks=masks, preprocess=preprocess, feature_names=feature_names)
    return analyzer.explain(
        x,
        target,
        contrast=contrast,
        weights=weights,
        output=output,
        position=position,
        region=region,
        baseline=baseline,
        background=background,
        layers=layers,
        condition=condition,
        shifts=shifts,
        batch_size=batch_size,
        progress=progress,
    )


def _arguments_in(documented: object) -> str:
    """Return the lines of a docstring on the arguments that `explain` has too."""
    return (inspect.getdoc(documented) or "").partition("Args:")[2].partition("\n    jit_compile")[0]


explain.__doc__ = (inspect.getdoc(explain) or "") + _arguments_in(Analyzer) + _arguments_in(Analyzer.explain)


def job_of(analyzer: Analyzer, x: Nest, question: Question) -> Job:
    """Begin to answer a question. The export, the metrics and the concepts come in here too."""
    return Job(analyzer._traces, x, question, analyzer._preprocess, analyzer._jit_compile, analyzer._feature_names)


class AnalyzerOptions(TypedDict):
    rules: Rules
    head: str | None
    masks: Sequence[str] | None
    preprocess: bool | None
    feature_names: FeatureNames | None
    jit_compile: bool


def options_of(analyzer: Analyzer) -> AnalyzerOptions:
    """Return the arguments that make the same analyzer for another copy of the model."""
    choices = analyzer._traces.choices
    return AnalyzerOptions(
        rules=choices.rules,
        head=choices.head,
        masks=choices.masks,
        preprocess=analyzer._preprocess,
        feature_names=analyzer._feature_names,
        jit_compile=analyzer._jit_compile,
    )
