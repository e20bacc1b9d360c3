"""Keras layers that are traced as primitives. All other layers are traced as the operations that they run.

Each function takes `emit`, the layer, and the arguments of the layer's `call`, and returns what that would.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from lrp._base.kinds import Kind
from lrp._base.nest import Nest
from lrp._base.tensors import Length, Tensor, along, as_dtype, shape_of, work_dtype
from lrp._engine.graph.graph import Primitive
from lrp._engine.graph.primitives import BatchNorm, LinearLayer, Norm, Pool, Refused
from lrp._engine.linear.base import LinearMap, channels_back, channels_last
from lrp._engine.linear.convolution import Convolution, Transposed
from lrp._engine.linear.dense import Einsum, Matrix
from lrp._engine.linear.pooling import Windows
from lrp._engine.trace import recurrent
from lrp._engine.trace.recurrent import Emit
from lrp._engine.trace.stored import Operand, as_tensor, stored

# What a subclass may override and still compute the same thing.
_HARMLESS = re.compile(r"__.*|.*(build|config|_own_variables)|compute_(mask|output_.*)|quantize")


def apply(primitive: Primitive, *inputs: Operand, outputs: Sequence[Tensor] | None = None) -> list[Tensor]:
    """An `emit` that only computes."""
    if outputs is not None:
        return list(outputs)
    return list(primitive.compute(*(as_dtype(x, work_dtype(x.dtype)) for x in map(as_tensor, inputs))))


def is_built_in(layer: keras.Layer) -> bool:
    """Whether the layer's own call runs no code but that of Keras."""
    public = getattr(keras.layers, type(layer).__name__, None) is type(layer) and type(layer) is not layers.Lambda
    return public or (isinstance(layer, keras.Model) and type(layer).call.__module__.startswith("keras."))


def is_from_library(layer: keras.Layer) -> bool:
    return is_built_in(layer) or type(layer).__module__.startswith("keras_hub.")


def rewrite(layer: keras.Layer) -> Callable[..., Nest] | None:
    """The function that rewrites this layer, unless a subclass or a patch has changed what the layer computes."""
    base = next((base for base in type(layer).__mro__ if base in _KNOWN), None)
    if base is None or not is_stock(layer, base) or refusal(layer):
        return None
    if isinstance(layer, layers.RNN) and not recurrent.has_stock_cells(layer, is_stock):
        return None
    return _KNOWN[base]


def is_stock(layer: keras.Layer, base: type) -> bool:
    return not (_is_changed_by_class(layer, base) or _overrides(vars(layer), base))


def _is_changed_by_class(layer: keras.Layer, base: type) -> bool:
    return any(_overrides(vars(own), base) for own in type(layer).__mro__ if own not in base.__mro__)


def _overrides(members: Mapping[str, object], base: type) -> bool:
    methods = (name for name, member in members.items() if callable(member) and not _HARMLESS.fullmatch(name))
    return any(callable(getattr(base, name, None)) for name in methods)


def refusal(layer: keras.Layer) -> Refused | None:
    if mode := getattr(layer, "quantization_mode", None):
        return Refused(f"is quantised ({mode})", "explain the model as it was before `quantize`")
    if isinstance(layer, layers.RNN) and layer.stateful:
        return Refused(
            "is stateful, so its output depends on earlier batches",
            "build it with stateful=False and pass the whole sequence, or its `initial_state`",
        )
    if isinstance(layer, layers.TextVectorization):
        return Refused("splits text", "apply it first, and explain the rest of the model on its token ids")
    if isinstance(layer, mel := layers.MelSpectrogram) and layer.power_to_db and _is_changed_by_class(layer, mel):
        reason = "has code of its own, and cuts off its decibels below the loudest cell of the whole batch"
        return Refused(reason, "call a plain MelSpectrogram from your layer, or use power_to_db=False", True)
    if isinstance(layer, _classes("ContrastLimitedAdaptiveHistogramEqualization")):
        reason = "reads each pixel from a histogram of the others, for which there is no rule"
        return Refused(reason, "apply it before the model", registrable=True)
    return None


