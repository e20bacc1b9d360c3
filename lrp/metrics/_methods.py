"""Make maps with any of the things that users pass as a method: rules, a name, an analyzer or a function."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

from numpy.typing import ArrayLike

from lrp._base.errors import Error, explained
from lrp._base.nest import Nest
from lrp._explain import Analyzer, Question, job_of, options_of
from lrp._explain.rule_tables import Rules
from lrp._results import Explanation
from lrp.metrics._gradcam import GradCAM
from lrp.metrics._gradients import GradientTimesInput, IntegratedGradients
from lrp.metrics._subject import Subject
from lrp.targets._objective import unplaced
from lrp.targets._weights import Weights

# It takes the classes, or None for the predicted ones, and returns an `Explanation` or bare maps of the subject's x.
MapMaker = Callable[[ArrayLike | None], Nest]

_GRADIENT_METHODS = {
    "gradcam": GradCAM,
    "integrated_gradients": IntegratedGradients,
    "gradient_x_input": GradientTimesInput,
}


def map_maker(subject: Subject, method: object) -> MapMaker:
    """Return the function that explains the subject's samples with this method."""
    if callable(method) and is_function(method):
        return lambda classes: _call_function(subject, method, classes)
    if isinstance(method, str) and method in _GRADIENT_METHODS:
        return _by_gradients(subject, method)
    analyzer = _analyzer_of(subject, method)

    def explain(classes: ArrayLike | None) -> Explanation:
        objective = _question(subject, classes).objective
        return analyzer.explain(
            subject.x, objective, output=subject.output, batch_size=subject.batch_size, progress=False
        )

    return explain


def is_function(method: object) -> bool:
    """Tell whether this is the user's own function, which has to be told each sample's target."""
    if callable(method) and getattr(method, "__module__", "").startswith(("lrp.presets", "lrp.rules")):
        name = getattr(method, "__name__", "")
        raise Error(f"`{name}` was passed without being called. Pass `{name}()`.")
    return callable(method)


def _call_function(subject: Subject, function: Callable[..., Nest], classes: ArrayLike | None) -> Nest:
    """Call the user's function with what `explain` takes as `target`. It is left to know the other options."""
    if subject.objective is None or subject.is_about_a_class or isinstance(subject.objective, Weights):
        return function(subject.x, classes)
    return function(subject.x, unplaced(subject.objective))


def _by_gradients(subject: Subject, name: str) -> MapMaker:
    method = _GRADIENT_METHODS[name]
    analyzer = subject.analyzer_for_any_model(_head_of(subject))
    baseline = subject.baseline if method is IntegratedGradients else None

    @explained(name, "Check that TensorFlow can take the gradient of the model, or leave this method out.")
    def explain(classes: ArrayLike | None) -> Explanation:
        job = job_of(analyzer, subject.x, _question(subject, classes, baseline))
        return replace(job.explanation(method(job.program)), rules={})

    return explain


def _analyzer_of(subject: Subject, method: object) -> Analyzer:
    """Return an analyzer for these rules, or the user's own one with the options that it left out filled in."""
    head = _head_of(subject)
    if not isinstance(method, Analyzer):
        rules = cast("Rules | None", method)  # the analyzer checks them
        return Analyzer(subject.model, rules, head=head, masks=subject.masks, preprocess=subject.preprocess)
    own = options_of(method)
    options = own.copy()
    if own["head"] is None:
        options["head"] = head
    if own["masks"] is None:
        options["masks"] = subject.masks
    if own["preprocess"] is None:
        options["preprocess"] = subject.preprocess
    return method if options == own else Analyzer(subject.model, **options)


def _head_of(subject: Subject) -> str | None:
    """Return the `head=` with which an analyzer takes the output for the same thing as the explanations do."""
    if subject.explained_head and subject.job and subject.job.program.meaning.head != subject.explained_head:
        return subject.explained_head
    return subject.chosen_head


def _question(subject: Subject, classes: ArrayLike | None, baseline: Nest = None) -> Question:
    question = Question.of(
        subject.objective, output=subject.output, baseline=baseline, batch_size=subject.batch_size, progress=False
    )
    return question if classes is None else question.with_target(classes)
