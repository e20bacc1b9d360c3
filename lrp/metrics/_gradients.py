"""The methods that LRP is compared with. They run on the same graph, so they start from the same score."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from lrp._base.errors import Error
from lrp._base.kinds import Kind
from lrp._base.tensors import Tensor, as_dtype, relevance_dtype
from lrp._engine.graph.graph import Value
from lrp._engine.graph.run import Run
from lrp._engine.rewrite.head import channel_axis
from lrp._explain import ids
from lrp._explain.adapters.border import Padded
from lrp._explain.compiled import Compiled
from lrp._explain.start import Start
from lrp._explain.walk import Walk, steps_below

Tensors = dict[Value, Tensor]
Gradient = Callable[[Tensors], Tensors]  # of the score, where these values have these contents
_POINTS = 32  # on the path of integrated gradients


class GradientTimesInput(Compiled):
    """Whole numbers have no gradient, so their embedding or cast stands for them, and the walk takes it from there."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.stabilised = []  # a gradient has no stabiliser
        rows = self.program.rows
        looked_up = [
            step.node.output
            for step in rows
            if step.node.output.dtype.is_floating
            and (step.kind is Kind.EMBEDDING or not any(x.dtype.is_floating for x in step.inputs))
        ]
        first = next(iter(rows), None)
        # Grad-CAM's coarse map covers a preprocessor's padding too.
        if first and isinstance(first.node.call.layer, Padded):
            looked_up.append(first.node.output)
        self._below = steps_below(self.program, looked_up)
        read = {x for step in rows.keys() - self._below for x in step.inputs}
        self.sources = [x for x in (*self.program.graph.inputs, *looked_up) if x in read and x.dtype.is_floating]

    def shares(self, run: Run, origin: Tensors, gradient: Gradient) -> Tensors:
        slopes = gradient({x: run[x] for x in self.sources})
        return {x: tf.math.multiply_no_nan(run[x], slope) for x, slope in slopes.items()}  # a gap has no slope

    def __call__(self, *arrays: Tensor) -> list[np.ndarray]:
        graph, count = self.program.graph, len(self.program.graph.inputs)
        run = Run.on(graph, arrays[:count])
        logits, inputs = run[graph.output], {x: run[x] for x in graph.inputs}
        chosen = [tf.constant(array, spec.dtype) for array, spec in zip(arrays, self.specs, strict=True)]
        chosen = chosen[self._first_choice :]
        start = Start(
            logits, run[graph.head.model_output] if graph.head else logits, self.program.class_axis, self.head
        )
        weights, target = self._weights(start, run.samples, chosen[0], chosen)

        def score(run: Run) -> Tensor:
            return tf.reduce_sum(tf.math.multiply_no_nan(run[graph.output], weights), range(1, logits.shape.rank))

        def gradient(at: Tensors) -> Tensors:
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(list(at.values()))
                total = score(Run(graph, inputs | at))
            slopes = tape.gradient(total, list(at.values()), unconnected_gradients="zero")
            return dict(zip(at, map(tf.convert_to_tensor, slopes), strict=True))

        reference = Run.on(graph, arrays[count : 2 * count]) if self.mode.compared else None
        for node in self.lookups:
            ids.check(node, np.concatenate([ids.extremes(each, node) for each in (run, reference) if each]))
        origin = {x: reference[x] if reference else tf.zeros_like(run[x]) for x in self.sources}
        arrived = {x: [as_dtype(r, relevance_dtype(x.dtype))] for x, r in self.shares(run, origin, gradient).items()}
        walk = Walk(self.program, run, self.wanted, (), audit=False)
        maps = walk.wanted(walk.down(self._below, arrived, {}), {})
        base = score(reference) if reference else 0 * score(run)
        nothing = tf.zeros([0])  # neither stabilised steps nor accounts
        return [np.asarray(each) for each in (tf.shape(logits), nothing, score(run), target, base, nothing, *maps)]