def _wide(layer: keras.Layer, x: Tensor) -> Tensor:
    return as_dtype(x, work_dtype(tf.as_dtype(layer.compute_dtype)))


def _weighted(
    emit: Emit, layer: keras.Layer, x: Tensor, map: LinearMap, kind: Kind, kernel: Tensor, label: str
) -> Tensor:
    bias = [] if layer.bias is None else [stored(layer, layer.bias)]
    if bias and getattr(layer, "data_format", None) == "channels_first":
        bias = [along(as_tensor(bias[0]), 1, x.shape.rank)]
    (z,) = emit(LinearLayer(map, kind, label), _wide(layer, x), stored(layer, kernel), *bias)
    z = as_dtype(z, layer.compute_dtype)
    return z if layer.activation is None else layer.activation(z)


def _dense(emit: Emit, layer: keras.Layer, inputs: Tensor, training: bool = False) -> Tensor:
    return _weighted(emit, layer, inputs, Matrix(), Kind.DENSE, layer.kernel, "dense")


def _einsum_dense(emit: Emit, layer: keras.Layer, inputs: Tensor, training: bool = False) -> Tensor:
    return _weighted(emit, layer, inputs, Einsum(layer.equation.replace(" ", "")), Kind.DENSE, layer.kernel, "dense")


def _geometry(layer: keras.Layer, depthwise: bool = False) -> Convolution:
    size, strides, dilations = map(tuple, (layer.kernel_size, layer.strides, layer.dilation_rate))
    return Convolution(
        size, strides, layer.padding.upper(), dilations, layer.data_format == "channels_first", depthwise
    )


