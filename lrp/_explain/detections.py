"""Run a detector, and find the detection that is asked for in each sample, and the anchor that it came from."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from lrp._base.errors import Error, warn
from lrp._base.tensors import Tensor
from lrp._engine.graph.operations import Interpolation
from lrp._engine.graph.run import Run
from lrp._engine.plan.detector_outputs import DetectorOutputs
from lrp._engine.plan.program import Program
from lrp._explain import gaps
from lrp._explain.adapters.border import Border
from lrp._explain.inputs import Inputs
from lrp._explain.traced import Traced, cannot_run
from lrp._results import Explanation
from lrp._results.detections import BOX_FORMATS, Detections, corners_of
from lrp.targets._detection import NO_CELL, Detection, DetectionAt
from lrp.targets._objective import NO_CLASS
from lrp.targets._outputs import classes_last


class Found(NamedTuple):
    """Found holds the detection of each sample, as a question for the engine and as the user gets it."""

    objective: DetectionAt
    detections: Detections


class _Chosen(NamedTuple):
    """_Chosen has a row for each sample, with the meanings that `DetectionAt` and `Detections` give these names."""

    cell: np.ndarray
    label: np.ndarray
    box: np.ndarray
    confidence: np.ndarray


def find(traced: Traced, inputs: Inputs, asked: Detection, border: Border | None, size: int) -> Found:
    """Run the model on `size` samples at a time, and return the detection of each. `border` is what pads them."""
    program = traced.program
    batches = []
    for samples, real in traced.filled_batches(len(inputs), size):
        arrays = inputs.rows(samples)
        gaps.check(program, inputs, arrays)
        try:
            chosen = _choose(program, Run.on(program.graph, arrays), asked)
        except tf.errors.OpError as error:
            raise cannot_run(inputs, error) from error
        batches.append([array[:real] for array in chosen])
    chosen = _Chosen(*map(np.concatenate, zip(*batches, strict=True)))

    corners = np.full_like(chosen.box, np.nan)
    box_format = asked.box_format or _format_from_model(program)
    sides = _sides_of_picture(program, inputs, border)
    if box_format and sides:
        corners = corners_of(chosen.box, box_format, *sides)
    return Found(DetectionAt(chosen.cell, chosen.label), Detections(chosen.box, corners, chosen.confidence))


def attached(explanation: Explanation, detections: Detections) -> Explanation:
    """Return the explanation with its detections. Where there is none, a score of 0 would claim a confidence of 50%."""
    base = None if explanation.base is None else np.where(detections.found, explanation.base, np.nan)
    score = np.where(detections.found, explanation.score, np.nan)
    return replace(explanation, detection=detections, score=score, base=base)


def warn_of_missing(asked: Detection, detections: Detections) -> None:
    if not detections.found.all():
        lack = f"fewer than {asked.k + 1} detections" if asked.k else "no detection"
        warn(
            f"Some samples have {lack}, so their maps are blank and their scores are NaN. "
            "explanation[explanation.detection.found] has the others."
        )


def _choose(program: Program, run: Run, asked: Detection) -> _Chosen:
    """Return the detection of each sample of one batch."""
    detector = program.detector
    assert detector is not None
    outputs = detector.outputs
    returned_scores = run[outputs.scores]
    samples = np.arange(returned_scores.shape[0])
    boxes = np.asarray(run[outputs.boxes], returned_scores.dtype.as_numpy_dtype).reshape(len(samples), -1, 4)
    if asked.k >= boxes.shape[1]:
        return _none_chosen(outputs, asked, boxes)
    scores = np.asarray(returned_scores).reshape(*boxes.shape[:2], -1)  # samples x boxes x classes
    if np.isnan(scores).any():
        raise Error("Some of the detector's scores are NaN, so they have no order. Check the model for NaN weights.")

    best_classes = _best_classes(program, scores, asked.ignore)
    confidences = np.take_along_axis(scores, best_classes[..., None], -1)[..., 0]
    labels = _labels(outputs, run, best_classes, has_class_axis=scores.shape[-1] > 1)
    counts = _is_no_padding(outputs, run, boxes, labels) & ~np.isin(labels, asked.ignore or ())
    slots = np.lexsort((-confidences, ~counts))[:, asked.k]  # equal scores stay in the model's own order

    marks = np.zeros_like(scores)
    marks[samples, slots, best_classes[samples, slots]] = counts[samples, slots]
    cells = _marked_cells(program, detector.to_anchors(run, tf.reshape(marks, returned_scores.shape)))
    found = cells != NO_CELL
    return _Chosen(
        cell=cells,
        label=np.where(found, labels[samples, slots], NO_CLASS).astype(np.int32),
        box=np.where(found[:, None], boxes[samples, slots], np.nan),
        confidence=np.where(found, confidences[samples, slots], np.nan),
    )


def _none_chosen(outputs: DetectorOutputs, asked: Detection, boxes: np.ndarray) -> _Chosen:
    """Return the answer for a batch with too few boxes, unless no batch could have more."""
    samples, most, _ = boxes.shape
    if outputs.boxes.shape[1:].is_fully_defined():
        raise Error(f"k is {asked.k}, but the model returns at most {most} boxes. Use 0 to {most - 1}.")
    return _Chosen(
        cell=np.full(samples, NO_CELL, np.int32),
        label=np.full(samples, NO_CLASS, np.int32),
        box=np.full((samples, 4), np.nan, boxes.dtype),
        confidence=np.full(samples, np.nan, boxes.dtype),
    )


def _best_classes(program: Program, scores: np.ndarray, ignore: tuple[int, ...] | None) -> np.ndarray:
    """Return for each box the place of its highest score, among the classes that are objects."""
    _, boxes, classes = scores.shape
    if classes == 1:
        return np.zeros(scores.shape[:2], int)
    if ignore is None and boxes > 1 and program.meaning.head == "multiclass" and np.allclose(scores.sum(-1), 1):
        raise Error(
            "Each box's scores add up to 1, so one class may stand for the background, and would be the most confident "
            "of all. Name it, as in detection(k, ignore=0), or pass ignore=[] if all classes are objects."
        )
    if ignore and max(ignore) >= classes:
        raise Error(f"ignore has the class {max(ignore)}, but the model's classes are 0 to {classes - 1}. Use those.")
    is_ignored = np.isin(np.arange(classes), ignore or ())
    return np.where(is_ignored, -np.inf, scores).argmax(-1)


def _labels(outputs: DetectorOutputs, run: Run, best_classes: np.ndarray, has_class_axis: bool) -> np.ndarray:
    """Return the class of each box, or `NO_CLASS` if the model tells none."""
    if has_class_axis:
        return best_classes
    if outputs.classes is None:
        return np.full_like(best_classes, NO_CLASS)
    classes = np.asarray(run[outputs.classes]).reshape(*best_classes.shape, -1)
    return classes[..., 0].astype(int) if classes.shape[-1] == 1 else classes.argmax(-1)


def _is_no_padding(outputs: DetectorOutputs, run: Run, boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Tell for each box whether it is real. Padding is also known by a box of zeros or of -1, and by a class of -1."""
    is_real = (boxes != 0).any(-1) & (boxes != -1).any(-1)
    if outputs.classes is not None:
        is_real &= labels >= 0
    if outputs.count is not None:
        is_real &= np.arange(boxes.shape[1]) < np.reshape(run[outputs.count], (-1, 1))
    if outputs.mask is not None:
        is_real &= np.reshape(run[outputs.mask], is_real.shape)
    return is_real


