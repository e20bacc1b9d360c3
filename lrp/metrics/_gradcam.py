"""Grad-CAM, which LRP is compared with, for convolutional networks and for transformers of images."""

import math

import numpy as np
import tensorflow as tf

from lrp._base.errors import Error
from lrp._base.kinds import Kind
from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Value
from lrp._engine.graph.run import Run
from lrp._engine.rewrite.head import channel_axis
from lrp.metrics._gradients import GradientTimesInput, ScoreGradient, TensorsByValue


class GradCAM(GradientTimesInput):
    """GradCAM follows Selvaraju et al. (2017). Its coarse map is stretched over the input and all of its channels."""

    def relevance_of_sources(self, run: Run, reference: Run | None, gradient: ScoreGradient) -> TensorsByValue:
        graph = self.program.graph
        convolved = self._last_convolution(run)
        features = self._feature_map(run, convolved)
        earlier = {value for node in graph.ancestors([convolved]) for value in node.outputs}
        sources = [x for x in self.sources if x in earlier and x.shape.rank == convolved.shape.rank]
        if not sources:
            raise Error("Grad-CAM needs an input with the axes of the last convolution. Leave 'gradcam' out.")

        activations = self._on_grid(run, run[features], features, convolved)
        slopes = self._on_grid(run, gradient({features: run[features]})[features], features, convolved)
        channel_weights = slopes.mean(tuple(range(1, slopes.ndim - 1)), keepdims=True)
        coarse = (activations * channel_weights).sum(-1).clip(0)

        first_convolution = next(step for step in self.program.rows if step.kind is Kind.CONV)
        coarse = np.expand_dims(coarse, channel_axis(graph, first_convolution.node.output))
        return {x: tf.constant(_stretched(coarse, run[x].shape), x.dtype) for x in sources}

    def _last_convolution(self, run: Run) -> Value:
        """Return the output of the last convolution that has more than one position."""
        for step in reversed(list(self.program.rows)):
            if step.kind is Kind.CONV:
                shape = run[step.node.output].shape
                if math.prod(shape[1:]) > shape[channel_axis(self.program.graph, step.node.output)]:
                    return step.node.output
        raise Error("Grad-CAM needs a convolution, and the model has none. Leave 'gradcam' out.")

    def _feature_map(self, run: Run, convolved: Value) -> Value:
        """Return the last tensor that still tells the positions of that convolution apart."""
        later = {convolved}
        for step in self.program.rows:
            if later.intersection(step.inputs):
                later.update(step.node.outputs)
        steps = [step for step in self.program.rows if step.node.output in later]

        # After the last attention, only a class token may count.
        last_attention = max((index for index, step in enumerate(steps) if step.kind is Kind.ATTENTION), default=0)
        norms = [step.node.output for step in steps[:last_attention] if step.kind is Kind.NORM]
        if norms:
            return norms[-1]
        return [step.node.output for step in steps if run[step.node.output].shape == run[convolved].shape][-1]

    def _on_grid(self, run: Run, tensor: Tensor, features: Value, convolved: Value) -> np.ndarray:
        """Lay a tensor that is shaped like the features on the convolution's grid, with the channels last.

        Tokens are read row by row after any class tokens, and may have been merged.
        """
        graph = self.program.graph
        array = np.moveaxis(np.asarray(tensor, float), channel_axis(graph, features), -1)
        if array.ndim == convolved.shape.rank:
            return array
        sides = np.delete(run[convolved].shape, [0, channel_axis(graph, convolved)])
        while sides.prod() > array.shape[1]:
            sides = (sides + 1) // 2
        if array.ndim != 3 or array.shape[1] - sides.prod() >= sides.max():
            raise Error(f"Grad-CAM cannot lay features of shape {array.shape} over the input. Leave 'gradcam' out.")
        return array[:, -sides.prod() :].reshape(len(array), *sides, -1)


def _stretched(array: np.ndarray, shape: tf.TensorShape) -> np.ndarray:
    """Resize an array by linear interpolation between the centres of its cells."""
    for axis, (old, new) in enumerate(zip(array.shape, shape, strict=True)):
        centres = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
        before = array.take(centres.astype(int), axis)
        after = array.take(np.ceil(centres).astype(int), axis)
        share = (centres % 1).reshape(-1, *[1] * (array.ndim - axis - 1))
        array = (1 - share) * before + share * after
    return array
