"""Run a request batch by batch."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import tensorflow as tf

from lrp._base.devices import is_out_of_memory
from lrp._base.errors import Error, summary, warn
from lrp._base.kinds import Kind
from lrp._base.private_api import cpu_kernels
from lrp._base.progress import progress_bar
from lrp._engine.plan.build import Program
from lrp._explain import checks, gaps, input_warnings
from lrp._explain.compiled import Compiled, Mode
from lrp._explain.inputs import Batch
from lrp._explain.references import References
from lrp._explain.request import Outputs, Request
from lrp._explain.traces import Traced, cannot_run

_LEAST_BYTES, _MOST_BYTES = 64 * 2**20, 2**30
_MOST_SAMPLES = 1024


def batch_size(
    traced: Traced, batch: Batch, mode: Mode, asked: int | None, references: References | None = None
) -> int:
    """How many samples, or pairs of a sample and a reference, are computed at once."""
    if asked is not None and (isinstance(asked, bool) or not isinstance(asked, int | np.integer) or asked < 1):
        raise Error(f"batch_size is {asked!r}. Pass a whole number of at least 1, or leave it out.")
    program, count = traced.program, len(batch) * (references.per_sample if references else 1)
    # Totals and statistics of a whole tensor are one sample's only if it is alone.
    if mode.audit:
        return 1
    if program.needs_samples_alone or (program.reorders_samples and (mode.layers or mode.compared)):
        if (mode.layers or mode.compared) and (traced.fixed_batch or 1) > 1:
            raise Error(
                "layers= and references cannot tell the samples apart in a model that moves its batch axis and runs "
                f"only on batches of {traced.fixed_batch}. Let the model take any batch size."
            )
        return 1
    if traced.fixed_batch or asked or count == 1:
        return int(traced.fixed_batch or asked or 1)
    sample_bytes = program.footprint.of(batch.rows(slice(1))) * (3 if references else 1)
    if sample_bytes * count <= _LEAST_BYTES:
        return _MOST_SAMPLES
    return int(np.clip(_budget(program) // sample_bytes, 1, _MOST_SAMPLES))


def _budget(program: Program) -> float:
    """Bytes of activations in a batch: few, to stay in the cache, unless every batch must read many weights."""
    if cpu_kernels() is None:
        return _MOST_BYTES
    layers = {id(step.layer): step.layer for step in program.rows.values() if step.kind in (Kind.CONV, Kind.DENSE)}
    weights = {id(weight): math.prod(weight.shape) for layer in layers.values() for weight in layer.weights}
    return min(max(8 * 4 * sum(weights.values()), _LEAST_BYTES), _MOST_BYTES)


def run_batches(
    traced: Traced,
    compiled: Compiled,
    batch: Batch,
    references: References | None,
    request: Request,
    outputs: Outputs,
    size: int,
) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """The sample of each row of a batch, and what the compiled function gave for the batch, from the score on."""
    each, shared = request.arguments(outputs)
    warned, repeats = set[str](), references.per_sample if references else 1
    begin, sample_shapes = 0, tuple(x.shape[1:] for x in batch.arrays)
    if request.batch_size is None:
        size = min(size, compiled.fitting.get(sample_shapes, size))
    with progress_bar(count := len(batch) * repeats, "Explaining", request.progress) as advance:
        while begin < count:
            samples = np.arange(begin, stop := min(begin + size, count)) // repeats
            # A model with a fixed batch size gets the last sample again.
            pairs = np.minimum(np.arange(traced.fixed_batch or len(samples)) + begin, stop - 1)
            index = pairs // repeats if traced.fixed_batch or repeats > 1 else slice(begin, stop)
            inputs, others = batch.rows(index), references.rows(pairs) if references else []
            gaps.check(traced.program, batch, inputs)
            if references:
                gaps.check(traced.program, references.batch, others)
            checks.check_masks(traced.program, inputs)
            if not references:
                checks.check_pixels(traced.program, inputs)
            try:
                shape, sizes, *results = compiled(
                    *inputs, *others, *(request.classes if a is None else a[index] for a in each), *shared
                )
            except (tf.errors.InvalidArgumentError, tf.errors.AbortedError) as error:  # oneDNN raises the second
                if None in outputs.shape[1:] and request.mode.start == "region":
                    raise Error(f"region= may not fit the output's positions: {summary(error)}") from error
                raise cannot_run(batch, error) from error
            except (tf.errors.OpError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if traced.fixed_batch or len(samples) == 1:
                    raise cannot_run(batch, error) from error
                if request.batch_size is not None:
                    problem = f"A batch of {len(samples)} does not fit in memory."
                    raise Error(f"{problem} Lower batch_size=, or leave it out.") from error
                size = compiled.fitting[sample_shapes] = len(samples) // 2
                continue
            if begin == 0 and None in outputs.shape[1:]:
                request.check(replace(outputs, shape=shape.tolist()))
            if not np.isfinite(results[2]).all() and references:
                raise Error(
                    "The model's score of a reference is not finite. Choose one that it can take, and not a blank one."
                )
            if not all(np.isfinite(result).all() for result in results):
                raise Error(
                    f"The score or the relevance is not finite somewhere in samples {samples[0]} to {samples[-1]}. "
                    "Check the model for NaN weights and overflow; `audit` on a float64 copy may show the step."
                )
            maps = results[4 : 4 + len(inputs)]
            found = input_warnings.about_scores(request.mode.start, request.mode.compared, results[0], maps)
            if not references:
                found |= input_warnings.about_bounds(traced.program, inputs)
                found |= input_warnings.about_targets(traced.program, outputs.binary, results[1])
                found |= input_warnings.about_scale(traced.program, compiled.stabilised, sizes)
            elif compiled.adds_up and not request.mode.conditions and not request.mode.audit:
                checks.check_sums(results[0], results[2], maps, sizes.max())
            for topic in sorted(found.keys() - warned):
                warn(found[topic])
            warned.update(found)
            yield samples, results
            advance(len(samples))
            begin = stop


def by_sample(part: np.ndarray, samples: int) -> np.ndarray:
    """After the classes, an axis of samples. Inside `TimeDistributed` a tensor has a row per sample and time step."""
    return part if part.shape[1] == samples else part.reshape(len(part), samples, -1, *part.shape[2:])
