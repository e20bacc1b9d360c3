"""Refuse requests and inputs for which the map would be wrong or misleading."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from lrp._base.devices import may_use_tf32
from lrp._base.errors import Error, UnsupportedError
from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Level, Value
from lrp._engine.graph.primitives import LinearLayer
from lrp._engine.graph.run import Run
from lrp._engine.plan import auto
from lrp._engine.plan.assumptions import some_of
from lrp._engine.plan.build import Program
from lrp._engine.steps.step import Step
from lrp.rules import BlendStride


def check_question(program: Program, samples: int, binary: bool, contrast: bool) -> None:
    if program.batch_norms and samples > 1:
        raise Error(
            f"The model calls {some_of(list(program.batch_norms))} with training=True, so each sample's output depends "
            "on the others in its batch. Explain one sample at a time, or leave training=True out."
        )
    if contrast and program.graph.head and program.graph.head.mixed:
        raise Error(
            "The output is put together from parts whose scores do not compare, so contrast=True means nothing. Pass "
            "weights=, or explain a model that ends at one of the parts."
        )
    if binary and program.is_probability:
        raise Error(
            "The output is a probability rather than a logit, so a binary head would take every sample for class 1. "
            'Use head="regression" to explain the probability itself, and pass weights=[-1] for what lowers it.'
        )


def check_masks(program: Program, arrays: list[np.ndarray]) -> None:
    """An input that only its dtype makes a mask must look like one."""
    given = dict(zip(program.graph.inputs, arrays, strict=True))
    for assumption in program.assumptions:
        if assumption.mask and not _is_binary(given[assumption.mask]):
            name = program.input_name(assumption.mask)
            raise UnsupportedError(
                f"The input '{name}' has whole numbers that scale or shift other values, as a mask does, but they are "
                f"not all 0 or 1. Pass masks=[] if it is data, such as a count, or masks=['{name}'] if it is a mask, "
                "a length or a list of edges, which gets no relevance."
            )


def check_pixels(program: Program, arrays: list[np.ndarray]) -> None:
    """The default spreads relevance over a first stride, and so over values that a one-hot code says are absent."""
    given = dict(zip(program.graph.inputs, arrays, strict=True))
    for step, row in program.rows.items():
        if not (step.first and isinstance(row.rule, BlendStride) and row.reason.startswith(auto.BLURS_PIXELS)):
            continue
        channels = 1 if getattr(row.layer, "data_format", None) == "channels_first" else -1
        if any(given[x].ndim > 3 and _is_one_hot(given[x], channels) for x in inputs_behind(step)):
            raise UnsupportedError(
                f"The input's channels are one-hot, and the default rule of step '{row.name}' is for pixels: it would "
                'give relevance to absent values. Pass rules=[{lrp.FIRST: lrp.rules.Gamma()}, "auto"].'
            )


def _is_one_hot(x: np.ndarray, axis: int) -> bool:
    return x.shape[axis] > 1 and _is_binary(x) and bool((x.sum(axis) == 1).all())


def size_of_terms(run: Run) -> Tensor:
    """The size of what is added up from the last weights on. A score near 0 still has the rounding of those terms."""
    terms = []
    for node in reversed(run.graph.nodes()):
        if node.output.level != Level.SIGNAL or not node.output.dtype.is_floating:
            continue
        terms.append(abs(run[node.output]))
        if isinstance(node.op, LinearLayer) and node.inputs[0].shape[1:].num_elements() != 1:
            terms += node.op.compute(*(abs(run[x]) for x in node.inputs))
            break
    return tf.reduce_max([0.0, *(tf.cast(tf.reduce_max(each), tf.float32) for each in terms)])


def check_sums(score: np.ndarray, base: np.ndarray, maps: list[np.ndarray], terms: float) -> None:
    """Against references, and with no condition, every map must add up. `terms` is from `size_of_terms`."""
    cells = [each.reshape(score.size, -1) for each in maps]
    difference = (score - base).ravel()
    scale = (abs(score) + abs(base)).ravel()
    missing = difference - sum(each.sum(1, np.float64) for each in cells)
    size = sum(abs(each).sum(1) for each in cells)

    allowed = 1e-2 * abs(difference) + 1e-4 * scale + 1e-5 * terms
    # The map's own rounding counts only where all of it cancels. Elsewhere it would excuse a map that has blown up.
    allowed = allowed + np.where(abs(difference) <= allowed, 1e-6 * size, 0)
    if may_use_tf32():  # it rounds every term
        allowed += 2e-3 * terms + np.minimum(2e-3 * size, 0.05 * scale.max())
    if (abs(missing) > allowed).any():
        raise Error(
            "The relevance of some samples does not add up to score - base. Perhaps a step is infinite or nearly so "
            "between them and a reference; `audit` shows which. Choose a reference that is like the data."
        )


def inputs_behind(step: Step) -> Iterator[Value]:
    """The model's inputs that a first step reads through its preprocessing."""
    for value, source in zip(step.inputs, step.sources, strict=True):
        yield from [value] if source is None else inputs_behind(source)


def _is_binary(x: np.ndarray) -> bool:
    return all(((part == 0) | (part == 1)).all() for part in (x.flat[:64], x))  # most inputs fail at once