def _convolution(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    return _weighted(emit, layer, inputs, _geometry(layer), Kind.CONV, layer.kernel, "conv")


def _depthwise(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    return _weighted(emit, layer, inputs, _geometry(layer, depthwise=True), Kind.CONV, layer.kernel, "conv")


def _separable(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    depthwise = _geometry(layer, depthwise=True)
    ones = (1,) * len(depthwise.size)
    pointwise = Convolution(ones, ones, "VALID", ones, depthwise.channels_first)
    operands = _wide(layer, inputs), stored(layer, layer.depthwise_kernel)
    (x,) = emit(LinearLayer(depthwise, Kind.CONV, "depthwise"), *operands)
    return _weighted(emit, layer, x, pointwise, Kind.CONV, layer.pointwise_kernel, "pointwise")


def _transposed(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    convolution = _geometry(layer)
    spatial = range(2, inputs.shape.rank) if convolution.channels_first else range(1, inputs.shape.rank - 1)
    # An output length is stride × the input length plus a constant, which any one size reveals.
    sample = [64 if axis in spatial else length for axis, length in enumerate(inputs.shape)]
    result = layer.compute_output_shape(sample)
    strides = dict(zip(spatial, convolution.strides, strict=True))

    def output_shape(x: Tensor) -> list[Length]:
        batch, *rest = shape_of(x)
        return [batch] + [
            result[a] + (n - 64) * strides[a] if a in strides else result[a] for a, n in enumerate(rest, 1)
        ]

    return _weighted(emit, layer, inputs, Transposed(convolution, output_shape), Kind.CONV, layer.kernel, "conv")


def _pool(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    first = layer.data_format == "channels_first"
    windows = Windows(tuple(layer.pool_size), tuple(layer.strides), layer.padding.upper(), first)
    kind = Kind.MAX_POOL if layer.pool_mode == "max" else Kind.AVG_POOL
    return tf.cast(emit(Pool(windows, kind), _wide(layer, inputs))[0], layer.compute_dtype)


def _adaptive_pool(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    """Gather each window's cells along a new axis, pad the shorter windows, and reduce that axis in one step."""
    first = layer.data_format == "channels_first"
    x = channels_last(inputs, first)
    _, *lengths, channels = x.shape
    counts = np.broadcast_to(layer.output_size, len(lengths))
    cells, inside = np.zeros((1, 1), int), np.ones((1, 1), bool)  # a row for each window
    for length, count in zip(lengths, counts, strict=True):
        starts, ends = np.arange(count) * length // count, -(-np.arange(1, count + 1) * length // count)
        here = starts[:, None] + np.arange((ends - starts).max())
        cells = np.kron(cells * length, np.ones_like(here)) + np.kron(np.ones_like(cells), np.minimum(here, length - 1))
        inside = np.kron(inside, here < ends[:, None])
    x, inside = tf.gather(tf.reshape(x, [-1, np.prod(lengths), channels]), cells, axis=1), inside[..., None]
    if isinstance(layer, _classes("AdaptiveMaxPooling{}D")):
        y = tf.reduce_max(tf.where(inside, x, x.dtype.min), 2)
    else:
        y = tf.reduce_sum(tf.where(inside, x, 0) / inside.sum(1, keepdims=True), 2)
    return channels_back(tf.reshape(y, [-1, *counts, channels]), first)


def _batch_norm(emit: Emit, layer: keras.Layer, inputs: Tensor, training: bool = False, mask: Tensor = None) -> Tensor:
    x, epsilon = _wide(layer, inputs), layer.epsilon
    if uses_batch_statistics(layer, training):
        return _instance_norm(emit, layer, x, mask)
    gamma = layer.gamma if layer.scale else tf.ones(layer.moving_mean.shape)
    beta = layer.beta if layer.center else tf.zeros(layer.moving_mean.shape)

    def scale(variance: Tensor, gamma: Tensor) -> Tensor:
        return tf.math.rsqrt(variance + epsilon) * gamma

    def shift(variance: Tensor, gamma: Tensor, mean: Tensor, beta: Tensor) -> Tensor:
        return beta - mean * scale(variance, gamma)

    weights = layer.moving_variance, gamma, layer.moving_mean, beta
    operands = stored(layer, *weights[:2], function=scale), stored(layer, *weights, function=shift)
    return as_dtype(emit(BatchNorm(layer.axis % x.shape.rank), x, *operands)[0], layer.compute_dtype)


def uses_batch_statistics(layer: keras.Layer, training: object) -> bool:
    """A frozen batch norm uses its stored statistics even in training."""
    return isinstance(layer, layers.BatchNormalization) and training is True and layer.trainable


def _instance_norm(emit: Emit, layer: keras.Layer, x: Tensor, mask: Tensor) -> Tensor:
    """A batch norm in training mode, as it runs on a batch of one sample."""
    channels = layer.axis % x.shape.rank
    positions = [axis for axis in range(1, x.shape.rank) if axis != channels]
    if mask is not None or not positions or getattr(layer, "renorm", False):
        refused = Refused(
            "is called with training=True, so it normalises by the statistics of the whole batch",
            "leave training=True out, so that it uses its stored statistics",
        )
        return as_dtype(emit(refused, x, outputs=[x])[0], layer.compute_dtype)
    shape = [length if axis == channels else 1 for axis, length in enumerate(x.shape)]
    return _normalise(emit, layer, x, positions, shape)


def _normalise(
    emit: Emit, layer: keras.Layer, x: Tensor, axes: list[int], shape: list[Length], centred: bool = True
) -> Tensor:
    """(x − mean) / deviation · gamma + beta, where gamma and beta broadcast once they have this shape."""
    scale = tf.math.rsqrt(tf.math.reduce_variance(x, axes, keepdims=True) + layer.epsilon)
    if layer.gamma is not None:
        scale *= tf.reshape(_wide(layer, layer.gamma), shape)
    shift = _wide(layer, 0) if layer.beta is None else tf.reshape(_wide(layer, layer.beta), shape)
    norm = Norm(tuple(axes) if centred else (), of_tokens=axes == [x.shape.rank - 1])
    return tf.cast(emit(norm, x, scale, shift)[0], layer.compute_dtype)


def _layer_norm(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    axes = sorted(int(axis) % inputs.shape.rank for axis in np.atleast_1d(layer.axis))
    shape = [length if axis in axes else 1 for axis, length in enumerate(inputs.shape)]
    return _normalise(emit, layer, _wide(layer, inputs), axes, shape, centred=not layer.rms_scaling)


def _group_norm(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    shape, axis = shape_of(inputs), layer.axis % inputs.shape.rank
    split = [layer.groups, shape[axis] // layer.groups]
    grouped = tf.reshape(_wide(layer, inputs), [*shape[:axis], *split, *shape[axis + 1 :]])
    axes = [other for other in range(1, len(shape) + 1) if other != axis]
    return tf.reshape(_normalise(emit, layer, grouped, axes, split + [1] * (len(shape) - axis - 1)), shape)


def _average(emit: Emit, layer: keras.Layer, inputs: list[Tensor]) -> Tensor:
    """One sum of scaled terms, so that a stabiliser meets the average itself."""
    rank = max(x.shape.rank for x in inputs)
    aligned = [x[(slice(None), *[None] * (rank - x.shape.rank))] if x.shape.rank < rank else x for x in inputs]
    return reduce(tf.add, [x / len(inputs) for x in aligned])


def _mel_spectrogram(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    """Each sample as if it were alone, where Keras cuts off the decibels below the loudest cell of the whole batch."""
    frames = layer.sequence_length, layer.sequence_stride, layer.fft_length
    real, imaginary = keras.ops.stft(_wide(layer, inputs), *frames, window=layer.window)
    power = tf.sqrt(tf.square(real) + tf.square(imaginary)) ** layer.mag_exp
    bands = layer.num_mel_bins, layer.fft_length // 2 + 1, layer.sampling_rate, layer.min_freq, layer.max_freq
    y = tf.tensordot(power, _wide(layer, layer.linear_to_mel_weight_matrix(*bands)), 1)
    if layer.power_to_db:
        # Cut off before the logarithm, which is then one activation, and has silence for its zero.
        lowest = tf.reduce_max(y, list(range(1, y.shape.rank)), keepdims=True) * 10 ** (-layer.top_db / 10)
        level = tf.math.log(tf.maximum(tf.maximum(y, lowest), layer.min_power))
        y = (level - float(np.log(max(abs(layer.ref_power), layer.min_power)))) * float(10 / np.log(10))
    return as_dtype(tf.linalg.matrix_transpose(y), layer.compute_dtype)


def _time_distributed(
    emit: Emit, layer: keras.Layer, inputs: Tensor, training: bool = False, mask: Tensor = None
) -> Tensor:
    """Fold time into the batch, where Keras would repeat the layer for every time step."""
    batch, steps, *rest = shape_of(inputs)
    options = {}
    if mask is not None and recurrent.takes(layer.layer.call, "mask"):
        options["mask"] = tf.reshape(mask, [-1, *shape_of(mask)[2:]])
    if recurrent.takes(layer.layer.call, "training"):
        options["training"] = training
    y = layer.layer.call(tf.reshape(inputs, [-1, *rest]), **options)
    return tf.reshape(y, [batch, steps, *shape_of(y)[1:]])


def _classes(pattern: str) -> tuple[type, ...]:
    names = (pattern.format(rank) for rank in (1, 2, 3))
    return tuple(getattr(layers, name) for name in names if hasattr(layers, name))


_REWRITES: dict[str, Callable[..., Nest]] = {
    "Dense": _dense,
    "EinsumDense": _einsum_dense,
    "Conv{}D": _convolution,
    "DepthwiseConv{}D": _depthwise,
    "SeparableConv{}D": _separable,
    "Conv{}DTranspose": _transposed,
    "MaxPooling{}D": _pool,
    "AveragePooling{}D": _pool,
    "AdaptiveMaxPooling{}D": _adaptive_pool,
    "AdaptiveAveragePooling{}D": _adaptive_pool,
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "GroupNormalization": _group_norm,
    "Average": _average,
    "MelSpectrogram": _mel_spectrogram,
    "TimeDistributed": _time_distributed,
    "Bidirectional": recurrent.bidirectional,
    **dict.fromkeys(("RNN", "SimpleRNN", "LSTM", "GRU", "ConvLSTM{}D"), recurrent.rnn),
}
_KNOWN = {known: rewrite for pattern, rewrite in _REWRITES.items() for known in _classes(pattern)}
