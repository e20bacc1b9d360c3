"""Let a loaded model hand on masks as the release of Keras did that saved it.

A mask tells the layers that follow which steps of a sequence are padding, and are to be skipped.

Where Keras 1 or 2 merged two sequences, a step was masked if it was in either. Keras 3.0 to 3.3 dropped the masks
there, and later releases mask a step only if it is in both. Keras 3's attention takes the mask off its inputs, and in
3.16 recurrent layers hand on none. Each of these changes which steps the following layers read. The classes here are
registered, so that a model which is saved again still computes the same.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import NamedTuple

import keras
import tensorflow as tf
from keras import layers

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.private_api import all_layers, mask_of
from lrp._io.models.advice import NAME_THE_RELEASE, REBUILD
from lrp._io.models.files import UNKNOWN_KERAS3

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
    """A Remask returns its first input with the masks of the others.

    They are laid on each other, or with an `axis` put one after another along it.
    """

    def __init__(self, axis: int | None = None, **options: object) -> None:
        super().__init__(**options | {"autocast": False})
        self.axis = axis

    def call(self, tensors: list[tf.Tensor]) -> tf.Tensor:
        return tf.identity(tensors[0])

    def compute_mask(self, tensors: list[tf.Tensor], masks: list[tf.Tensor]) -> tf.Tensor:
        if not masks:
            return None
        return _join_masks(masks[1:], self.axis)


@keras.saving.register_keras_serializable("lrp")
class Unmask(keras.Layer):
    """An Unmask returns its input without the mask, as Keras 2's `Identity` did."""

    def call(self, x: Nest) -> Nest:
        return _without_masks(x)

    def compute_mask(self, x: Nest, mask: Nest) -> None:
        return None


@keras.saving.register_keras_serializable("lrp")
class UnmaskingLambda(layers.Lambda):
    """An UnmaskingLambda drops the mask even if its function returns its input, as `Lambda` did up to Keras 2.3."""

    def call(self, inputs: Nest, mask: Nest = None, training: bool | None = None) -> Nest:
        return _without_masks(super().call(inputs, mask, training))


class _DropsMasks(keras.Layer):
    """This mixin hands on no mask, like every layer that took a list of inputs before Keras 3.4."""

    def compute_mask(self, inputs: list[tf.Tensor], mask: Nest = None) -> None:
        return None


class _IgnoresMasks(_DropsMasks):
    """This mixin also keeps masks from having an effect on the values of a merge, as before Keras 3.4."""

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        return super().call(_without_masks(inputs))


class _SavedMasking(keras.Layer):
    """This mixin saves whether the layer hands on its mask, which Keras leaves to the release that loads it."""

    def __init__(self, *args: object, supports_masking: bool, **options: object) -> None:
        super().__init__(*args, **options)
        self.supports_masking = supports_masking

    def get_config(self) -> dict[str, object]:
        return super().get_config() | {"supports_masking": self.supports_masking}


class MaskVariant(NamedTuple):
    """A MaskVariant is the class and the further settings with which a layer treats masks as another release did."""

    layer_class: type
    settings: dict[str, bool]


def _register_subclasses(mixin: type, layer_classes: Sequence[type]) -> dict[type, type]:
    """Make and register a subclass of each class with this mixin.

    A subclass has the same name as its class, because Keras files a layer's weights by that name.
    """
    register = keras.saving.register_keras_serializable("lrp")
    subclasses = {}
    for layer_class in layer_classes:
        subclass = type(layer_class.__name__, (mixin, layer_class), {"__module__": __name__})
        subclasses[layer_class] = register(subclass)
    return subclasses


_BEFORE_3_4 = _register_subclasses(_IgnoresMasks, _MERGES) | _register_subclasses(_DropsMasks, _ATTENTIONS)
_WITH_SAVED_MASKING = _register_subclasses(_SavedMasking, _RECURRENT + _WRAPPERS)


def find_variant(layer_class: type, gives_sequences: bool, release: tuple[int, ...]) -> MaskVariant | None:
    """Return the variant of a class that treats masks as that release did, or None if the class itself does so."""
    if layer_class in _BEFORE_3_4 and (3, 0) < release < (3, 4):
        return MaskVariant(_BEFORE_3_4[layer_class], settings={})
    if layer_class not in _WITH_SAVED_MASKING or not gives_sequences:
        return None
    release_is_known = release != UNKNOWN_KERAS3 and release <= (3, 16, 0)
    release_handed_on_masks = release < (3, 16)
    if release_is_known and release_handed_on_masks != _installed_keras_hands_on_masks():
        return MaskVariant(_WITH_SAVED_MASKING[layer_class], settings={"supports_masking": release_handed_on_masks})
    return None


def needs_variants(model: keras.Model, release: tuple[int, ...]) -> bool:
    """Tell whether a model has masks, and layers that would now treat them otherwise than in that release."""
    return _has_masks(model) and any(_variant_of(layer, release) is not None for layer in all_layers(model))


def use_variants(model: keras.Layer, release: tuple[int, ...]) -> None:
    """Change the classes of layers that are in no graph yet, or that are called by the code of a custom layer."""
    for layer in all_layers(model):
        variant = _variant_of(layer, release)
        if variant is not None:
            layer.__class__ = variant.layer_class
            layer.supports_masking = variant.settings.get("supports_masking", layer.supports_masking)


