"""Rewrite each recurrent layer as one primitive, with plain moves around it for direction, masks and outputs."""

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

# `emit(primitive, *operands)` applies a primitive and returns its outputs. While tracing, it also records that.
Emit = Callable[..., list[Tensor]]

_PLAIN_CELLS = (layers.SimpleRNNCell, layers.LSTMCell, layers.GRUCell)
_CONV_LSTMS = (layers.ConvLSTM1D, layers.ConvLSTM2D, layers.ConvLSTM3D)
_NOT_ELEMENTWISE = ("softmax", "log_softmax", "sparsemax", "glu")
# How `Bidirectional` joins its two directions, by its `merge_mode`.
_MERGES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "concat": lambda a, b: tf.concat([a, b], -1),
    "sum": tf.add,
    "ave": lambda a, b: a / 2 + b / 2,
    "mul": tf.multiply,
}


def takes(call: Callable[..., object], argument: str) -> bool:
    """Tell whether a function has a parameter of this name."""
    return argument in inspect.signature(call).parameters


def has_stock_cells(layer: keras.Layer, is_stock: Callable[[keras.Layer, type], bool]) -> bool:
    """Tell whether all cells of a recurrent layer are Keras's own, with an element-wise activation."""
    for cell in _cells(layer):
        is_plain_cell = any(isinstance(cell, base) and is_stock(cell, base) for base in _PLAIN_CELLS)
        if not is_plain_cell and not isinstance(layer, _CONV_LSTMS):
            return False
        activation_name = getattr(cell.activation, "__name__", type(cell.activation).__name__)
        if activation_name.lower() in _NOT_ELEMENTWISE:
            return False
    return True


def rnn(
    emit: Emit,
    layer: keras.Layer,
    sequences: Tensor,
    initial_state: Nest = None,
    mask: Nest = None,
    training: bool = False,
) -> Nest:
    """Emit a primitive for each of the layer's cells, and return what the layer's own call would."""
    dtype = work_dtype(tf.as_dtype(layer.compute_dtype))
    channels_first = getattr(layer, "data_format", None) == "channels_first"

    def move_channels(a: Tensor, source: int, target: int) -> Tensor:
        """Move the channels of a layer that has them first, since the cells need them last."""
        return keras.ops.moveaxis(a, source, target) if channels_first else a

    x = move_channels(tf.cast(sequences, dtype), 2, -1)
    if keras.tree.is_nested(mask):
        mask = keras.tree.flatten(mask)[0]
    valid = _valid_steps(x, mask)
    if layer.go_backwards:
        x = tf.reverse(x, [1])
        valid = tf.reverse(valid, [1])
    given_states = []
    if initial_state is not None:
        given_states = [move_channels(tf.cast(state, dtype), 1, -1) for state in keras.tree.flatten(initial_state)]

    final_states = []  # a list for each cell
    for keras_cell in _cells(layer):
        cell = _as_cell(keras_cell)
        weights = _weights(keras_cell, dtype)
        state_count = 2 if isinstance(cell, cells.LSTM) else 1
        if given_states:
            initial = given_states[:state_count]
            given_states = given_states[state_count:]
        else:
            initial = [_zero_state(cell, x, weights)] * state_count
        states = emit(Recurrent(cell), x, valid, *weights, *initial)
        final_states.append([tf.cast(move_channels(state[:, -1], -1, 1), layer.compute_dtype) for state in states])
        x = states[0]  # the hidden state, which the next cell reads

    if mask is not None:
        x = cells.where_valid(_steps_with_output(layer, valid), x, 0)
    output = move_channels(x, -1, 2) if layer.return_sequences else move_channels(x[:, -1], -1, 1)
    output = tf.cast(output, layer.compute_dtype)
    if not layer.return_state:
        return output
    if len(final_states) == 1:
        return (output, *final_states[0])
    # Of stacked cells, Keras returns an entry for each: its only state, or the list of its states.
    return (output, *(states if len(states) > 1 else states[0] for states in final_states))


def _valid_steps(x: Tensor, mask: Tensor | None) -> Tensor:
    """Return for each sample and step whether it is real, which all are without a mask."""
    batch_and_steps = shape_of(x)[:2]
    if mask is None:
        return tf.ones(batch_and_steps, tf.bool)
    return tf.reshape(tf.cast(mask, tf.bool), batch_and_steps)