def _marked_cells(program: Program, marks: Tensor) -> np.ndarray:
    """Return the place of each sample's mark, as `DetectionAt` counts it. Of anchors that tie, it is the first."""
    flat = np.reshape(classes_last(marks, program.class_axis), (marks.shape[0], -1))
    return np.where(flat.any(1), flat.argmax(1), NO_CELL).astype(np.int32)


def _format_from_model(program: Program) -> str | None:
    """Return the format that the model has for its boxes, unless they count the pixels of a resized picture."""
    assert program.detector is not None
    box_format = program.detector.outputs.box_format
    if box_format is None or box_format not in BOX_FORMATS:
        return None
    first_ops = [step.node.op for step, row in program.rows.items() if row.depth == 0]
    resizes = any(isinstance(op, Interpolation) or op.name == "ResizeNearestNeighbor" for op in first_ops)
    return None if resizes and not box_format.startswith("rel_") else box_format


def _sides_of_picture(program: Program, inputs: Inputs, border: Border | None) -> tuple[int, int] | None:
    """Return the height and the width of what the detector sees, if just one of its inputs is a picture."""
    shapes = [border.shape] if border else [x.shape[1:] for x in inputs.arrays if x.ndim in (3, 4)]
    if len(shapes) != 1:
        return None
    (shape,) = shapes
    first_formats = [getattr(row.layer, "data_format", None) for row in program.rows.values() if row.depth == 0]
    height, width = shape[-2:] if "channels_first" in first_formats else shape[:2]
    return height, width