class IntegratedGradients(GradientTimesInput):
    """Sundararajan et al. (2017), by the midpoint rule."""

    adds_up = False  # the rule only approximates the integral

    def shares(self, run: Run, origin: Tensors, gradient: Gradient) -> Tensors:
        totals = dict.fromkeys(origin, 0.0)
        for point in range(_POINTS):
            slopes = gradient({x: zero + (point + 0.5) / _POINTS * (run[x] - zero) for x, zero in origin.items()})
            totals = {x: total + slopes[x] / _POINTS for x, total in totals.items()}
        return {x: tf.math.multiply_no_nan(run[x] - origin[x], total) for x, total in totals.items()}


class GradCAM(GradientTimesInput):
    """Selvaraju et al. (2017). The coarse map is stretched over the input, and is the same in all of its channels."""

    def shares(self, run: Run, origin: Tensors, gradient: Gradient) -> Tensors:
        graph, (convolved, top) = self.program.graph, self._feature_map(run)
        before = {y for node in graph.ancestors([convolved]) for y in node.outputs}
        sources = [x for x in self.sources if x in before and x.shape.rank == convolved.shape.rank]
        if not sources:
            raise Error("Grad-CAM needs an input with the axes of the last convolution. Leave 'gradcam' out.")
        maps, slopes = (self._on_grid(run, a, top, convolved) for a in (run[top], gradient({top: run[top]})[top]))
        cam = (maps * slopes.mean(tuple(range(1, maps.ndim - 1)), keepdims=True)).sum(-1).clip(0)
        first = next(step for step in self.program.rows if step.kind is Kind.CONV)
        channels = channel_axis(graph, first.node.output)
        return {x: tf.constant(_stretched(np.expand_dims(cam, channels), run[x].shape), x.dtype) for x in sources}

    def _feature_map(self, run: Run) -> tuple[Value, Value]:
        """The last convolution that has positions, and the last tensor that still tells those apart."""
        steps, graph = list(self.program.rows), self.program.graph
        outputs = [step.node.output for step in steps if step.kind is Kind.CONV]
        outputs = [y for y in outputs if math.prod(run[y].shape[1:]) > run[y].shape[channel_axis(graph, y)]]
        if not outputs:
            raise Error("Grad-CAM needs a convolution, and the model has none. Leave 'gradcam' out.")
        later = {outputs[-1]}
        for step in steps:
            later.update(step.node.outputs if later.intersection(step.inputs) else ())
        steps = [step for step in steps if step.node.output in later]
        # After the last attention, only a class token may count.
        attention = max((at for at, step in enumerate(steps) if step.kind is Kind.ATTENTION), default=0)
        norms = [step.node.output for step in steps[:attention] if step.kind is Kind.NORM]
        alike = [y for step in steps if run[y := step.node.output].shape == run[outputs[-1]].shape]
        return outputs[-1], (norms or alike)[-1]

    def _on_grid(self, run: Run, tensor: Tensor, top: Value, convolved: Value) -> np.ndarray:
        """With the channels last. Tokens are read row by row after any class tokens, and may have been merged."""
        array = np.moveaxis(np.asarray(tensor, float), channel_axis(self.program.graph, top), -1)
        if array.ndim == convolved.shape.rank:
            return array
        sides = np.delete(run[convolved].shape, [0, channel_axis(self.program.graph, convolved)])
        while sides.prod() > array.shape[1]:
            sides = (sides + 1) // 2
        if array.ndim != 3 or array.shape[1] - sides.prod() >= sides.max():
            raise Error(f"Grad-CAM cannot lay features of shape {array.shape} over the input. Leave 'gradcam' out.")
        return array[:, -sides.prod() :].reshape(len(array), *sides, -1)


def _stretched(array: np.ndarray, shape: tf.TensorShape) -> np.ndarray:
    """Linear interpolation between the centres of the cells."""
    for axis, (old, new) in enumerate(zip(array.shape, shape, strict=True)):
        at = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
        share = (at % 1).reshape(-1, *[1] * (array.ndim - axis - 1))
        array = (1 - share) * array.take(at.astype(int), axis) + share * array.take(np.ceil(at).astype(int), axis)
    return array


METHODS = {"gradcam": GradCAM, "integrated_gradients": IntegratedGradients, "gradient_x_input": GradientTimesInput}
