"""Masks as other releases of Keras handed them on.

Where Keras 1 or 2 merged two sequences, a step was masked if it was in either. Keras 3.0 to 3.3 dropped the masks
there, and later releases mask a step only if it is in both. Keras 3's attention takes the mask off its inputs, and in
3.16 recurrent layers hand on none. Each of these changes which steps the following layers read. The classes here are
registered, so that a model which is saved again still computes the same.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.private_api import all_layers, mask_of
from lrp._io.models.fixes import NAME_THE_RELEASE, REBUILD

_MERGES = (
    *(layers.Add, layers.Subtract, layers.Multiply, layers.Average),
    *(layers.Minimum, layers.Maximum, layers.Concatenate),
)
_ATTENTIONS = (layers.Attention, layers.AdditiveAttention)
_WRAPPERS = (layers.Bidirectional, layers.TimeDistributed)
_RECURRENT = (
    *(layers.RNN, layers.SimpleRNN, layers.GRU, layers.LSTM),
    *(layers.ConvLSTM1D, layers.ConvLSTM2D, layers.ConvLSTM3D),
)


@keras.saving.register_keras_serializable("lrp")
class Remask(keras.Layer):
    """Its first input, with the masks of the others: all at once, or one after another along an axis."""

    def __init__(self, axis: int | None = None, **options: Any) -> None:
        super().__init__(**options | {"autocast": False})
        self.axis = axis

    def call(self, tensors: list[tf.Tensor]) -> tf.Tensor:
        return tf.identity(tensors[0])

    def compute_mask(self, tensors: list[tf.Tensor], masks: list[tf.Tensor]) -> tf.Tensor:
        return _joined((masks or [])[1:], self.axis)


@keras.saving.register_keras_serializable("lrp")
class Unmask(keras.Layer):
    """Keras 2's `Identity`, which dropped the mask."""

    def call(self, x: Nest) -> Nest:
        return _without_masks(x)

    def compute_mask(self, x: Nest, mask: Nest) -> None:
        return None


@keras.saving.register_keras_serializable("lrp")
class UnmaskingLambda(layers.Lambda):
    """The `Lambda` of Keras up to 2.3, which dropped the mask even if its function returned its input."""

    def call(self, inputs: Nest, mask: Nest = None, training: bool | None = None) -> Nest:
        return _without_masks(super().call(inputs, mask, training))


class _DropsMasks(keras.Layer):
    """Before Keras 3.4, a layer that took a list of inputs handed on no mask."""

    def compute_mask(self, inputs: list[tf.Tensor], mask: Nest = None) -> None:
        return None


class _IgnoresMasks(_DropsMasks):
    """Nor did masks have any effect on the values of a merge."""

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        return super().call(_without_masks(inputs))


class _SavedMasking(keras.Layer):
    """Saves whether the layer hands on its mask, which Keras leaves to the release that loads it."""

    def __init__(self, *args: Any, supports_masking: bool, **options: Any) -> None:
        super().__init__(*args, **options)
        self.supports_masking = supports_masking

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"supports_masking": self.supports_masking}


def _variants(change: type, kinds: Sequence[type]) -> dict[type, type]:
    """A subclass of each kind, with this change. It has the same name, by which Keras files its weights."""
    register = keras.saving.register_keras_serializable("lrp")
    return {kind: register(type(kind.__name__, (change, kind), {"__module__": __name__})) for kind in kinds}


_BEFORE_3_4 = _variants(_IgnoresMasks, _MERGES) | _variants(_DropsMasks, _ATTENTIONS)
_WITH_SAVED_MASKING = _variants(_SavedMasking, _RECURRENT + _WRAPPERS)


def variant(kind: type, gives_sequences: bool, release: tuple[int, ...]) -> tuple[type, dict[str, bool]] | None:
    """The class and the further settings with which a layer treats masks as it did in that release.

    None if the installed Keras's own class does so.
    """
    if kind in _BEFORE_3_4 and (3, 0) < release < (3, 4):
        return _BEFORE_3_4[kind], {}
    handed_on = release < (3, 16)
    is_known = release != (3,) and release <= (3, 16, 0)
    if kind in _WITH_SAVED_MASKING and gives_sequences and is_known and handed_on != _keras_hands_on_masks():
        return _WITH_SAVED_MASKING[kind], {"supports_masking": handed_on}
    return None


def needs_variants(model: keras.Model, release: tuple[int, ...]) -> bool:
    return _has_masks(model) and any(_variant_of(layer, release) for layer in all_layers(model))


def use_variants(model: keras.Layer, release: tuple[int, ...]) -> None:
    """Change the classes of layers that are in no graph yet, or that are called by the code of a custom layer."""
    for layer in all_layers(model):
        if found := _variant_of(layer, release):
            layer.__class__, settings = found
            layer.supports_masking = settings.get("supports_masking", layer.supports_masking)


