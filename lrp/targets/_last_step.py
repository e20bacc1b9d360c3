"""Questions about a number that is computed from the model's outputs, as if that were the model's last step."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType

import numpy as np
import tensorflow as tf

from lrp._base.errors import explained
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor
from lrp.targets._objective import Objective
from lrp.targets._outputs import Outputs, OutputSpec
from lrp.targets._weights import Weights

RunModel = Callable[[Nest], Nest]  # from a batch of inputs to the outputs, both as NumPy arrays


@dataclass(frozen=True)
class LastStep(Objective):
    """A LastStep is traced with the model, so that relevance flows through it by the rules, as through a layer."""

    def score(self, inputs: Nest, outputs: Nest) -> Tensor:
        """Return one number for each sample, from the inputs and outputs in the structure that the model has."""
        raise NotImplementedError

    def baseline(self, inputs: Nest, run_model: RunModel) -> Nest:
        """Return what these samples are compared with if the user gives no reference, or None for nothing."""
        return None

    def is_same_step(self, other: "LastStep") -> bool:
        """Tell whether a trace with the other step would be the same as one with this."""
        return self == other

    def start(self, outputs: Outputs) -> tuple[Tensor, None]:
        return tf.ones_like(outputs.logits), None

    def fitted(self, output: OutputSpec) -> Objective:
        """Return all that is left to ask once the step is part of the graph: its one output, with a weight of 1."""
        return Weights(np.ones(output.samples, np.float32), class_axis=output.class_axis)


@dataclass(frozen=True, eq=False)
class FunctionOfOutputs(LastStep):
    """Explain a user's function, which gets the outputs as the model returns them."""

    function: Callable[[Nest], Tensor]

    def score(self, inputs: Nest, outputs: Nest) -> Tensor:
        with explained("The target function", "Write it with keras.ops or TensorFlow, for a batch of the outputs."):
            return self.function(outputs)

    def is_same_step(self, other: LastStep) -> bool:
        """Count a lambda that has been made again as the same, as long as it refers to the same objects."""
        return isinstance(other, FunctionOfOutputs) and _identity(self.function) == _identity(other.function)

    @property
    def runs_users_code(self) -> bool:
        return True


def _identity(function: Callable[[Nest], Tensor]) -> tuple[object, ...]:
    if not isinstance(function, FunctionType):
        # A bound method is a new object each time that it is looked up.
        return id(getattr(function, "__self__", None)), id(getattr(function, "__func__", function))
    held = [function.__code__, function.__globals__, *(function.__defaults__ or ())]
    held += [*(function.__kwdefaults__ or {}).values(), *vars(function).values()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the cell is still empty
            held.append(cell.cell_contents)
    return tuple(map(id, held))
