"""A question about any weighted sum of the outputs."""

from dataclasses import dataclass

import numpy as np

from lrp._base.errors import Error
from lrp._base.options import fits_shape
from lrp._base.tensors import Tensor
from lrp.targets._objective import Objective
from lrp.targets._outputs import Outputs, OutputSpec, classes_last


@dataclass(frozen=True)
class Weights(Objective):
    """Explain Σ weights × logits. The weights are shaped like the output, whose classes lie along `class_axis`."""

    weights: Tensor
    class_axis: int = -1

    per_sample = ("weights",)

    def start(self, outputs: Outputs) -> tuple[Tensor, None]:
        return classes_last(self.weights, self.class_axis), None

    def fitted(self, output: OutputSpec) -> Objective:
        weights = self.weights if self.weights.ndim == len(output.shape) else self.weights[None]
        if len(weights) not in (1, output.samples) or not fits_shape(weights.shape[1:], output.shape[1:]):
            raise Error(
                f"weights has shape {self.weights.shape}, but the output has shape {output.shape}. Give it the "
                "output's shape."
            )
        return Weights(np.broadcast_to(weights, (output.samples, *weights.shape[1:])), output.class_axis)
