"""`Analyzer` and `explain`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, ParamSpec, TypeVar

import keras
import numpy as np
from numpy.typing import ArrayLike

from lrp import presets
from lrp._base import backend
from lrp._base.errors import Error, explained
from lrp._base.kinds import HEADS, Kind
from lrp._base.nest import Nest
from lrp._base.urls import shown
from lrp._engine.plan.build import Choices
from lrp._engine.plan.plan import Plan
from lrp._engine.plan.selectors import RuleTable, check_table
from lrp._explain import batches, gradients, heads, inputs
from lrp._explain.adapters.generation import generate
from lrp._explain.job import Job
from lrp._explain.request import Condition, Position, Question, names_in
from lrp._explain.traces import Traces
from lrp._io.models import from_tf_keras
from lrp._results import Explanation, Generation, Ledger
from lrp.rules import Rule, Start, Uniform, Z
from lrp.rules._json import StepName
from lrp.rules._start import START

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
Rules = Rule | RuleTable | Plan | str | Sequence["Rules"]
_FAULT = "Check that the model runs on x. If it does, this is a fault in lrp: please report it with the traceback."


def _with_our_errors(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    return explained(f"Analyzer.{method.__name__}", _FAULT)(method)


class Analyzer:
    """Explains one model with one choice of rules. It compiles once it has been used a few times.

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
        jit_compile: bool = False,
    ) -> None:
        backend.require_tensorflow()
        if not isinstance(model := from_tf_keras(model), keras.Layer):
            raise Error(f"The model is a {type(model).__name__}, not a Keras 3 model. Open a file with lrp.load_model.")
        if head not in (None, *HEADS):
            raise Error(f"head is {head!r}. Pass one of {', '.join(map(repr, HEADS))}, or leave it out.")
        if preprocess not in (None, True, False):
            raise Error(f"preprocess is {preprocess!r}. Pass True or False, or leave it out.")
        tables = _tables("auto" if rules is None else rules)
        self._traces = Traces(model, Choices(tables, head, None if masks is None else names_in("masks", masks)))
        self._preprocess, self._jit_compile = preprocess, jit_compile

    def __reduce__(self) -> tuple[object, ...]:
        return partial(Analyzer, **options_of(self)), (self.model,)

    @property
    def model(self) -> keras.Model:
        return self._traces.model

    @_with_our_errors
    def plan(self, x: Nest = None, *, output: str | int | None = None) -> Plan:
        """Every step, its rule, and why it got that rule. `x` is optional if the model declares its input's shape."""
        if x is None:  # the placeholder is shaped as the model takes it, after any preprocessor
            job = Job(self._traces, inputs.placeholder(self.model), Question(output=output), preprocess=False)
        else:
            job = self._job(x, output=output)
        return job.program.plan(heads.describe(job.program, job.meaning))

    @_with_our_errors
    def explain(
        self,
        x: Nest,
        target: ArrayLike | None = None,
        *,
        contrast: bool = False,
        weights: ArrayLike | None = None,
        output: str | int | None = None,
        position: Position = None,
        region: ArrayLike | None = None,
        baseline: Nest = None,
        background: Nest = None,
        layers: Sequence[str] | None = None,
        condition: Condition = None,
        shifts: int = 1,
        batch_size: int | None = None,
        progress: bool | None = None,
    ) -> Explanation:
        """The relevance of each input value for one output of the model, before any final softmax or sigmoid.

        Args:
            x: a batch as the model takes it (an array or tensor, or a list or dict of them), a DataFrame, or strings.
            target: the class, or one per sample. The default is each sample's predicted class.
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
        return self._job(**_given(locals())).explanations(self._jit_compile)[0]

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
        condition: Condition = None,
        batch_size: int | None = None,
        progress: bool | None = None,
    ) -> dict[int, Explanation]:
        """An explanation of all samples for each class, from one forward pass. The options are those of `explain`."""
        classes = list(classes) if isinstance(classes, Iterable) else [classes]
        return {int(each.target[0]): each for each in self._job(**_given(locals())).explanations(self._jit_compile)}

    @_with_our_errors
    def explain_concepts(
        self,
        x: Nest,
        layer: str,
        channels: Iterable[int],
        target: ArrayLike | None = None,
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
        """For each channel, `explain(x, target, condition={layer: [channel]})`, with one walk down to that layer."""
        options = _given(locals(), "layer", "channels")
        if not isinstance(layer, str):
            raise Error(f"layer is {layer!r:.80}. Pass the name of one layer, such as layer.name.")
        job = self._job(
            **options, condition={layer: list(channels) if np.iterable(channels) else [channels]}, concepts=True
        )
        return dict(zip(job.request.channels[layer].tolist(), job.explanations(self._jit_compile), strict=True))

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
        target: ArrayLike | None = None,
        *,
        contrast: bool = False,
        weights: ArrayLike | None = None,
        output: str | int | None = None,
        position: Position = None,
        region: ArrayLike | None = None,
        baseline: Nest = None,
        background: Nest = None,
        layers: Sequence[str] | None = None,
        condition: Condition = None,
        batch_size: int | None = None,
        progress: bool | None = None,
    ) -> Ledger:
        """Where the relevance went, step by step. The arguments are as in `explain`. It works sample by sample.

        With references, the ledger's score is the difference from theirs.
        """
        return self._job(**_given(locals()), audit=True).ledger(self._jit_compile)

    def _job(self, x: Nest, **options: Any) -> Job:
        return Job(self._traces, x, Question(**options), self._preprocess)


def explain(
    model: keras.Model,
    x: Nest,
    target: ArrayLike | None = None,
    rules: Rules | None = None,
    *,
    head: str | None = None,
    masks: Sequence[str] | None = None,
    preprocess: bool | None = None,
    contrast: bool = False,
    weights: ArrayLike | None = None,
    output: str | int | None = None,
    position: Position = None,
    region: ArrayLike | None = None,
    baseline: Nest = None,
    background: Nest = None,
    layers: Sequence[str] | None = None,
    condition: Condition = None,
    shifts: int = 1,
    batch_size: int | None = None,
    progress: bool | None = None,
) -> Explanation:
    """The relevance of each input value for one output of the model. It is short for `Analyzer(...).explain(...)`.

    Calls share their work for as long as the model, and all that its code reads, stays the same.

    Args:
    """
    options = _given(locals(), "model", "rules", "head", "masks", "preprocess")
    return Analyzer(model, rules, head=head, masks=masks, preprocess=preprocess).explain(**options)


def _arguments_in(documented: object) -> str:
    return (inspect.getdoc(documented) or "").partition("Args:")[2].partition("\n    jit_compile")[0]


explain.__doc__ = (inspect.getdoc(explain) or "") + _arguments_in(Analyzer) + _arguments_in(Analyzer.explain)


def _given(arguments: dict[str, Any], *but: str) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in ("self", *but)}


def options_of(analyzer: Analyzer) -> dict[str, Any]:
    """The arguments that make the same analyzer for another copy of the model."""
    return {**vars(analyzer._traces.choices), "preprocess": analyzer._preprocess, "jit_compile": analyzer._jit_compile}


def job_of(analyzer: Analyzer, x: Nest, **options: Any) -> Job:
    return analyzer._job(x, **options)


def by_gradients(model: keras.Model, name: str, baseline: Nest, **options: Any) -> Callable[..., Explanation] | None:
    """The gradient method of this name, if there is one, as a function `(x, target)`."""
    if (method := gradients.METHODS.get(name)) is None:
        return None
    analyzer = Analyzer(model, [{Kind.PRODUCT: Uniform()}, Z()])  # under which every step is reached
    options |= {"baseline": baseline if method is gradients.IntegratedGradients else None, "progress": False}

    @explained(name, "Check that TensorFlow can take the gradient of the model, or leave this method out.")
    def explain(x: Nest, target: ArrayLike | None) -> Explanation:
        return replace(analyzer._job(x, target=target, **options).explanations(False, method)[0], rules={})

    return explain


def class_axis(analyzer: Analyzer, x: Nest, output: str | int | None) -> int:
    return analyzer._job(x, output=output).program.class_axis


def samples_per_batch(analyzer: Analyzer, x: Nest, output: str | int | None, asked: int | None) -> int:
    """How many samples like the first of x it explains at once, if there are many."""
    job = analyzer._job(x, output=output)
    many = replace(job.batch, arrays=[np.broadcast_to(x[:1], (2**16, *x.shape[1:])) for x in job.batch.arrays])
    return batches.batch_size(job.traced, many, job.request.mode, asked)


@cache
def _preset(name: str) -> RuleTable:
    return getattr(presets, name)()


def _tables(rules: Rules) -> list[RuleTable]:
    if isinstance(rules, list | tuple):
        return [table for item in rules for table in _tables(item)]
    if isinstance(rules, str):
        if rules not in presets.__all__:
            raise Error(f"There is no preset named {shown(rules)!r}. Use one of {', '.join(presets.__all__)}.")
        return [_preset(rules)]
    if isinstance(rules, Plan):
        return [{StepName(name): rule for name, rule in rules.rules.items()}]
    if isinstance(rules, Start):
        return [{START: rules}]
    table = dict.fromkeys((Kind.CONV, Kind.DENSE), rules) if isinstance(rules, Rule) else rules
    if not isinstance(table, Mapping):
        fix = f"Call it: {rules.__name__}()." if hasattr(rules, "__name__") else "Pass one of those."
        raise Error(f"rules is {rules!r}, not a rule, a dict of rules, a preset's name or a list of these. {fix}")
    check_table(table)
    return [dict(table)]
