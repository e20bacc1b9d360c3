"""Rewrite Keras's dense layers, convolutions, pools, norms and a few others as primitives.

Each rewrite takes `emit`, the layer, and the arguments of the layer's `call`, and returns what that call would.
"""

from functools import reduce

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from lrp._base.kinds import Kind
from lrp._base.tensors import Length, Tensor, along, as_dtype, shape_of, work_dtype
from lrp._engine.graph.primitives import BatchNorm, LinearLayer, Norm, Pool, Refused
from lrp._engine.linear.base import LinearMap, channels_back, channels_last
from lrp._engine.linear.convolution import Convolution, Transposed
from lrp._engine.linear.dense import Einsum, Matrix
from lrp._engine.linear.pooling import Windows
from lrp._engine.trace.recurrent import Emit, takes
from lrp._engine.trace.stored import as_tensor, stored

_TRIAL_LENGTH = 64  # of an input for which a transposed convolution is asked its output shape


def _in_work_dtype(layer: keras.Layer, x: Tensor) -> Tensor:
    """Cast x to the dtype in which we compute this layer, which is never half precision."""
    return as_dtype(x, work_dtype(tf.as_dtype(layer.compute_dtype)))


def _weighted(
    emit: Emit, layer: keras.Layer, x: Tensor, linear_map: LinearMap, *, kernel: Tensor, kind: Kind, label: str
) -> Tensor:
    """Apply the linear map with this kernel, and then the layer's bias and activation."""
    bias = []  # the optional last operand
    if layer.bias is not None:
        b = stored(layer, layer.bias)
        if getattr(layer, "data_format", None) == "channels_first":
            b = along(as_tensor(b), 1, x.shape.rank)
        bias.append(b)
    (z,) = emit(LinearLayer(linear_map, kind, label), _in_work_dtype(layer, x), stored(layer, kernel), *bias)
    z = as_dtype(z, layer.compute_dtype)
    return z if layer.activation is None else layer.activation(z)


def dense(emit: Emit, layer: keras.Layer, inputs: Tensor, training: bool = False) -> Tensor:
    return _weighted(emit, layer, inputs, Matrix(), kernel=layer.kernel, kind=Kind.DENSE, label="dense")


def einsum_dense(emit: Emit, layer: keras.Layer, inputs: Tensor, training: bool = False) -> Tensor:
    einsum = Einsum(layer.equation.replace(" ", ""))
    return _weighted(emit, layer, inputs, einsum, kernel=layer.kernel, kind=Kind.DENSE, label="dense")


def _geometry(layer: keras.Layer, depthwise: bool = False) -> Convolution:
    """Read how a convolutional layer moves its kernel."""
    return Convolution(
        size=tuple(layer.kernel_size),
        strides=tuple(layer.strides),
        padding=layer.padding.upper(),
        dilations=tuple(layer.dilation_rate),
        channels_first=layer.data_format == "channels_first",
        depthwise=depthwise,
    )


