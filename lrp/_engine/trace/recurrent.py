"""Recurrent layers as one primitive each, with plain moves around it for direction, masks and what is returned."""

import inspect
from collections.abc import Callable

import keras
import tensorflow as tf
from keras import layers

from lrp._base.nest import Nest
from lrp._base.private_api import runs_on_cudnn
from lrp._base.tensors import Tensor, shape_of, work_dtype
from lrp._engine.graph.primitives import Recurrent
from lrp._engine.linear import cells
from lrp._engine.linear.convolution import Convolution
from lrp._engine.linear.dense import Matrix

# Applies a primitive to tensors.
Emit = Callable[..., list[Tensor]]

_CONV_LSTMS = (layers.ConvLSTM1D, layers.ConvLSTM2D, layers.ConvLSTM3D)
_NOT_ELEMENTWISE = ("softmax", "log_softmax", "sparsemax", "glu")


def takes(call: Callable[..., object], argument: str) -> bool:
    return argument in inspect.signature(call).parameters


def has_stock_cells(layer: keras.Layer, is_stock: Callable[[keras.Layer, type], bool]) -> bool:
    def stock(cell: keras.Layer) -> bool:
        bases = (layers.SimpleRNNCell, layers.LSTMCell, layers.GRUCell)
        known = isinstance(layer, _CONV_LSTMS) or any(isinstance(cell, base) and is_stock(cell, base) for base in bases)
        return (
            known
            and getattr(cell.activation, "__name__", type(cell.activation).__name__).lower() not in _NOT_ELEMENTWISE
        )

    return all(map(stock, _cells(layer)))


def rnn(
    emit: Emit,
    layer: keras.Layer,
    sequences: Tensor,
    initial_state: Nest = None,
    mask: Nest = None,
    training: bool = False,
) -> Nest:
    dtype = work_dtype(tf.as_dtype(layer.compute_dtype))
    first = getattr(layer, "data_format", None) == "channels_first"

    def channels(a: Tensor, source: int, target: int) -> Tensor:
        return keras.ops.moveaxis(a, source, target) if first else a

    x = channels(tf.cast(sequences, dtype), 2, -1)
    mask = keras.tree.flatten(mask)[0] if keras.tree.is_nested(mask) else mask
    valid = tf.ones(shape_of(x)[:2], tf.bool) if mask is None else tf.reshape(tf.cast(mask, tf.bool), shape_of(x)[:2])
    if layer.go_backwards:
        x, valid = tf.reverse(x, [1]), tf.reverse(valid, [1])
    given = (
        [] if initial_state is None else [channels(tf.cast(s, dtype), 1, -1) for s in keras.tree.flatten(initial_state)]
    )

    finals = []
    for keras_cell in _cells(layer):
        cell, weights = _convert(keras_cell, dtype)
        count = 2 if isinstance(cell, cells.LSTM) else 1
        initial, given = given[:count] or [_zero_state(cell, x, weights)] * count, given[count:]
        states = emit(Recurrent(cell), x, valid, *weights, *initial)
        last = [tf.cast(channels(state[:, -1], -1, 1), layer.compute_dtype) for state in states]
        x = states[0]
        finals.append(last)

    if mask is not None:
        x = cells.where_valid(_shown(layer, valid), x, 0)
    output = channels(x, -1, 2) if layer.return_sequences else channels(x[:, -1], -1, 1)
    output = tf.cast(output, layer.compute_dtype)
    if not layer.return_state:
        return output
    if len(finals) == 1:
        return (output, *finals[0])
    return (output, *(states if len(states) > 1 else states[0] for states in finals))


def bidirectional(
    emit: Emit,
    layer: keras.Layer,
    sequences: Tensor,
    initial_state: Nest = None,
    mask: Nest = None,
    training: bool = False,
) -> Nest:
    """As Keras does it, but never with the fused kernel that it would pick on a GPU."""
    half = len(initial_state) // 2 if initial_state is not None else 0
    starts = (initial_state[:half], initial_state[half:]) if half else (None, None)
    a, b = (
        inner(sequences, initial_state=start, **({"mask": mask} if takes(inner.call, "mask") else {}))
        for inner, start in zip((layer.forward_layer, layer.backward_layer), starts, strict=True)
    )
    states: tuple[Tensor, ...] = ()
    if layer.return_state:
        a, b, states = a[0], b[0], (*a[1:], *b[1:])
    a, b = tf.cast(a, layer.compute_dtype), tf.cast(b, layer.compute_dtype)
    if layer.return_sequences:
        b = tf.reverse(b, [1])
    if layer.merge_mode is None:
        return (a, b, *states)
    merge = {
        "concat": lambda a, b: tf.concat([a, b], -1),
        "sum": tf.add,
        "ave": lambda a, b: a / 2 + b / 2,
        "mul": tf.multiply,
    }
    output = merge[layer.merge_mode](a, b)
    return (output, *states) if layer.return_state else output


def _shown(layer: keras.Layer, valid: Tensor) -> Tensor:
    """The steps whose output is the state, and not zero. Those of a backward layer are reversed already."""
    # A masked step repeats the output before it, which is zero at the start whatever the initial state.
    begun = tf.cumsum(tf.cast(valid, tf.int32), 1) > 0
    in_loop = valid if layer.zero_output_for_mask else begun
    if layer.go_backwards or not runs_on_cudnn(layer):
        return in_loop
    # cuDNN takes only sequences that are padded at the end. It returns zeros there, or else the last state.
    is_taken = tf.reduce_all(valid[:, :-1] | ~valid[:, 1:], 1, keepdims=True)
    return tf.where(is_taken, valid if layer.return_sequences else begun, in_loop)


def _cells(layer: keras.Layer) -> list[keras.Layer]:
    return list(layer.cell.cells) if type(layer.cell) is layers.StackedRNNCells else [layer.cell]


def _convert(cell: keras.Layer, dtype: tf.DType) -> tuple[cells.Cell, cells.Weights]:
    kernel, recurrent_kernel = tf.cast(cell.kernel, dtype), tf.cast(cell.recurrent_kernel, dtype)
    reset_after = getattr(cell, "reset_after", False)
    bias = tf.zeros([2] * reset_after + [kernel.shape[-1]], dtype) if cell.bias is None else tf.cast(cell.bias, dtype)
    weights = cells.Weights(kernel, recurrent_kernel, bias)
    if isinstance(cell, layers.SimpleRNNCell):
        return cells.Cell(Matrix(), Matrix(), cell.activation), weights
    if isinstance(cell, layers.LSTMCell | layers.GRUCell):
        kind = cells.LSTM if isinstance(cell, layers.LSTMCell) else cells.GRU if reset_after else cells.ResetFirstGRU
        return kind(Matrix(), Matrix(), cell.activation, cell.recurrent_activation), weights
    size, ones = tuple(cell.kernel_size), (1,) * cell.rank
    inputs = Convolution(size, tuple(cell.strides), cell.padding.upper(), tuple(cell.dilation_rate))
    return cells.LSTM(
        inputs, Convolution(size, ones, "SAME", ones), cell.activation, cell.recurrent_activation
    ), weights


def _zero_state(cell: cells.Cell, x: Tensor, weights: cells.Weights) -> Tensor:
    batch, _, *frame = shape_of(x)
    positions = []
    if len(frame) > 1:
        positions = shape_of(cell.input_map.forward(tf.zeros([1, *frame], x.dtype), weights.kernel))[1:-1]
    return tf.zeros([batch, *positions, weights.recurrent_kernel.shape[-2]], x.dtype)
