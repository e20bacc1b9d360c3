"""Keep the models that end in a `LastStep`, and give such a step the baseline that it asks for."""

from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf

from lrp._base import nest, private_api
from lrp._base.nest import Nest
from lrp._engine.trace.last_step import WithLastStep
from lrp._explain import batch_size, gaps, tokens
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

    def run_model(x: Nest) -> Nest:
        batch, _ = tokens.tokenised(traced, _with_values(inputs, x), None, question)
        gaps.check(program, batch, batch.rows(slice(None)))
        return traced.evaluate_all(model.chosen_among(program.calls), batch, batch_size.choose(traced, batch, question))

    baseline = model.target.step.baseline(inputs.structure, run_model)
    if baseline is None:
        return None
    return References(replace(_with_values(inputs, baseline), argument="baseline"), is_background=False)


def _with_values(inputs: Inputs, x: Nest) -> Inputs:
    """Return the inputs with other values. Where the model takes whole numbers, it gets the nearest that it can."""
    arrays = []
    for values, dtype in zip(nest.leaves(x), map(tf.as_dtype, inputs.dtypes), strict=True):
        array = np.asarray(values)
        if array.dtype.kind == "f" and dtype.is_integer:
            array = array.round().clip(dtype.min, dtype.max)
        elif array.dtype.kind == "f" and dtype.is_bool:
            array = array > 0.5
        arrays.append(array)
    return replace(inputs, arrays=arrays)