def convolution(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    return _weighted(emit, layer, inputs, _geometry(layer), kernel=layer.kernel, kind=Kind.CONV, label="conv")


def depthwise_convolution(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    depthwise = _geometry(layer, depthwise=True)
    return _weighted(emit, layer, inputs, depthwise, kernel=layer.kernel, kind=Kind.CONV, label="conv")


def separable_convolution(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    """Emit two linear layers: a depthwise convolution, and then one of size 1 that mixes the channels."""
    depthwise = _geometry(layer, depthwise=True)
    ones = (1,) * len(depthwise.size)
    pointwise = Convolution(
        ones, strides=ones, padding="VALID", dilations=ones, channels_first=depthwise.channels_first
    )
    x = _in_work_dtype(layer, inputs)
    (x,) = emit(LinearLayer(depthwise, Kind.CONV, "depthwise"), x, stored(layer, layer.depthwise_kernel))
    return _weighted(emit, layer, x, pointwise, kernel=layer.pointwise_kernel, kind=Kind.CONV, label="pointwise")


def transposed_convolution(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    geometry = _geometry(layer)
    rank = inputs.shape.rank
    spatial_axes = range(2, rank) if geometry.channels_first else range(1, rank - 1)
    strides = dict(zip(spatial_axes, geometry.strides, strict=True))
    # An output length is stride × the input length plus a constant, which any one size reveals.
    trial_input = [_TRIAL_LENGTH if axis in spatial_axes else length for axis, length in enumerate(inputs.shape)]
    trial_output = layer.compute_output_shape(trial_input)

    def output_shape(x: Tensor) -> list[Length]:
        lengths = shape_of(x)
        shape = [lengths[0], *trial_output[1:]]
        for axis, stride in strides.items():
            shape[axis] = trial_output[axis] + (lengths[axis] - _TRIAL_LENGTH) * stride
        return shape

    transposed = Transposed(geometry, output_shape)
    return _weighted(emit, layer, inputs, transposed, kernel=layer.kernel, kind=Kind.CONV, label="conv")


def pool(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    channels_first = layer.data_format == "channels_first"
    windows = Windows(tuple(layer.pool_size), tuple(layer.strides), layer.padding.upper(), channels_first)
    kind = Kind.MAX_POOL if layer.pool_mode == "max" else Kind.AVG_POOL
    (y,) = emit(Pool(windows, kind), _in_work_dtype(layer, inputs))
    return tf.cast(y, layer.compute_dtype)


def adaptive_max_pool(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    return _adaptive_pool(layer, inputs, Kind.MAX_POOL)


def adaptive_average_pool(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    return _adaptive_pool(layer, inputs, Kind.AVG_POOL)


def _adaptive_pool(layer: keras.Layer, inputs: Tensor, kind: Kind) -> Tensor:
    """Gather each window's cells along a new axis, pad the shorter windows, and reduce that axis in one step."""
    channels_first = layer.data_format == "channels_first"
    x = channels_last(inputs, channels_first)
    _, *lengths, channels = x.shape
    counts = np.broadcast_to(layer.output_size, len(lengths))
    cells, inside = _adaptive_windows(lengths, counts)
    inside = inside[..., None]  # the same for all channels
    windows = tf.gather(tf.reshape(x, [-1, np.prod(lengths), channels]), cells, axis=1)
    if kind is Kind.MAX_POOL:
        y = tf.reduce_max(tf.where(inside, windows, windows.dtype.min), axis=2)
    else:
        y = tf.reduce_sum(tf.where(inside, windows, 0) / inside.sum(1, keepdims=True), axis=2)
    return channels_back(tf.reshape(y, [-1, *counts, channels]), channels_first)


def _adaptive_windows(lengths: list[int], counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut axes of these lengths into `counts` windows, and return two tables with a row for each window.

    The first has the window's cells, as indices into the flattened input. All rows are as long as the largest window,
    so the second says which of them really lie inside.
    """
    cells = np.zeros((1, 1), int)
    inside = np.ones((1, 1), bool)
    for length, count in zip(lengths, counts, strict=True):
        starts = np.arange(count) * length // count
        ends = (np.arange(1, count + 1) * length + count - 1) // count  # rounded up
        positions = starts[:, None] + np.arange((ends - starts).max())
        # A Kronecker product pairs each window and cell of the earlier axes with each of this axis.
        offsets_of_earlier_axes = np.kron(cells * length, np.ones_like(positions))
        offsets_on_this_axis = np.kron(np.ones_like(cells), np.minimum(positions, length - 1))
        cells = offsets_of_earlier_axes + offsets_on_this_axis
        inside = np.kron(inside, positions < ends[:, None])
    return cells, inside


def batch_norm(emit: Emit, layer: keras.Layer, inputs: Tensor, training: bool = False, mask: Tensor = None) -> Tensor:
    """Emit the scale and the shift that follow from the layer's stored statistics."""
    x = _in_work_dtype(layer, inputs)
    epsilon = layer.epsilon
    if uses_batch_statistics(layer, training):
        return _instance_norm(emit, layer, x, mask)
    gamma = layer.gamma if layer.scale else tf.ones(layer.moving_mean.shape)
    beta = layer.beta if layer.center else tf.zeros(layer.moving_mean.shape)

    def scale(variance: Tensor, gamma: Tensor) -> Tensor:
        return tf.math.rsqrt(variance + epsilon) * gamma

    def shift(variance: Tensor, gamma: Tensor, mean: Tensor, beta: Tensor) -> Tensor:
        return beta - mean * scale(variance, gamma)

    scales = stored(layer, layer.moving_variance, gamma, function=scale)
    shifts = stored(layer, layer.moving_variance, gamma, layer.moving_mean, beta, function=shift)
    (y,) = emit(BatchNorm(layer.axis % x.shape.rank), x, scales, shifts)
    return as_dtype(y, layer.compute_dtype)


def uses_batch_statistics(layer: keras.Layer, training: object) -> bool:
    """Tell whether this is a batch norm that normalises by the statistics of its batch.

    A frozen batch norm uses its stored statistics even in training.
    """
    return isinstance(layer, layers.BatchNormalization) and training is True and layer.trainable


def _instance_norm(emit: Emit, layer: keras.Layer, x: Tensor, mask: Tensor) -> Tensor:
    """Emit a batch norm in training mode, as it runs on a batch of one sample."""
    channels = layer.axis % x.shape.rank
    positions = [axis for axis in range(1, x.shape.rank) if axis != channels]
    if mask is not None or not positions or getattr(layer, "renorm", False):
        refused = Refused(
            "is called with training=True, so it normalises by the statistics of the whole batch",
            "leave training=True out, so that it uses its stored statistics",
        )
        (y,) = emit(refused, x, outputs=[x])
        return as_dtype(y, layer.compute_dtype)
    shape = [length if axis == channels else 1 for axis, length in enumerate(x.shape)]
    return _normalise(emit, layer, x, axes=positions, shape=shape)


def _normalise(
    emit: Emit, layer: keras.Layer, x: Tensor, *, axes: list[int], shape: list[Length], centred: bool = True
) -> Tensor:
    """Emit (x − mean) / deviation · gamma + beta, where gamma and beta broadcast once they have this shape."""
    scale = tf.math.rsqrt(tf.math.reduce_variance(x, axes, keepdims=True) + layer.epsilon)
    if layer.gamma is not None:
        scale *= tf.reshape(_in_work_dtype(layer, layer.gamma), shape)
    shift = _in_work_dtype(layer, 0) if layer.beta is None else tf.reshape(_in_work_dtype(layer, layer.beta), shape)
    norm = Norm(tuple(axes) if centred else (), of_tokens=axes == [x.shape.rank - 1])
    (y,) = emit(norm, x, scale, shift)
    return tf.cast(y, layer.compute_dtype)


def layer_norm(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    axes = sorted(int(axis) % inputs.shape.rank for axis in np.atleast_1d(layer.axis))
    shape = [length if axis in axes else 1 for axis, length in enumerate(inputs.shape)]
    return _normalise(emit, layer, _in_work_dtype(layer, inputs), axes=axes, shape=shape, centred=not layer.rms_scaling)


def group_norm(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    """Split the channels into groups, and normalise over all axes but those of the batch and the groups."""
    shape = shape_of(inputs)
    axis = layer.axis % inputs.shape.rank
    split = [layer.groups, shape[axis] // layer.groups]
    grouped = tf.reshape(_in_work_dtype(layer, inputs), [*shape[:axis], *split, *shape[axis + 1 :]])
    axes = [other for other in range(1, len(shape) + 1) if other != axis]
    weight_shape = split + [1] * (len(shape) - axis - 1)
    return tf.reshape(_normalise(emit, layer, grouped, axes=axes, shape=weight_shape), shape)


def average(emit: Emit, layer: keras.Layer, inputs: list[Tensor]) -> Tensor:
    """Write the average as one sum of scaled inputs, so that a stabiliser meets the average itself."""
    rank = max(x.shape.rank for x in inputs)
    aligned = []
    for x in inputs:
        if x.shape.rank < rank:  # Keras then inserts axes after the batch
            new_axes = [tf.newaxis] * (rank - x.shape.rank)
            x = x[(slice(None), *new_axes)]
        aligned.append(x)
    return reduce(tf.add, [x / len(inputs) for x in aligned])


def mel_spectrogram(emit: Emit, layer: keras.Layer, inputs: Tensor) -> Tensor:
    """Compute each sample as if it were alone. Keras cuts off the decibels below the loudest cell of the batch."""
    real, imaginary = keras.ops.stft(
        _in_work_dtype(layer, inputs),
        sequence_length=layer.sequence_length,
        sequence_stride=layer.sequence_stride,
        fft_length=layer.fft_length,
        window=layer.window,
    )
    power = tf.sqrt(tf.square(real) + tf.square(imaginary)) ** layer.mag_exp
    to_mel = layer.linear_to_mel_weight_matrix(
        num_mel_bins=layer.num_mel_bins,
        num_spectrogram_bins=layer.fft_length // 2 + 1,
        sampling_rate=layer.sampling_rate,
        lower_edge_hertz=layer.min_freq,
        upper_edge_hertz=layer.max_freq,
    )
    y = tf.tensordot(power, _in_work_dtype(layer, to_mel), 1)
    if layer.power_to_db:
        # Cut off before the logarithm, which is then one activation, and has silence for its zero.
        loudest = tf.reduce_max(y, list(range(1, y.shape.rank)), keepdims=True)
        lowest = loudest * 10 ** (-layer.top_db / 10)
        log_power = tf.math.log(tf.maximum(tf.maximum(y, lowest), layer.min_power))
        log_reference = float(np.log(max(abs(layer.ref_power), layer.min_power)))
        y = (log_power - log_reference) * float(10 / np.log(10))
    return as_dtype(tf.linalg.matrix_transpose(y), layer.compute_dtype)


def time_distributed(
    emit: Emit, layer: keras.Layer, inputs: Tensor, training: bool = False, mask: Tensor = None
) -> Tensor:
    """Fold time into the batch, where Keras would repeat the layer for every time step."""
    batch, steps, *rest = shape_of(inputs)
    options = {}
    if mask is not None and takes(layer.layer.call, "mask"):
        options["mask"] = tf.reshape(mask, [-1, *shape_of(mask)[2:]])
    if takes(layer.layer.call, "training"):
        options["training"] = training
    y = layer.layer.call(tf.reshape(inputs, [-1, *rest]), **options)
    return tf.reshape(y, [batch, steps, *shape_of(y)[1:]])
