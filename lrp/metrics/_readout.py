"""Reading from a model's output the value that a map is about."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.options import checked_count
from lrp._results import Explanation, asked_of
from lrp.metrics._subject import Subject


class Readout:
    """The value of each sample's target, for the subject's samples or for changed copies of them.

    Positions and regions are those of the unchanged samples. With one output unit, target 1 stands for a higher output
    and target 0 for a lower one.
    """

    def __init__(
        self,
        subject: Subject,
        target: ArrayLike | None,
        explanation: Explanation | None = None,
        softmax: bool | None = False,
    ) -> None:
        self._subject, self._forward = subject, subject.forward()
        self.count = len(nest.leaves(subject.x)[0])
        sample_size = sum(leaf[0].size for leaf in nest.leaves(subject.x))
        size = np.clip(2**21 // max(sample_size, 1), 1, 32) if subject.batch_size is None else subject.batch_size
        self.batch_size = checked_count("batch_size", size)
        if subject.weights is not None and not (target is None and subject.position is None and subject.region is None):
            raise Error("`weights` takes the place of `target`, `position` and `region`. Pass one or the other.")

        rows, *chunks = np.split(np.arange(self.count), range(self.batch_size, self.count, self.batch_size))
        first = self._forward(subject.rows(rows))
        self._shape = (self.count, *first.shape[1:])
        self._class_axis = subject.class_axis(len(self._shape))
        self._part = self._part_of(subject)
        later = [self._arranged(self._forward(subject.rows(chunk)), chunk) for chunk in chunks]
        self.outputs = np.concatenate([self._arranged(first, rows), *later])
        self.classes = self.outputs.shape[-1]

        self._bounded = bool(((self.outputs >= 0) & (self.outputs <= 1)).all())
        self._normalised = self._bounded and self.classes > 1 and np.allclose(self.outputs.sum(-1), 1, atol=1e-2)
        self._softmax = self._takes_softmax(softmax, explanation)
        self.is_regression = False  # with one unit, which then has no other class
        self.target = np.full(self.count, -1) if subject.weights is not None else self._resolved(target, explanation)
        self.region = None if subject.region is None else self._region()
        if explanation is not None:
            self.check(explanation)
        self.unchanged = self._read(self.outputs, np.arange(self.count))

    def __call__(self, x: Nest, rows: np.ndarray) -> np.ndarray:
        """The values for a batch whose samples are changed copies of the original samples `rows`."""
        return self._read(self._arranged(self._forward(x), rows), rows)

    @property
    def measure(self) -> str:
        """What the values are, in words."""
        if self._subject.weights is not None:
            return "weighted output"
        value = "probability of the target" if self._softmax or self._normalised else "output for the target"
        return value if self.region is None else f"{value}, summed over the region"

    def check(self, explanation: Explanation) -> None:
        """Refuse an explanation of another value than the one that is read here."""
        subject, asked = self._subject.like([explanation]), asked_of(explanation)
        if asked is None or not subject.is_keras:
            return
        if asked.output != self._subject.output:
            theirs, ours = replace(subject, output=asked.output).job, self._subject.job
            if theirs and ours and theirs.program.output[0] != ours.program.output[0]:
                raise Error(f"The explanation is of the output {asked.output!r}. Pass that as `output`.")
        explained = replace(subject, position=asked.position, region=asked.region, weights=asked.weights)
        if not np.array_equal(self._part_of(explained), self._part):
            raise Error(
                "The explanation was made with another `position`, `region` or `weights` than is used here. Pass the "
                "same for all maps; an explanation alone needs none."
            )

    def predicted(self) -> np.ndarray:
        """For each sample, the class that wins at its position, or in most of its region."""
        if not self._normalised and self._subject.head == "regression":
            raise Error(
                "The model is a regression, so its largest output is no prediction. Say which unit the maps are about "
                "with `target`."
            )
        if self._is_predicted:
            raise Error('region="predicted" is where the target class wins. Say which class with `target`.')
        winners = self.outputs.argmax(-1)
        if self._subject.region is None:
            return winners
        votes = (np.bincount(each[inside], minlength=1) for each, inside in zip(winners, self._part, strict=True))
        return np.array([each.argmax() for each in votes])

    def other_classes(self) -> np.ndarray:
        return (self.target + np.random.default_rng(0).integers(1, self.classes, self.count)) % self.classes

    def checked(self, target: ArrayLike, name: str = "target") -> np.ndarray:
        classes, count, limit = np.asarray(target), self.count, max(self.classes, 2)
        if classes.dtype.kind not in "biuf" or classes.shape not in ((), (count,)) or (classes % 1 != 0).any():
            raise Error(f"`{name}` must be one whole number, or one for each of the {count} samples. Pass classes.")
        if ((classes < 0) | (classes >= limit)).any():
            raise Error(f"`{name}` is out of range. Pass classes from 0 to {limit - 1}.")
        return np.broadcast_to(classes.astype(int), count).copy()

    @property
    def _is_predicted(self) -> bool:
        return isinstance(self._subject.region, str)

    def _part_of(self, subject: Subject) -> np.ndarray:
        """For each sample, its weights with the classes last, its region, or its position counted from the start."""
        if subject.weights is not None:
            shape = self._shape if len(self._shape) > 1 else (self.count, 1)
            return np.moveaxis(_fitted_weights(np.asarray(subject.weights, float), shape), self._class_axis or 1, -1)
        if isinstance(subject.region, str) and subject.region == "predicted":
            return np.empty(0, bool)  # it follows from the target
        places = subject.places(self._shape)
        if subject.region is not None:
            return places
        return places % np.delete(self._shape, [0, self._class_axis])

    def _arranged(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The outputs with the classes last, at each sample's position if it has one."""
        outputs = np.moveaxis(outputs, self._class_axis, -1)
        if self._subject.weights is None and self._subject.region is None:
            outputs = outputs[(np.arange(len(rows)), *self._part[rows].T)]
        outputs = outputs.astype(float)
        if not np.isfinite(outputs).all():
            raise Error("The model returned NaN or infinite values. Check it on `x`, or choose another `baseline`.")
        return outputs[:, None] if outputs.ndim == 1 else outputs

    def _read(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if self._softmax and (self.classes == 1 or self._subject.head == "multilabel"):
            outputs = np.exp(-np.logaddexp(0, -outputs))
        elif self._softmax:
            outputs = np.exp(outputs - np.logaddexp.reduce(outputs, -1, keepdims=True))
        if self._subject.weights is not None:
            return (self._part[rows] * outputs).reshape(len(rows), -1).sum(1)
        if self.classes == 1:
            outputs = np.concatenate([(self._softmax or self._bounded) - outputs, outputs], -1)
        values = outputs[np.arange(len(rows)), ..., self.target[rows]]
        if self.region is None:
            return values
        return (values * self.region[rows]).reshape(len(rows), -1).sum(1)

    def _gives_probabilities(self) -> bool:
        """Logits may lie between 0 and 1 by chance, which only the model's graph can show."""
        if not self._bounded or self._normalised:
            return self._bounded
        job = self._subject.job
        return job is None or job.program.graph.head is not None or job.program.is_probability

    def _takes_softmax(self, softmax: bool | None, explanation: Explanation | None) -> bool:
        """By default only for a contrast of logits, which the probability follows and the target's logit does not."""
        if softmax is None:
            return is_contrast(explanation) and self.classes > 1 and not self._gives_probabilities()
        if softmax and self._gives_probabilities():
            raise Error(
                "The model already returns probabilities: all its outputs lie between 0 and 1. Leave out "
                "`softmax=True`, or if they are logits, pass a function that applies the softmax itself."
            )
        return softmax

    def _region(self) -> np.ndarray:
        if not self._is_predicted:
            return self._part
        if self.outputs.ndim == 2 or self._subject.head == "regression":
            raise Error('region="predicted" needs an output with classes at several positions. Leave it out.')
        target = self.target.reshape(-1, *[1] * (self.outputs.ndim - 2))
        if self.classes > 1 and self._subject.head != "multilabel":
            return self.outputs.argmax(-1) == target
        is_present = self.outputs > (0.5 if self._gives_probabilities() else 0)
        if self.classes == 1:
            return is_present[..., 0] == target
        return is_present[np.arange(self.count), ..., self.target]

    def _resolved(self, target: ArrayLike | None, explanation: Explanation | None) -> np.ndarray:
        if explanation is None:
            if target is None and self.classes == 1:
                raise Error(
                    "The model has one output unit, and a bare map does not say which way it speaks. "
                    "Pass `target`: 1 where positive relevance means a higher output, and 0 where it means a lower one."
                )
            return self.predicted() if target is None else self.checked(target)
        if (explanation.target < 0).any():
            raise Error("This explanation was made with `weights`. Pass the same `weights` here.")
        self.is_regression = self.classes == 1 and self._explains_output_itself(explanation)
        explained = self.checked(1 if self.is_regression else explanation.target)
        if target is not None and (self.checked(target) != explained).any():
            fix = "A regression's map speaks for a higher output, which is 1" if self.is_regression else "Leave it out"
            raise Error(f"`target` differs from what the explanation explains. {fix}.")
        return explained

    def _explains_output_itself(self, explanation: Explanation) -> bool:
        """Tell a regression from class 0 of a binary model by the head, or else by how the score follows the output."""
        if explanation.target.any():
            return False
        if explanation.head is not None:
            return explanation.head != "binary"
        output, score = self.outputs[..., 0], explanation.score.astype(float)
        if output.ndim > 1:
            raise Error("The explanation does not say whether it is of a regression. Pass its relevance, and `target`.")
        errors = [np.abs(output - guess).max() for guess in (score, -score, np.exp(-np.logaddexp(0, score)))]
        return bool(np.argmin(errors) == 0)


def is_contrast(explanation: Explanation | None) -> bool:
    """Whether there is an explanation that is known to have been made with `contrast=True`."""
    asked = None if explanation is None else asked_of(explanation)
    return asked is not None and asked.contrast


def _fitted_weights(weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.broadcast_to(weights[:, None] if shape[1:] == (1,) and weights.ndim == 1 else weights, shape)
    except ValueError:
        raise Error(f"`weights` has shape {weights.shape}. Pass an array shaped like the output, {shape}.") from None
