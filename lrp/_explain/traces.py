"""Keep the traces of a model, share them among its analyzers, and notice when it has changed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import keras
import numpy as np
import tensorflow as tf

from lrp._base import nest, private_api
from lrp._base.errors import UnsupportedError
from lrp._engine.plan.build import Choices, WantedOutput
from lrp._engine.plan.selectors import identity
from lrp._engine.trace.fingerprint import Fingerprint, fingerprint
from lrp._engine.trace.known import is_built_in
from lrp._engine.trace.last_step import WithLastStep
from lrp._engine.trace.whole_graphs import AS_ONE_SAMPLE
from lrp._explain.adapters.border import Border
from lrp._explain.adapters.decoded import decoded
from lrp._explain.inputs import Inputs
from lrp._explain.traced import Traced
from lrp._explain.tracing import Attempt, Tracer, attempts

_TRACING = threading.RLock()  # one for all models, since they may share layers that are not built yet
_MOST_TRACES = 16  # a model that only traces for fixed sizes needs one per size
_MOST_SHARED = 8  # kept with the model after their analyzers are gone


class Traces:
    """Traces holds one analyzer's traces of a model, one for each form of input."""

    def __init__(self, model: keras.Layer, choices: Choices, users_model: keras.Layer | None = None) -> None:
        self.model = model
        self.choices = choices
        self._users_model = model if users_model is None else users_model
        self._traced: list[Traced] = []
        self._wrapped: dict[Border | keras.Layer, Traces] = {}

    def with_border(self, border: Border) -> Traces:
        """Return the traces of the same model with a step in front that pads its images."""
        return self._of_wrapper(border, lambda: Traces(border.around(self.model), self.choices, self._users_model))

    def with_decoding(self) -> Traces:
        """Return the traces of a keras-hub detector with the decoding of its `predict`. Any other model has none."""
        model = decoded(self.model)
        if model is None:
            return self
        return self._of_wrapper(model, lambda: Traces(model, self.choices, self._users_model))

    def with_last_step(self, model: WithLastStep) -> Traces:
        """Return the traces of the same model with a last step, whose one output is explained as it is."""
        choices = replace(self.choices, head="regression")
        return self._of_wrapper(model, lambda: Traces(model, choices, self._users_model))

    def _of_wrapper(self, key: Border | keras.Layer, make: Callable[[], Traces]) -> Traces:
        with _TRACING:
            if key not in self._wrapped:
                if len(self._wrapped) == _MOST_TRACES:
                    del self._wrapped[next(iter(self._wrapped))]
                self._wrapped[key] = make()
            return self._wrapped[key]

    def get(self, inputs: Inputs, output: WantedOutput) -> Traced:
        """Return a trace of the model as it is now, for inputs like these."""
        traced = self._current(inputs, output)
        if traced.pools_rows and len(inputs) > 1:
            raise UnsupportedError(
                f"The model mixes the {len(inputs)} rows of x into one output, so they are no samples. If they are "
                f"meant to be, explain one at a time. {AS_ONE_SAMPLE}."
            )
        return traced

    def _current(self, inputs: Inputs, output: WantedOutput) -> Traced:
        choices = self.choices
        if inputs.all_data and choices.masks is None:
            choices = replace(choices, masks=())
        ranks = repr(nest.apply(np.ndim, inputs.structure))
        loss = repr(getattr(self._users_model, "loss", None))
        key = (repr(output), ranks, tuple(inputs.dtypes), choices.masks, choices.head, loss)

        state = fingerprint(self.model)
        for traced in self._traced:
            if traced.serves(key, inputs) and traced.is_current(self.model, state):
                return traced
        with _TRACING:
            self._traced = [
                each for each in self._traced if not each.serves(key, inputs) and _is_unchanged(each, state)
            ]
            tracer = Tracer(self.model, self._users_model, choices, output, key)
            found = _shared_or_new(tracer, inputs, self._attempts(key, inputs), state)
            self._traced = [found, *self._traced[: _MOST_TRACES - 1]]
            return found

    def _attempts(self, key: Hashable, inputs: Inputs) -> list[Attempt]:
        return attempts(self.model, inputs, [traced.shapes for traced in self._traced if traced.key == key])


@dataclass(frozen=True, eq=False)
class _Offer:
    """An _Offer is a trace for other analyzers, with what must be the same for them to get just that one themselves.

    Attributes:
        first_attempt: the first that was made for it.
        zero_weights: weights that were all zero, and so may have hidden from the checks what a user's layer does.
        rules: the identity of its rules.
    """

    traced: Traced
    first_attempt: Attempt
    zero_weights: list[keras.Variable]
    rules: object


def _shared_or_new(tracer: Tracer, inputs: Inputs, to_try: list[Attempt], state: Fingerprint | None) -> Traced:
    """Return another analyzer's trace if the model is as it was then, or else a new one that is offered to others."""
    kept = private_api.attached(tracer.model)
    offers = [offer for offer in kept.get("traces", []) if _still_holds(offer, state)]
    kept["traces"] = offers
    if state is None:
        return tracer.trace(inputs, to_try)

    fitting = [
        offer for offer in offers if offer.first_attempt == to_try[0] and offer.traced.serves(tracer.key, inputs)
    ]
    taken = _with_rules(fitting, tracer.choices)
    if taken is None:
        traced = tracer.trace(inputs, to_try)
        has_only_keras_layers = all(is_built_in(call.layer) for call in traced.program.calls)
        zero_weights = [] if has_only_keras_layers else list(filter(_is_zero, tracer.model.weights))
        taken = _Offer(traced, to_try[0], zero_weights, identity(tracer.choices.rules))

    offered = taken
    if taken.traced.program.runs_users_code:  # what is compiled from it holds whatever that code read at the time
        offered = replace(taken, traced=replace(taken.traced, compiled={}), rules=object())
    kept["traces"] = [offered, *(offer for offer in offers if offer is not taken)][:_MOST_SHARED]
    return taken.traced


def _with_rules(offers: list[_Offer], choices: Choices) -> _Offer | None:
    """Return the offer that has these rules, or else one whose program can be given them."""
    rules = identity(choices.rules)
    offers = [offer for offer in offers if offer.traced.program.can_take(choices.rules)]
    for offer in offers:
        if offer.rules == rules:
            return offer
    if not offers:
        return None
    try:
        program = offers[0].traced.program.with_rules(choices.rules)
    except UnsupportedError:  # another attempt at tracing may suit these rules
        return None
    traced = replace(offers[0].traced, program=program, compiled={}, passes_by_part=[])
    return replace(offers[0], traced=traced, rules=rules)


def _is_unchanged(traced: Traced, state: Fingerprint | None) -> bool:
    return traced.fingerprint == state and traced.settings.are_current()


def _still_holds(offer: _Offer, state: Fingerprint | None) -> bool:
    return state is not None and _is_unchanged(offer.traced, state) and all(map(_is_zero, offer.zero_weights))


def _is_zero(weight: keras.Variable) -> bool:
    cells = np.asarray(tf.convert_to_tensor(weight.value))
    return not cells.flat[:64].any() and not cells.any()  # most weights fail on their first cells
