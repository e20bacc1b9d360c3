"""What an export asks about a model besides its maps. It reads the graph that is explained, on the inputs that are."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import keras
import numpy as np

from lrp._base.errors import Error, explained
from lrp._base.kinds import HAS_KERNELS, WEIGHTED
from lrp._engine.graph.graph import Call, Value
from lrp._engine.graph.run import Run
from lrp._engine.plan.program import Program
from lrp._engine.rewrite.head import channel_axis
from lrp._engine.walk import hidden_layers, start
from lrp._explain import batch_size, gaps
from lrp._explain.job import Job
from lrp.targets._outputs import cells_at, outputs_at


def class_count(job: Job) -> int | None:
    """Return the number of classes. It is None for a regression or a detector, and where it depends on the input."""
    if job.output.meaning.head == "regression" or job.program.detector is not None:
        return None
    return 2 if job.output.is_binary else job.output.units


def samples_per_batch(job: Job) -> int:
    """Return how many samples like the job's first would be explained at once, if there were many."""
    many = [np.broadcast_to(x[:1], (2**16, *x.shape[1:])) for x in job.inputs.arrays]
    rows = batch_size.choose(job.traced, replace(job.inputs, arrays=many), job.question)
    return max(1, rows // job.references.per_sample) if job.references else rows


@explained("Ranking the classes", "Check that the model runs on these samples.")
def ranked_classes(job: Job) -> np.ndarray:
    """Return all classes of each sample, from the best to the worst. The first is the predicted class.

    The model's own output decides, and the scores before a softmax or sigmoid break its ties.
    """
    position = job.position()
    size = batch_size.choose(job.traced, job.inputs, job.question)
    ranked = []
    for samples, real in job.traced.filled_batches(len(job.inputs), size):
        run = _run(job, samples)
        outputs = start.outputs_of(job.program, run, run[job.program.graph.output])
        if position:
            outputs = outputs_at(outputs, cells_at(outputs, [indices[samples] for indices in position]))
        logits = outputs.logits.numpy()[:real]
        values = outputs.values.numpy()[:real]
        if np.isnan(values).any():
            raise Error("The model's output is NaN. Check the model for NaN weights and overflow.")
        ranked.append(np.lexsort((-logits, -values)))
    return np.concatenate(ranked)


def at_first_weights(job: Job) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name of each layer with the first weights after an input, and what it gets of the first sample."""
    weighted = [step for step in job.program.rows if step.kind in WEIGHTED]
    first_steps = [step for step in weighted if step.first] or weighted[:1]
    run = _run(job, np.zeros(job.traced.fixed_batch or 1, int))
    for step in first_steps:
        yield step.node.call.layer.name, np.asarray(run[step.inputs[0]], "float64")


def last_layer_with_positions(job: Job) -> str:
    """Return the name of the last layer that has positions and lies below weights.

    The channels of the last weights themselves are the classes.
    """
    program = job.program
    below_weights: set[Value] = set()
    for step in program.reached:
        if step.kind in HAS_KERNELS or not below_weights.isdisjoint(step.node.outputs):
            below_weights.update(step.inputs)
    layers_with_name = Counter(layer.name for layer in {call.layer for call in program.calls})
    containers = {call.parent for call in program.calls}
    for call in reversed(list(program.calls)):
        if call.parent is None or call in containers or not _has_positions(program, call):
            continue
        name = call.layer.name if layers_with_name[call.layer.name] == 1 else call.path
        if _lies_among(program, name, below_weights):
            return name
    raise Error("No hidden layer of the model has positions, so layers='auto' finds none. Give a layer's name.")


def _has_positions(program: Program, call: Call) -> bool:
    value = program.calls[call]
    if not isinstance(value, Value) or not value.live:
        return False
    channels = channel_axis(program.graph, value)
    return any(length != 1 for axis, length in enumerate(value.shape) if axis not in (0, channels))


def _lies_among(program: Program, name: str, values: set[Value]) -> bool:
    try:
        return values.issuperset(keras.tree.flatten(hidden_layers.outputs_of(program, name, "layers=")))
    except Error:  # no relevance passes it
        return False


def _run(job: Job, samples: np.ndarray) -> Run:
    arrays = job.inputs.rows(samples)
    gaps.check(job.program, job.inputs, arrays)
    return Run.on(job.program.graph, arrays)
