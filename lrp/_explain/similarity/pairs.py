"""Match the parts of two batches: R(i, j) = Σₘ rₘ(a)ᵢ · rₘ(b)ⱼ, where rₘ is the map of the embedding's unit m.

The rₘ of one side, summed within each part, are called its shares. They are samples x parts x units.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.kinds import Kind
from lrp._base.progress import progress_bar
from lrp._base.tensors import Tensor
from lrp._engine.plan.program import Program
from lrp._engine.transposed import shares_of_parts
from lrp._explain import batch_size
from lrp._explain.job import Job
from lrp._explain.similarity.parts import labels_of, totals
from lrp._explain.similarity.side import Side, weighted_sum
from lrp._results import Parts

_MOST_BYTES = 2**30  # of the pairs and the shares together


def between(first: Side, second: Side, parts_a: Parts, parts_b: Parts, scale: np.ndarray) -> np.ndarray:
    """Return the pairs, times each sample's `scale`, as samples x the parts of a x the parts of b."""
    _check_size(first, parts_a, parts_b)
    of_a = _shares(first, parts_a)
    of_a *= scale[:, None, None]
    pairs = of_a @ _shares(second, parts_b).swapaxes(1, 2)
    return pairs.reshape(len(pairs), *parts_a.shape, *parts_b.shape)


def _check_size(side: Side, parts_a: Parts, parts_b: Parts) -> None:
    samples, units = side.weights.shape
    cells = parts_a.count * parts_b.count + (parts_a.count + parts_b.count) * units
    sample_bytes = cells * side.explanation.score.itemsize
    if samples * sample_bytes <= _MOST_BYTES:
        return
    fixes = []
    if sample_bytes <= _MOST_BYTES:
        fixes.append(f"Explain at most {_MOST_BYTES // sample_bytes} samples at a time.")
    if parts_a.patch is not None:
        fixes.append(f"A larger patch= than {parts_a.patch} makes fewer pairs.")
    raise Error(
        f"Pairing {parts_a.count} parts with {parts_b.count}, for a batch of {samples} and an embedding of {units} "
        f"units, would take {samples * sample_bytes / 2**30:.1f} GiB, and the limit is {_MOST_BYTES / 2**30:g}. "
        f"{' '.join([*fixes, ''])}lrp.explain(model, a, weights=model(b)) gives one side's map without pairs."
    )


def _shares(side: Side, parts: Parts) -> np.ndarray:
    """Return the shares by the shorter of two ways, which give the same. The second works for every model."""
    labels = labels_of(parts, side.explanation.relevance)
    units = side.weights.shape[1]
    if parts.count < units:
        shares = _part_by_part(side.job, labels, parts.count)
        if shares is not None and _add_up(shares, side, labels):
            return shares
    shares = _unit_by_unit(side, labels, parts.count)
    if not _add_up(shares, side, labels):
        raise Error(
            "The maps of the embedding's units do not add up to the map of their sum, so pairs of them would be wrong. "
            "A rule or a registered function must be linear in the relevance that it gets. If all are, choose steadier "
            "rules, or explain a float64 copy of the model."
        )
    return shares


def _add_up(shares: np.ndarray, side: Side, labels: list[np.ndarray]) -> bool:
    """Tell whether the weighted shares give the side's own map, as they do if the walk is linear in its start."""
    relevance = side.explanation.relevance
    count = shares.shape[1]
    weights = side.weights.astype(shares.dtype)[..., None]
    missing = totals(relevance, labels, count) - (shares @ weights)[..., 0]
    largest_term = (abs(shares) @ abs(weights)).max(axis=(1, 2), initial=0)
    largest_part = totals(nest.apply(abs, relevance), labels, count).max(axis=1, initial=0)
    is_close = abs(missing).max(axis=1, initial=0) <= 1e-2 * largest_term + 1e-5 * largest_part
    return bool(np.isfinite(shares).all() and is_close.all())


def _unit_by_unit(side: Side, labels: list[np.ndarray], count: int) -> np.ndarray:
    """Explain each unit in turn, in the user's terms."""
    samples, units = side.weights.shape
    shares = np.zeros((samples, count, units), side.explanation.score.dtype)
    with progress_bar(units, "Pairing", side.job.question.progress) as advance:
        for unit in range(units):
            one_hot = np.broadcast_to(np.eye(1, units, unit), (samples, units))
            relevance = weighted_sum(side.job, one_hot, progress=False).relevance
            if any(maps.any() for maps in nest.leaves(relevance)):  # a blank map of a bag of words may have other cells
                shares[..., unit] = totals(relevance, labels, count)
            advance(1)
    return shares


def _part_by_part(job: Job, labels: list[np.ndarray], count: int) -> np.ndarray | None:
    """Return the shares from the gradient of the walk, or None where that cannot be had.

    The model's cells must be the user's, unlike those of an image that a preprocessor has resized.
    """
    if len(labels) == 1:  # the one map of a text stands for all the inputs that its preprocessor has made
        labels = labels * len(job.inputs.arrays)
    if [each.shape for each in labels] != [x.shape[1:] for x in job.inputs.arrays]:
        return None
    if not job.traced.passes_by_part:
        job.traced.passes_by_part.append(_compiled(job.program))
    function = job.traced.passes_by_part[0]
    if function is None:
        return None

    size = batch_size.choose(job.traced, job.inputs, job.question)
    batches = []
    with progress_bar(len(job.inputs), "Pairing", job.question.progress) as advance:
        for samples, real in job.traced.filled_batches(len(job.inputs), size):
            try:
                shares = function(job.inputs.rows(samples), labels, tf.constant(count)).numpy()
            except tf.errors.OpError:  # the device has no kernel for a gradient, or too little memory
                return None
            batches.append(shares.reshape(count, len(samples), -1)[:, :real].swapaxes(0, 1))
            advance(real)
    return np.concatenate(batches)


def _compiled(program: Program) -> Callable[..., Tensor] | None:
    """Return `shares_of_parts` for this program, or None if the gradient of its walk is not to be taken."""
    # A user's code may read other values next time, and the gradient of a loop takes many seconds to build.
    if program.runs_users_code or any(step.kind is Kind.RECURRENT for step in program.reached):
        return None
    inputs = [tf.TensorSpec(value.shape, value.dtype) for value in program.graph.inputs]
    labels = [tf.TensorSpec(value.shape[1:], tf.int32) for value in program.graph.inputs]

    function = tf.function(lambda *tensors: shares_of_parts(program, *tensors), autograph=False)
    try:
        return function.get_concrete_function(inputs, labels, tf.TensorSpec([], tf.int32))
    except LookupError:  # an operation has no gradient
        return None