def bidirectional(
    emit: Emit,
    layer: keras.Layer,
    sequences: Tensor,
    initial_state: Nest = None,
    mask: Nest = None,
    training: bool = False,
) -> Nest:
    """Run both directions as Keras does, but never with the fused kernel that it would pick on a GPU."""

    def run(direction: keras.Layer, start: Nest) -> tuple[Tensor, list[Tensor]]:
        """Return the output of one direction, and its final states if the layer returns them."""
        options = {"mask": mask} if takes(direction.call, "mask") else {}
        results = direction(sequences, initial_state=start, **options)
        if not layer.return_state:
            return results, []
        output, *states = results
        return output, states

    half = 0 if initial_state is None else len(initial_state) // 2
    forward, forward_states = run(layer.forward_layer, initial_state[:half] if half else None)
    backward, backward_states = run(layer.backward_layer, initial_state[half:] if half else None)
    states = [*forward_states, *backward_states]
    forward = tf.cast(forward, layer.compute_dtype)
    backward = tf.cast(backward, layer.compute_dtype)
    if layer.return_sequences:
        backward = tf.reverse(backward, [1])
    if layer.merge_mode is None:
        return (forward, backward, *states)
    output = _MERGES[layer.merge_mode](forward, backward)
    return (output, *states) if layer.return_state else output


def _steps_with_output(layer: keras.Layer, valid: Tensor) -> Tensor:
    """Mark the steps whose output is the state, and not zero. A backward layer's are reversed already."""
    # A masked step repeats the output before it, which is zero at the start whatever the initial state.
    begun = tf.cumsum(tf.cast(valid, tf.int32), 1) > 0
    in_loop = valid if layer.zero_output_for_mask else begun
    if layer.go_backwards or not runs_on_cudnn(layer):
        return in_loop
    # cuDNN takes only sequences that are padded at the end. It returns zeros there, or else the last state.
    cudnn_takes_it = tf.reduce_all(valid[:, :-1] | ~valid[:, 1:], 1, keepdims=True)
    return tf.where(cudnn_takes_it, valid if layer.return_sequences else begun, in_loop)


def _cells(layer: keras.Layer) -> list[keras.Layer]:
    return list(layer.cell.cells) if type(layer.cell) is layers.StackedRNNCells else [layer.cell]


def _weights(cell: keras.Layer, dtype: tf.DType) -> cells.CellWeights:
    """Return the weights of one of Keras's cells, with zeros if it has no bias."""
    kernel = tf.cast(cell.kernel, dtype)
    recurrent_kernel = tf.cast(cell.recurrent_kernel, dtype)
    if cell.bias is not None:
        bias = tf.cast(cell.bias, dtype)
    elif getattr(cell, "reset_after", False):  # such a GRU has one bias for its input and one for its state
        bias = tf.zeros([2, kernel.shape[-1]], dtype)
    else:
        bias = tf.zeros([kernel.shape[-1]], dtype)
    return cells.CellWeights(kernel, recurrent_kernel, bias)


def _as_cell(cell: keras.Layer) -> cells.Cell:
    """Return our own form of one of Keras's cells."""
    if isinstance(cell, layers.SimpleRNNCell):
        return cells.Cell(Matrix(), Matrix(), cell.activation)
    if isinstance(cell, layers.LSTMCell):
        return cells.LSTM(Matrix(), Matrix(), cell.activation, cell.recurrent_activation)
    if isinstance(cell, layers.GRUCell):
        gru = cells.GRU if cell.reset_after else cells.ResetFirstGRU
        return gru(Matrix(), Matrix(), cell.activation, cell.recurrent_activation)
    # What is left is the cell of a convolutional LSTM.
    size = tuple(cell.kernel_size)
    ones = (1,) * cell.rank
    input_map = Convolution(
        size, strides=tuple(cell.strides), padding=cell.padding.upper(), dilations=tuple(cell.dilation_rate)
    )
    state_map = Convolution(size, strides=ones, padding="SAME", dilations=ones)
    return cells.LSTM(input_map, state_map, cell.activation, cell.recurrent_activation)


def _zero_state(cell: cells.Cell, x: Tensor, weights: cells.CellWeights) -> Tensor:
    batch, _, *frame = shape_of(x)
    positions = []
    if len(frame) > 1:  # a convolutional cell has a state at each position that its input map makes
        positions = shape_of(cell.input_map.forward(tf.zeros([1, *frame], x.dtype), weights.kernel))[1:-1]
    return tf.zeros([batch, *positions, weights.recurrent_kernel.shape[-2]], x.dtype)
