"""Put a last step behind a model, so that both are traced as one."""

from collections.abc import Mapping

import keras
import tensorflow as tf

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor, work_dtype
from lrp._engine.graph.graph import Call
from lrp._engine.trace.intercept import infer
from lrp.targets._last_step import LastStep


class WithLastStep(keras.Layer):
    """WithLastStep returns the score of a `LastStep` in place of a model's outputs.

    The tracer does not count it as a layer, so the model's steps keep their names, and the last step is "target".

    Args:
        output: the name or index of the only output that the step gets. With None, it gets them all.
    """

    def __init__(self, model: keras.Layer, step: LastStep, output: str | int | None) -> None:
        super().__init__(name=model.name, dtype=model.dtype_policy, autocast=False)
        self.model = model
        self.target = TargetLayer(step)
        self.chosen_output = output
        self.built = True

    def call(self, inputs: Nest, training: bool = False) -> Tensor:
        return self.target([inputs, self.chosen(infer(self.model, inputs))])

    def chosen_among(self, calls: Mapping[Call, Nest]) -> Nest:
        """Return the values that the step gets in a trace, which has these calls and their results."""
        (outputs,) = (values for call, values in calls.items() if call.layer is self.model)
        return self.chosen(outputs)

    def chosen(self, outputs: Nest) -> Nest:
        """Return what the step gets of the model's outputs."""
        output = self.chosen_output
        if output is None:
            return outputs
        by_name = nest.named(outputs)
        leaves = list(by_name.values())
        if not isinstance(outputs, dict):
            by_name = dict(zip(getattr(self.model, "output_names", ()), leaves, strict=False))
        if output in by_name:
            return by_name[str(output)]
        if not isinstance(output, str) and -len(leaves) <= output < len(leaves):
            return leaves[output]
        raise Error(
            f"The model has no output {output!r}. Pass output= as one of the names {list(by_name)}, or as an index "
            f"below {len(leaves)}."
        )


class TargetLayer(keras.Layer):
    """A TargetLayer computes a `LastStep` from the model's inputs and outputs."""

    def __init__(self, step: LastStep) -> None:
        super().__init__(name="target", autocast=False)
        self.step = step
        self.supports_masking = True  # or Keras would warn that a mask ends here
        self.built = True

    def compute_mask(self, inputs: Nest, previous_mask: Nest) -> None:
        return None

    def call(self, inputs_and_outputs: Nest) -> Tensor:
        score = self.step.score(*inputs_and_outputs)
        if not tf.is_tensor(score) or not score.dtype.is_floating:
            kind = f"tensor of {score.dtype.name}" if tf.is_tensor(score) else type(score).__name__
            raise Error(f"The target function returns a {kind}. Return a tensor with one float for each sample.")
        if not score.shape.rank or any(length != 1 for length in score.shape[1:]):
            raise Error(
                f"The target function returns the shape {score.shape}. Return one number for each sample, and sum "
                "or index only along the other axes."
            )
        return tf.cast(tf.reshape(score, [-1]), work_dtype(score.dtype))


def without_last_step(model: keras.Layer) -> keras.Layer:
    return model.model if isinstance(model, WithLastStep) else model
