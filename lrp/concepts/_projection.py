"""Measure the mean activation at a layer, and make models that project one direction out of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import keras
import numpy as np
from keras import layers

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.private_api import all_layers
from lrp._base.tensors import Tensor
from lrp.concepts._surgery import copy_of, insert_after, layer_named


@dataclass(frozen=True)
class ActivationSums:
    """ActivationSums holds a layer's activations added up over samples, without the masked positions.

    They are kept by the shape of a sample's activations, since a shared layer may give several shapes.
    """

    by_shape: dict[tuple, np.ndarray] = field(default_factory=dict)  # the sums, stacked on their counts

    def __add__(self, other: "ActivationSums") -> "ActivationSums":
        added = {shape: stacked + self.by_shape.get(shape, 0) for shape, stacked in other.by_shape.items()}
        return ActivationSums(self.by_shape | added)

    def mean(self, channel_axis: int | None) -> np.ndarray:
        """Return the mean activation of each channel, or with no axis that of each position and channel."""
        parts = []
        for stacked in self.by_shape.values():
            if channel_axis is not None:
                position_axes = np.delete(range(1, stacked.ndim), channel_axis)
                stacked = stacked.sum(tuple(position_axes))
            parts.append(stacked)
        sums, counts = np.sum(parts, axis=0)
        return sums / counts


class _SummingLayer(keras.Layer):
    """A _SummingLayer passes its input on unchanged, and adds it to `sums`."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.supports_masking = True
        self.saw_mask = False
        self.sample_shapes: set[tuple] = set()  # as the model's graph declares them
        self.sums = ActivationSums()

    def compute_output_spec(self, x: Nest, mask: Tensor = None) -> keras.KerasTensor:
        if not isinstance(x, keras.KerasTensor) or len(x.shape) < 2 or "float" not in x.dtype:
            raise Error("That layer's output is not one tensor of activations. Name another layer.")
        self.sample_shapes.add(tuple(x.shape[1:]))
        return keras.KerasTensor(x.shape, x.dtype)

    def call(self, x: Tensor, mask: Tensor = None) -> Tensor:
        if mask is None:
            is_kept = np.ones(len(x))
        else:
            self.saw_mask = True
            is_kept = np.asarray(mask)
        is_kept = is_kept.reshape(is_kept.shape + (1,) * (x.ndim - is_kept.ndim))
        sums = (np.asarray(x, "float64") * is_kept).sum(0)
        counts = np.broadcast_to(is_kept.sum(0), sums.shape)
        self.sums += ActivationSums({sums.shape: np.stack([sums, counts])})
        return x


class Projector:
    """A Projector works on a copy of a model: it measures one layer's activations, and puts a projection after it.

    Attributes:
        measuring_model: the copy with a layer that adds up the activations. It should give the model's outputs.
    """

    def __init__(self, model: keras.Model, layer_name: str) -> None:
        self._copy = copy_of(model)
        self._layer = layer_named(self._copy, layer_name)
        self._new_name = _unused_name(f"{self._layer.name}_projected", self._copy)
        self._summing_layer = _SummingLayer(self._new_name)
        self.measuring_model = insert_after(self._copy, self._layer, self._summing_layer)

    def measure(self, batches: Iterable[Nest]) -> ActivationSums:
        """Run the batches, and add up the layer's activations."""
        self._summing_layer.sums = ActivationSums()
        for batch in batches:
            self.measuring_model(batch, training=False)
        return self._summing_layer.sums

    def channel_axes_to_try(self, measured: ActivationSums) -> list[int | None]:
        """Return the layer's channel axis, and also None if a direction can be over positions and channels."""
        # Behind a TextVectorization that counts words, Keras declares an axis that the activations do not have.
        measured_rank = min(len(shape) for shape in measured.by_shape)
        has_positions = measured_rank > 1 and not self._summing_layer.saw_mask
        if not has_positions:
            return [-1]
        channel_axis = 0 if self._has_channels_first() else -1
        shape, *other_shapes = self._summing_layer.sample_shapes
        has_one_fixed_shape = all(shape) and not other_shapes
        return [channel_axis, None] if has_one_fixed_shape else [channel_axis]

    def projected_model(self, channel_axis: int | None, affected: ActivationSums, clean: ActivationSums) -> keras.Model:
        """Return a model that does not see the direction between the two sets' mean activations."""
        sample_shape, *_ = self._summing_layer.sample_shapes
        project = _projection(
            affected_mean=affected.mean(channel_axis),
            clean_mean=clean.mean(channel_axis),
            channel_axis=channel_axis,
            sample_shape=sample_shape,
            dtype=self._layer.compute_dtype,
            name=self._new_name,
        )
        return insert_after(self._copy, self._layer, project)

    def _has_channels_first(self) -> bool:
        """Ask the layer where its channels are, or all layers of the model if it does not say."""
        asked = [self._layer] if hasattr(self._layer, "data_format") else all_layers(self._copy)
        return any(getattr(layer, "data_format", None) == "channels_first" for layer in asked)


def _unused_name(prefix: str, model: keras.Model) -> str:
    names = {layer.name for layer in all_layers(model)}
    number = 1
    while f"{prefix}_{number}" in names:
        number += 1
    return f"{prefix}_{number}"


def _projection(
    *,
    affected_mean: np.ndarray,
    clean_mean: np.ndarray,
    channel_axis: int | None,
    sample_shape: tuple,
    dtype: str,
    name: str,
) -> Callable[[Tensor], Tensor]:
    """Return a function that turns activations a into a + (μ − v·a)·v, with Keras's own layers.

    v is the unit vector from the clean mean to the affected one, and μ is v times the clean mean.
    """
    direction = (affected_mean - clean_mean).ravel()
    direction /= np.linalg.norm(direction) or 1  # equal means have no direction
    clean_level = direction @ clean_mean.ravel()

    frozen = {"dtype": dtype, "trainable": False}
    shortfall = layers.Dense(1, name=f"{name}_shortfall", **frozen)  # μ − v·a
    shortfall.build((None, len(direction)))
    shortfall.set_weights([-direction[:, None], np.array([clean_level])])
    along = layers.Dense(len(direction), use_bias=False, name=f"{name}_along", **frozen)  # times v
    along.build((None, 1))
    along.set_weights([direction[None]])
    add = layers.Add(name=name, dtype=dtype)

    # A Dense layer works on the last axis, so the values that v spans are brought there, and back.
    if channel_axis is None:
        flatten = layers.Flatten(data_format="channels_last", name=f"{name}_in", **frozen)
        unflatten = layers.Reshape(sample_shape, name=f"{name}_out", **frozen)
        steps = [flatten, shortfall, along, unflatten]
    elif channel_axis == 0:
        rank = len(sample_shape)
        swap_first_and_last = (rank, *range(2, rank), 1)
        swap = layers.Permute(swap_first_and_last, name=f"{name}_in", **frozen)
        swap_back = layers.Permute(swap_first_and_last, name=f"{name}_out", **frozen)
        steps = [swap, shortfall, along, swap_back]
    else:
        steps = [shortfall, along]

    def project(activations: Tensor) -> Tensor:
        correction = activations
        for step in steps:
            correction = step(correction)
        return add([activations, correction])

    return project