def hand_on_masks(layer: keras.Layer) -> None:
    """Let the recurrent layers and their wrappers hand on their input's mask, as they did before Keras 3.16."""
    for each in all_layers(layer):
        if isinstance(each, _RECURRENT + _WRAPPERS) and not isinstance(each, _SavedMasking):
            each.supports_masking = True


def check_masks_of_unknown_release(model: keras.Model) -> None:
    """Refuse a model whose masks go through a layer that the releases of Keras 3 do not agree on."""
    for layer in all_layers(model) if _has_masks(model) else ():
        may_get_a_mask = _has_a_mask(layer, "input") or not hasattr(layer, "input")
        is_disputed = type(layer) in _BEFORE_3_4 or (type(layer) in _WITH_SAVED_MASKING and _gives_sequences(layer))
        if may_get_a_mask and is_disputed:
            raise Error(f"releases differ in the mask that layer '{layer.name}' hands on. {NAME_THE_RELEASE}")


def check_masks_of_lists(model: keras.Model, names: set[str]) -> None:
    """Refuse a custom layer from before Keras 3.4 that now hands on a mask. Those of these names take lists."""
    for layer in all_layers(model):
        if layer.name in names and _has_a_mask(layer, "input") and _has_a_mask(layer, "output"):
            raise Error(
                f"layer '{layer.name}' takes several inputs, whose masks it did not hand on in that release, and now "
                "would. Give its class a compute_mask that returns None."
            )


def call_with_old_masks(
    layer: Callable[..., Nest], inputs: Nest, options: dict[str, Nest], release: tuple[int, ...]
) -> Nest:
    """Call a layer of a model from Keras 1 or 2."""

    def copy(x: Nest, keep: bool) -> Nest:
        return x if mask_of(x) is None else Remask()([x, x] if keep else [x])

    if isinstance(layer, layers.MultiHeadAttention):
        keep = release >= (2, 10)  # before which attention neither used its inputs' masks nor handed one on
        inputs = copy(inputs, keep)
        options = {name: copy(x, keep) for name, x in options.items()}
    elif isinstance(layer, _MERGES) and any(mask_of(x) is not None for x in inputs):
        y = layer([copy(x, keep=False) for x in inputs])
        return Remask(_axis_of_masks(layer, y))([y, *inputs])
    return layer(inputs, **options)


def check_inner_attention(layer: keras.Layer) -> None:
    """Refuse a custom layer from before Keras 2.10 in which attention would now use a mask that it then ignored."""
    inner_layers = all_layers(layer)[1:]
    attends = any(isinstance(inner, layers.MultiHeadAttention) for inner in inner_layers)
    if attends and (_has_a_mask(layer, "input") or any(map(_makes_a_mask, inner_layers))):
        raise Error(
            f"the attention inside layer '{layer.name}' took no notice of masks in that release, and now would. "
            f"Take the mask off its inputs. {REBUILD}"
        )


def _variant_of(layer: keras.Layer, release: tuple[int, ...]) -> tuple[type, dict[str, bool]] | None:
    return variant(type(layer), _gives_sequences(layer), release)


def _gives_sequences(layer: keras.Layer) -> bool:
    return getattr(layer, "return_sequences", True)


def _joined(masks: Sequence[tf.Tensor | None], axis: int | None) -> tf.Tensor | None:
    given = [mask for mask in masks if mask is not None]
    if not given:
        return None
    # Not `concatenate`, whose automatic name may be that of one of the file's layers.
    return reduce(keras.ops.logical_and if axis is None else partial(keras.ops.append, axis=axis), given)


def _axis_of_masks(merge: keras.Layer, x: tf.Tensor) -> int | None:
    """The axis along which a merge puts its inputs' masks one after another, or None if it lays them on each other."""
    rank = len(x.shape)
    axis = getattr(merge, "axis", -1) % rank
    return axis if axis < rank - 1 else None


def _without_masks(tensors: Nest) -> Nest:
    return keras.tree.map_structure(tf.identity, tensors)


def _has_masks(model: keras.Model) -> bool:
    return any(map(_makes_a_mask, all_layers(model)))


def _makes_a_mask(layer: keras.Layer) -> bool:
    return isinstance(layer, layers.Masking) or getattr(layer, "mask_zero", False) or _has_a_mask(layer, "output")


def _has_a_mask(layer: keras.Layer, side: str) -> bool:
    """Whether the layer's "input" or "output" has a mask. A layer that is in no graph has neither."""
    return any(mask_of(x) is not None for x in keras.tree.flatten(getattr(layer, side, None)))


@cache
def _keras_hands_on_masks() -> bool:
    return layers.TimeDistributed(layers.Identity(name="inner"), name="outer").supports_masking
