"""Read a detection's logit at its own anchor, also in changed samples in which another box wins or none is left."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from lrp._base.errors import Error, warn
from lrp._base.nest import Nest
from lrp._engine.plan.program import Program
from lrp._explain import Question, job_of
from lrp._explain.job import Job
from lrp.metrics._subject import Subject
from lrp.targets._detection import NO_CELL, AboutDetection, DetectionAt
from lrp.targets._outputs import classes_last


def fixed_detection(subject: Subject) -> DetectionAt | None:
    """Return the detection of each unchanged sample, or None if the maps are about something else."""
    if not isinstance(subject.objective, AboutDetection):
        return None
    if not subject.is_keras:
        raise Error("A function does not show which anchor a detection came from. Pass the Keras model itself.")
    job = _job(subject, subject.x)
    detection = job.fitted_objective()
    assert isinstance(detection, DetectionAt)
    missing = np.flatnonzero(detection.cell == NO_CELL)
    if missing.size:
        raise Error(f"Sample {missing[0]} has no such detection. Pass only those of `explanation.detection.found`.")
    if job.program.detector is not None and job.program.detector.has_moving_anchors:
        warn(
            "The detector chooses its queries or proposals by the input, so in a changed sample the same one may stand "
            "for another object. Read the scores of changed samples with care."
        )
    return detection


def logit_function(subject: Subject, detection: DetectionAt) -> Callable[[Nest, np.ndarray], np.ndarray]:
    """Return the function from changed copies of some rows of x, and those rows, to the logits of their detections."""

    def logits(x: Nest, rows: np.ndarray) -> np.ndarray:
        job = _job(subject, x)
        of_all_anchors = job.traced.evaluate_all(job.program.graph.output, job.inputs, subject.samples_per_batch)
        return _log_odds(job.program, of_all_anchors, detection.cell[rows])

    return logits


def _job(subject: Subject, x: Nest) -> Job:
    question = Question.of(subject.objective, output=subject.output, batch_size=subject.batch_size)
    return job_of(subject.analyzer_for_any_model(subject.chosen_head), x, question)


def _log_odds(program: Program, logits: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return the logit at each sample's cell. Before a softmax, that says something only beside those of its rivals."""
    arranged = np.asarray(classes_last(tf.constant(logits), program.class_axis))
    samples = np.arange(len(cells))
    anchors, classes = np.divmod(cells, arranged.shape[-1])
    at_anchor = arranged.reshape(len(cells), -1, arranged.shape[-1])[samples, anchors]
    own = at_anchor[samples, classes]
    if program.meaning.head != "multiclass":
        return own
    at_anchor[samples, classes] = -np.inf
    return own - np.logaddexp.reduce(at_anchor, axis=-1)
