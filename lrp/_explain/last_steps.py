"""Keep the models that end in a `LastStep`, and give such a step the baseline that it asks for."""

from dataclasses import replace

import keras
import numpy as np

from lrp._base import nest, private_api
from lrp._base.nest import Nest
from lrp._engine.trace.last_step import WithLastStep
from lrp._explain import batch_size, gaps
from lrp._explain.inputs import Inputs
from lrp._explain.question import Question
from lrp._explain.references import References
from lrp._explain.traced import Traced
from lrp.targets._last_step import LastStep

_MOST_STEPS = 8  # that are kept with one model


def model_with(model: keras.Layer, step: LastStep, output: str | int | None) -> WithLastStep:
    """Return the model with this last step. It is kept with the model, so that its traces serve later calls."""
    attached = private_api.attached(model)
    kept: list[WithLastStep] = attached.get("last steps", [])
    same = [each for each in kept if each.chosen_output == output and step.is_same_step(each.target.step)]
    found = same[0] if same else WithLastStep(model, step, output)
    attached["last steps"] = [found, *(each for each in kept if each is not found)][:_MOST_STEPS]
    return found


def own_references(model: WithLastStep, traced: Traced, inputs: Inputs, question: Question) -> References | None:
    """Return the baseline with which the model's last step compares these samples, if it has one."""
    program = traced.program
    (outputs,) = (values for call, values in program.calls.items() if call.layer is model.model)
    size = batch_size.choose(traced, inputs, question)

    def run_model(x: Nest) -> Nest:
        batch = replace(inputs, arrays=nest.leaves(x))
        gaps.check(program, batch, batch.rows(slice(None)))
        return traced.evaluate_all(model.chosen(outputs), batch, size)

    baseline = model.target.step.baseline(inputs.structure, run_model)
    if baseline is None:
        return None
    arrays = [np.asarray(x) for x in nest.leaves(baseline)]
    return References(replace(inputs, arrays=arrays, argument="baseline"), is_background=False)