def hand_on_masks(outer: keras.Layer) -> None:
    """Let the recurrent layers and their wrappers hand on their input's mask, as they did before Keras 3.16."""
    for layer in all_layers(outer):
        if isinstance(layer, _RECURRENT + _WRAPPERS) and not isinstance(layer, _SavedMasking):
            layer.supports_masking = True


def check_masks_of_unknown_release(model: keras.Model) -> None:
    """Refuse a model whose masks go through a layer that the releases of Keras 3 do not agree on."""
    if not _has_masks(model):
        return
    for layer in all_layers(model):
        may_get_a_mask = _input_has_mask(layer) or not hasattr(layer, "input")
        releases_differ = type(layer) in _BEFORE_3_4 or (type(layer) in _WITH_SAVED_MASKING and _gives_sequences(layer))
        if may_get_a_mask and releases_differ:
            raise Error(f"releases differ in the mask that layer '{layer.name}' hands on. {NAME_THE_RELEASE}")


def check_masks_of_lists(model: keras.Model, layers_that_take_lists: set[str]) -> None:
    """Refuse a custom layer from before Keras 3.4 that takes a list of inputs, and that now hands on a mask."""
    for layer in all_layers(model):
        if layer.name in layers_that_take_lists and _input_has_mask(layer) and _output_has_mask(layer):
            raise Error(
                f"layer '{layer.name}' takes several inputs, whose masks it did not hand on in that release, and now "
                "would. Give its class a compute_mask that returns None."
            )


def call_with_old_masks(
    layer: Callable[..., Nest], inputs: Nest, options: dict[str, Nest], release: tuple[int, ...]
) -> Nest:
    """Call a layer of a model from Keras 1 or 2, so that its inputs and its output have the masks they had then."""
    if isinstance(layer, layers.MultiHeadAttention):
        # It gets copies, since it takes the masks off its inputs. Before 2.10, it neither used masks nor handed one on.
        keep_mask = release >= (2, 10)
        inputs = _copy_if_masked(inputs, keep_mask)
        options = {name: _copy_if_masked(x, keep_mask) for name, x in options.items()}
    elif isinstance(layer, _MERGES) and any(mask_of(x) is not None for x in inputs):
        y = layer([_copy_if_masked(x, keep_mask=False) for x in inputs])
        return Remask(_axis_of_masks(layer, y))([y, *inputs])
    return layer(inputs, **options)


def _copy_if_masked(x: Nest, keep_mask: bool) -> Nest:
    """Return a copy of a tensor that has a mask, with or without that mask. Anything else is returned as it is."""
    if mask_of(x) is None:
        return x
    mask_sources = [x] if keep_mask else []
    return Remask()([x, *mask_sources])


def check_inner_attention(layer: keras.Layer) -> None:
    """Refuse a custom layer from before Keras 2.10 in which attention would now use a mask that it then ignored."""
    inner_layers = all_layers(layer)[1:]
    attends = any(isinstance(inner, layers.MultiHeadAttention) for inner in inner_layers)
    if attends and (_input_has_mask(layer) or any(map(_makes_a_mask, inner_layers))):
        raise Error(
            f"the attention inside layer '{layer.name}' took no notice of masks in that release, and now would. "
            f"Take the mask off its inputs. {REBUILD}"
        )


def _variant_of(layer: keras.Layer, release: tuple[int, ...]) -> MaskVariant | None:
    return find_variant(type(layer), _gives_sequences(layer), release)


def _gives_sequences(layer: keras.Layer) -> bool:
    return getattr(layer, "return_sequences", True)


def _join_masks(masks: Sequence[tf.Tensor | None], axis: int | None) -> tf.Tensor | None:
    """Lay masks on each other, or with an axis put them one after another along it."""
    given = [mask for mask in masks if mask is not None]
    if not given:
        return None
    if axis is None:
        return reduce(keras.ops.logical_and, given)
    # Not `concatenate`, whose automatic name may be that of one of the file's layers.
    return reduce(partial(keras.ops.append, axis=axis), given)


def _axis_of_masks(merge: keras.Layer, x: tf.Tensor) -> int | None:
    """Return the axis along which a merge joins its inputs' masks, or None if it lays them on each other."""
    rank = len(x.shape)
    axis = getattr(merge, "axis", -1) % rank
    return axis if axis < rank - 1 else None


def _without_masks(tensors: Nest) -> Nest:
    return keras.tree.map_structure(tf.identity, tensors)


def _has_masks(model: keras.Model) -> bool:
    return any(map(_makes_a_mask, all_layers(model)))


def _makes_a_mask(layer: keras.Layer) -> bool:
    return isinstance(layer, layers.Masking) or getattr(layer, "mask_zero", False) or _output_has_mask(layer)


def _input_has_mask(layer: keras.Layer) -> bool:
    return _any_has_mask(getattr(layer, "input", None))  # a layer that is in no graph has no input


def _output_has_mask(layer: keras.Layer) -> bool:
    return _any_has_mask(getattr(layer, "output", None))


def _any_has_mask(tensors: Nest) -> bool:
    return any(mask_of(x) is not None for x in keras.tree.flatten(tensors))


@cache
def _installed_keras_hands_on_masks() -> bool:
    """Tell whether the installed Keras's recurrent layers and wrappers hand on masks, by trying one."""
    return layers.TimeDistributed(layers.Identity(name="inner"), name="outer").supports_masking
