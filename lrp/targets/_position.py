"""A question about one position of the output, such as a language model's next token."""

from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from lrp._base.errors import Error
from lrp._base.tensors import Tensor, shape_of
from lrp.targets._objective import Objective, Placed, row_for_each_sample, weights_and_target
from lrp.targets._outputs import Outputs, OutputSpec, cells_at, outputs_at


@dataclass(frozen=True)
class AtPosition(Placed):
    """Ask another objective about one position in each sample. That one sees the outputs there, as samples x classes.

    `position` has the index along each axis between batch and class. It is None until a position has been chosen.
    """

    position: tuple[Tensor, ...] | None = None

    per_sample = ("position",)

    def start(self, outputs: Outputs) -> tuple[Tensor, Tensor]:
        assert self.position is not None
        cells = cells_at(outputs, self.position)
        weights, target = weights_and_target(self.of, outputs_at(outputs, cells))
        return tf.scatter_nd(cells, weights, shape_of(outputs.logits)), target

    def fitted(self, output: OutputSpec) -> Objective:
        position = self.checked_position(output)
        at_position = replace(output, shape=(output.samples, output.units), class_axis=1)
        asked = self.of.fitted(at_position)
        return AtPosition(asked, position) if position else asked

    def checked_position(self, output: OutputSpec) -> tuple[np.ndarray, ...]:
        """Return the index of each sample along each of the output's axes of positions."""
        lengths = output.position_lengths
        if self.position is None:
            if any(length != 1 for length in lengths):
                raise Error(
                    f"The output has shape {output.shape_of_any_batch}, with axes besides batch and class. Say which "
                    "part to explain with position=, such as -1 for the last step, with region=, or with weights= "
                    "shaped like the output."
                )
            return tuple(np.zeros(output.samples, np.int32) for _ in lengths)

        by_axis = self.position
        if len(by_axis) == 1 and len(lengths) > 1 and np.ndim(by_axis[0]):  # a list, in place of the tuple
            by_axis = tuple(by_axis[0])
        if len(by_axis) != len(lengths):
            fix = f"Pass a tuple of {len(lengths)} indices." if lengths else "Leave position= out."
            raise Error(
                f"The output has {len(lengths)} axes between batch and class, and position= is for "
                f"{len(by_axis)}. {fix}"
            )
        position = tuple(row_for_each_sample("position", index, output.samples) for index in by_axis)
        for indices, length in zip(position, lengths, strict=True):
            if length is None:
                continue
            outside = indices[(indices < -length) | (indices >= length)]
            if outside.size:
                raise Error(
                    f"position is {outside[0]}, but that axis has length {length}. Use {-length} to {length - 1}."
                )
        return position
