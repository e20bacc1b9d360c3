"""What an export reads from the forward pass alone. It runs the graph that is explained, on the inputs that are."""

from collections.abc import Iterator

import numpy as np

from lrp._base.errors import Error, explained
from lrp._base.kinds import Kind
from lrp._base.nest import Nest
from lrp._engine.graph.run import Run
from lrp._explain import batches, gaps
from lrp._explain.analyzer import Analyzer, job_of
from lrp._explain.job import Job
from lrp._explain.request import Outputs, Position

_FIX = "Check that the model runs on these samples."


@explained("Ranking the classes", _FIX)
def ranked_classes(
    analyzer: Analyzer, x: Nest, output: str | int | None, position: Position, batch_size: int | None
) -> np.ndarray:
    """For each sample, all classes from the best to the worst. The first is the one that `explain` calls predicted.

    The model's own output decides, and the scores before a softmax or sigmoid break its ties.
    """
    job = job_of(analyzer, x, output=output, position=position)
    graph, class_axis = job.program.graph, job.program.class_axis
    size, count = batches.batch_size(job.traced, job.batch, job.request.mode, batch_size), len(job.batch)
    ranked = []
    for first in range(0, count, size):
        rows = np.arange(first, min(first + size, count))
        run = _run(job, rows)
        logits = run[graph.output].numpy()
        written = run[graph.head.written].numpy() if graph.head else logits
        positions = job.request.positions(Outputs(logits.shape, class_axis, job.meaning))[rows]
        scores = _at_positions(logits, class_axis, positions)
        shown = _at_positions(written, class_axis, positions)
        if np.isnan(shown).any():
            raise Error("The model's output is NaN. Check the model for NaN weights and overflow.")
        ranked.append(np.lexsort((-scores, -shown)))
    return np.concatenate(ranked)


def at_first_weights(analyzer: Analyzer, x: Nest, output: str | int | None) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name of each layer with the first weights after an input, and what it gets of the first sample."""
    job = job_of(analyzer, x, output=output)
    weighted = [step for step in job.program.rows if step.kind in (Kind.CONV, Kind.DENSE)]
    run = _run(job, np.arange(1))
    for step in [step for step in weighted if step.first] or weighted[:1]:
        yield step.node.call.layer.name, np.asarray(run[step.inputs[0]], "float64")


def _at_positions(outputs: np.ndarray, class_axis: int, positions: np.ndarray) -> np.ndarray:
    """The outputs as samples x classes. `positions` has a row for each sample, with an index for each other axis."""
    classes_last = outputs[:, None] if outputs.ndim == 1 else np.moveaxis(outputs, class_axis, -1)
    return classes_last[np.arange(len(positions)), *positions.T]


def _run(job: Job, rows: np.ndarray) -> Run:
    """Start a pass on these samples. A model with a fixed batch size gets the last one again."""
    filled = np.pad(rows, (0, (job.traced.fixed_batch or len(rows)) - len(rows)), "edge")
    arrays = job.batch.rows(filled)
    gaps.check(job.program, job.batch, arrays)
    return Run.on(job.program.graph, arrays)
