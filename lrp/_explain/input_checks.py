"""Refuse questions and inputs for which the map would be wrong or misleading."""

from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf

from lrp._base.errors import Error, UnsupportedError
from lrp._engine.graph.graph import Value
from lrp._engine.plan.assumptions import some_of
from lrp._engine.plan.program import Program
from lrp._engine.steps.step import Step
from lrp._engine.walk.hidden_layers import Condition
from lrp.targets._classes import Contrast, with_target
from lrp.targets._objective import PER_SAMPLE_ADVICE, Objective, unplaced, weights_and_target, with_arrays
from lrp.targets._outputs import Outputs, OutputSpec, classes_last


def fitted(objective: Objective, output: OutputSpec, classes: np.ndarray | None) -> Objective:
    """Fit the objective to the output. Where it is asked for each of several classes, all of them must exist."""
    if classes is not None:
        objective = with_target(objective, classes.max())
    return objective.fitted(output)


def check_question(program: Program, objective: Objective, samples: int) -> None:
    if program.batch_norms and samples > 1:
        raise Error(
            f"The model calls {some_of(list(program.batch_norms))} with training=True, so each sample's output depends "
            "on the others in its batch. Explain one sample at a time, or leave training=True out."
        )
    if isinstance(unplaced(objective), Contrast) and program.graph.head and program.graph.head.mixed:
        raise Error(
            "The output is put together from parts whose scores do not compare, so contrast=True means nothing. Pass "
            "weights=, or explain a model that ends at one of the parts."
        )
    if program.meaning.head == "binary" and program.is_probability:
        raise Error(
            "The output is a probability rather than a logit, so a binary head would take every sample for class 1. "
            'Use head="regression" to explain the probability itself, and pass weights=[-1] for what lowers it.'
        )


def check_samples_are_apart(objective: Objective, output: OutputSpec) -> None:
    """Check on made-up logits that the weights which a user's objective gives a sample do not depend on others."""
    if None in output.shape:  # the objective may count on lengths that only the real output has
        return
    logits = np.random.default_rng(0).normal(size=np.array([3, *output.shape[1:]]))

    def weights_for(rows: list[int]) -> np.ndarray:
        arranged = classes_last(tf.constant(logits[rows], tf.float32), output.class_axis)
        outputs = Outputs(arranged, tf.sigmoid(arranged), output.meaning.head)
        of_rows = with_arrays(objective.rows(np.array(rows) % output.samples), tf.constant)
        return weights_and_target(of_rows, outputs)[0].numpy()

    apart = np.concatenate([weights_for([row]) for row in range(3)])
    # With two sizes, a vector of the samples' values cannot pass for one of the classes' in both.
    for rows in ([0, 1, 2], [0, 1]):
        if not np.allclose(weights_for(rows), apart[rows], rtol=1e-3, atol=1e-5, equal_nan=True):
            raise Error(
                f"{type(unplaced(objective)).__name__}.start gives a sample weights that depend on the other samples "
                f"of its batch, or on chance. Treat each sample by itself. {PER_SAMPLE_ADVICE}"
            )


def check_channels(conditions: list[Condition], channels_by_layer: Mapping[str, np.ndarray]) -> None:
    """Check that the layers have the channels that `condition=` names."""
    for condition in conditions:
        highest = channels_by_layer[condition.name].max()
        for value, axis in condition.values.items():
            count = value.shape[axis]
            if count is not None and highest >= count:
                raise Error(f"Layer {condition.name!r} has no channel {highest}. Use 0 to {count - 1}.")


def check_masks(program: Program, arrays: list[np.ndarray]) -> None:
    """Check that an input which is taken for a mask only because of its dtype holds only 0 and 1."""
    given = dict(zip(program.graph.inputs, arrays, strict=True))
    for assumption in program.assumptions:
        if assumption.mask and not _is_binary(given[assumption.mask]):
            raise UnsupportedError(about_mask(program, assumption.mask))


def about_mask(program: Program, mask: Value) -> str:
    """Return the message for an input that is taken for a mask, but holds other numbers than 0 and 1."""
    name = program.input_name(mask)
    return (
        f"The input '{name}' has whole numbers that scale or shift other values, as a mask does, but they are "
        f"not all 0 or 1. Pass masks=[] if it is data, such as a count, or masks=['{name}'] if it is a mask, "
        "a length or a list of edges, which gets no relevance."
    )


def check_pixels(program: Program, arrays: list[np.ndarray]) -> None:
    """Refuse a one-hot input where the default has taken it for pixels.

    That rule spreads relevance over a first stride, and so over values that the one-hot code says are absent.
    """
    given = dict(zip(program.graph.inputs, arrays, strict=True))
    for value, axis, message in taken_for_pixels(program):
        if _is_one_hot(given[value], axis):
            raise UnsupportedError(message)


def taken_for_pixels(program: Program) -> Iterator[tuple[Value, int, str]]:
    """Yield each input that the default takes for pixels, its axis of channels, and the message if it is one-hot."""
    for step in program.steps_assuming_pixels:
        row = program.rows[step]
        channels = 1 if getattr(row.layer, "data_format", None) == "channels_first" else -1
        message = (
            f"The input's channels are one-hot, and the default rule of step '{row.name}' is for pixels: it would "
            'give relevance to absent values. Pass rules=[{lrp.FIRST: lrp.rules.Gamma()}, "auto"].'
        )
        yield from ((x, channels, message) for x in inputs_behind(step) if x.shape.rank > 3)


def inputs_behind(step: Step) -> Iterator[Value]:
    """Yield the model's inputs that a first step reads through its preprocessing."""
    for value, source in zip(step.inputs, step.sources, strict=True):
        if source is None:
            yield value
        else:
            yield from inputs_behind(source)


def _is_one_hot(x: np.ndarray, axis: int) -> bool:
    return x.shape[axis] > 1 and _is_binary(x) and bool((x.sum(axis) == 1).all())


def _is_binary(x: np.ndarray) -> bool:
    first_cells = x.flat[:64]  # most inputs fail on these already
    return all(((part == 0) | (part == 1)).all() for part in (first_cells, x))
