"""Decide which Keras layers are traced as primitives, and which are refused.

All other layers are traced as the operations that they run. The rewrites themselves are in `feedforward.py` and
`recurrent.py`. Each takes `emit`, the layer, and the arguments of the layer's `call`, and returns what that would.
"""

import re
from collections.abc import Callable, Mapping, Sequence

import keras
from keras import layers

from lrp._base.nest import Nest
from lrp._base.tensors import Tensor, as_dtype, work_dtype
from lrp._engine.graph.graph import Primitive
from lrp._engine.graph.primitives import Refused
from lrp._engine.trace import feedforward, recurrent
from lrp._engine.trace.stored import Operand, as_tensor

# A subclass may override these methods and still compute the same thing.
_HARMLESS = re.compile(r"__.*|.*(build|config|_own_variables)|compute_(mask|output_.*)|quantize")


def apply(primitive: Primitive, *inputs: Operand, outputs: Sequence[Tensor] | None = None) -> list[Tensor]:
    """Compute a primitive's outputs, unless they are given. This is an `emit` that records nothing."""
    if outputs is not None:
        return list(outputs)
    tensors = [as_dtype(x, work_dtype(x.dtype)) for x in map(as_tensor, inputs)]
    return list(primitive.compute(*tensors))


def is_built_in(layer: keras.Layer) -> bool:
    """Tell whether the layer's own call runs no code but that of Keras."""
    kind = type(layer)
    if getattr(layers, kind.__name__, None) is kind and kind is not layers.Lambda:
        return True
    return isinstance(layer, keras.Model) and type(layer).call.__module__.startswith("keras.")


def is_from_library(layer: keras.Layer) -> bool:
    """Tell whether the layer's code is that of Keras or of keras-hub."""
    return is_built_in(layer) or type(layer).__module__.startswith("keras_hub.")


def rewrite(layer: keras.Layer) -> Callable[..., Nest] | None:
    """Return the function that rewrites this layer, unless a subclass or a patch has changed what it computes."""
    base = next((base for base in type(layer).__mro__ if base in _KNOWN), None)
    if base is None or not is_stock(layer, base) or refusal(layer):
        return None
    if isinstance(layer, layers.RNN) and not recurrent.has_stock_cells(layer, is_stock):
        return None
    return _KNOWN[base]


def is_stock(layer: keras.Layer, base: type) -> bool:
    """Tell whether a layer still computes what Keras's class `base` does, with no method overridden or patched."""
    return not (_is_changed_by_class(layer, base) or _overrides(vars(layer), base))


def _is_changed_by_class(layer: keras.Layer, base: type) -> bool:
    return any(_overrides(vars(own), base) for own in type(layer).__mro__ if own not in base.__mro__)


def _overrides(members: Mapping[str, object], base: type) -> bool:
    """Tell whether any of these members replaces a method of `base` that matters for the output."""
    methods = (name for name, member in members.items() if callable(member) and not _HARMLESS.fullmatch(name))
    return any(callable(getattr(base, name, None)) for name in methods)


def refusal(layer: keras.Layer) -> Refused | None:
    """Return why this layer cannot be explained, or None if nothing speaks against it."""
    mode = getattr(layer, "quantization_mode", None)
    if mode:
        return Refused(f"is quantised ({mode})", "explain the model as it was before `quantize`")
    if isinstance(layer, layers.RNN) and layer.stateful:
        return Refused(
            "is stateful, so its output depends on earlier batches",
            "build it with stateful=False and pass the whole sequence, or its `initial_state`",
        )
    if isinstance(layer, layers.TextVectorization):
        return Refused("splits text", "apply it first, and explain the rest of the model on its token ids")
    has_decibels = isinstance(layer, layers.MelSpectrogram) and layer.power_to_db
    if has_decibels and _is_changed_by_class(layer, layers.MelSpectrogram):
        reason = "has code of its own, and cuts off its decibels below the loudest cell of the whole batch"
        return Refused(
            reason, "call a plain MelSpectrogram from your layer, or use power_to_db=False", registrable=True
        )
    if isinstance(layer, _classes("ContrastLimitedAdaptiveHistogramEqualization")):
        reason = "reads each pixel from a histogram of the others, for which there is no rule"
        return Refused(reason, "apply it before the model", registrable=True)
    return None


def _classes(pattern: str) -> tuple[type, ...]:
    """Return the layer classes of this name that Keras has, where `{}` stands for a rank from 1 to 3."""
    names = (pattern.format(rank) for rank in (1, 2, 3))
    return tuple(getattr(layers, name) for name in names if hasattr(layers, name))


_REWRITES: dict[str, Callable[..., Nest]] = {
    "Dense": feedforward.dense,
    "EinsumDense": feedforward.einsum_dense,
    "Conv{}D": feedforward.convolution,
    "DepthwiseConv{}D": feedforward.depthwise_convolution,
    "SeparableConv{}D": feedforward.separable_convolution,
    "Conv{}DTranspose": feedforward.transposed_convolution,
    "MaxPooling{}D": feedforward.pool,
    "AveragePooling{}D": feedforward.pool,
    "AdaptiveMaxPooling{}D": feedforward.adaptive_max_pool,
    "AdaptiveAveragePooling{}D": feedforward.adaptive_average_pool,
    "BatchNormalization": feedforward.batch_norm,
    "LayerNormalization": feedforward.layer_norm,
    "GroupNormalization": feedforward.group_norm,
    "Average": feedforward.average,
    "MelSpectrogram": feedforward.mel_spectrogram,
    "TimeDistributed": feedforward.time_distributed,
    "Bidirectional": recurrent.bidirectional,
    "RNN": recurrent.rnn,
    "SimpleRNN": recurrent.rnn,
    "LSTM": recurrent.rnn,
    "GRU": recurrent.rnn,
    "ConvLSTM{}D": recurrent.rnn,
}
_KNOWN = {known: rewrite for pattern, rewrite in _REWRITES.items() for known in _classes(pattern)}
