"""What the graph tells of an input's axes, against how each model was built."""

import keras
import numpy as np
import pytest
from keras import layers, ops

from lrp import Analyzer
from lrp._explain import Question, job_of
from tests.support.tiny import chain

FIRST = {"data_format": "channels_first"}
TIME_FIRST = ("signal", "time channel")
TIME_LAST = ("signal", "channel time")
ELECTRODES = ("signal", "channel time channel")
IMAGE = ("image", "height width channel")
VIDEO = ("video", "frame height width channel")


def each(layer):
    return layers.TimeDistributed(layer)


def dimension_shuffle(x):
    """As in an LSTM-FCN, whose recurrent branch steps along the variables."""
    branches = [layers.LSTM(2)(layers.Permute((2, 1))(x)), layers.Flatten()(layers.Conv1D(2, 3)(x))]
    return layers.Concatenate()(branches)


def first_column_embedded(x):
    return layers.Concatenate()([layers.Flatten()(layers.Embedding(5, 2)(x[:, :1])), x[:, 1:]])


# The shape of a sample, the first layers, and the kind and the axes.
CASES = {
    "lstm_of_many_variables": ((4, 200), lambda: [layers.Normalization(mean=0, variance=1), layers.GRU(2)], TIME_FIRST),
    "lstm_of_one_step": ((1, 200), lambda: [layers.GRU(2)], TIME_FIRST),
    "permuted_lstm": ((9, 5), lambda: [layers.Permute((2, 1)), layers.Bidirectional(layers.LSTM(2))], TIME_LAST),
    "conv1d_channels_first": ((9, 9), lambda: [layers.Conv1D(2, 3, **FIRST)], TIME_LAST),
    "kernel_as_long_as_the_window": ((5, 9), lambda: [layers.Conv1D(2, 5)], TIME_FIRST),
    "dimension_shuffle": ((8, 8), lambda: [dimension_shuffle], TIME_FIRST),
    "dense_at_each_step": ((3, 200), lambda: [layers.Dense(2)], TIME_FIRST),
    "dense_over_time": ((20, 20), lambda: [layers.Permute((2, 1)), layers.Dense(2)], TIME_FIRST),
    "flat_signal": ((20,), lambda: [layers.Reshape((20, 1)), layers.Conv1D(2, 3)], ("signal", "time")),
    "eegnet": ((6, 16, 1), lambda: [layers.Conv2D(2, (1, 5)), layers.DepthwiseConv2D((6, 1))], ELECTRODES),
    "spatial_filter_alone": ((6, 16, 1), lambda: [layers.Conv2D(2, (6, 1))], ELECTRODES),
    "eeg_channels_first": ((1, 6, 16), lambda: [layers.Conv2D(2, (1, 5), **FIRST)], ("signal", "channel channel time")),
    "eeg_reshaped_inside": ((20, 16), lambda: [lambda x: ops.expand_dims(x, -1), layers.Conv2D(2, (1, 5))], TIME_LAST),
    "filter_for_each_electrode": ((6, 16, 1), lambda: [each(layers.Conv1D(2, 3))], ELECTRODES),
    "image": ((8, 8, 3), lambda: [layers.Rescaling(2), layers.ZeroPadding2D(), layers.Conv2D(2, 3)], IMAGE),
    "factorised_image": ((6, 16, 1), lambda: [layers.Conv2D(2, (1, 3)), layers.Conv2D(2, (3, 1))], IMAGE),
    "pointwise_image": ((6, 16, 2), lambda: [layers.Conv2D(2, 1)], IMAGE),
    "image_read_by_rows": ((6, 8, 1), lambda: [layers.Conv2D(2, 3), layers.Reshape((4, 12)), layers.GRU(2)], IMAGE),
    "many_channels_first": ((9, 5, 5), lambda: [layers.Conv2D(2, 3, **FIRST)], ("image", "channel height width")),
    "volume": ((5, 5, 5, 1), lambda: [layers.Conv3D(2, 3)], ("volume", "i j k channel")),
    "thin_volume": ((3, 5, 5, 1), lambda: [layers.Conv3D(2, 3)], ("volume", "i j k channel")),
    "video": ((3, 5, 5, 3), lambda: [each(layers.Conv2D(2, 3)), each(layers.Flatten()), layers.Conv1D(2, 2)], VIDEO),
    "next_frame": ((3, 6, 6, 1), lambda: [layers.ConvLSTM2D(1, 3, return_sequences=True), layers.Conv3D(1, 2)], VIDEO),
    "video_channels_first": (
        (3, 2, 5, 5),
        lambda: [layers.ConvLSTM2D(1, 3, **FIRST)],
        ("video", "frame channel height width"),
    ),
    "flattened_frames": ((3, 4, 4, 3), lambda: [each(layers.Flatten()), layers.GRU(2)], VIDEO),
    "float_ids": ((5,), lambda: [layers.Embedding(5, 2), layers.Conv1D(2, 3)], ("text", "token")),
    "one_column_of_ids": ((5,), lambda: [first_column_embedded], ("table", "feature")),
    "table": ((5,), lambda: [layers.BatchNormalization()], ("table", "feature")),
    "flattened": ((6, 8), lambda: [], None),
    "cut_into_rows": ((16,), lambda: [layers.Reshape((4, 4, 1)), layers.Conv2D(2, 3)], None),
}


def found(model, x):
    layouts = job_of(Analyzer(model), x, Question.of()).layouts_in_graph().values()
    return [layout and (layout.kind, " ".join(layout.axes)) for layout in layouts]


@pytest.mark.thorough
@pytest.mark.parametrize("name", CASES)
def test_the_first_layers_tell_the_kind_and_the_axes(name):
    shape, first_layers, expected = CASES[name]
    model = chain(shape, *first_layers(), layers.Flatten(), layers.Dense(2))
    assert found(model, np.ones((1, *shape), "float32")) == [expected]


def test_lengths_need_not_be_known():
    model = chain((None, None, None, 3), each(layers.Conv2D(2, 3)), layers.GlobalAveragePooling3D(), layers.Dense(2))
    assert found(model, np.ones((1, 3, 5, 5, 3))) == [VIDEO]


def test_each_input_has_its_own():
    history, static = keras.Input((4, 30)), keras.Input((3,))
    joined = layers.Concatenate()([history, layers.RepeatVector(4)(static)])
    model = keras.Model([history, static], layers.Dense(1)(layers.GRU(2)(joined)))
    assert found(model, [np.ones((1, 4, 30)), np.ones((1, 3))]) == [TIME_FIRST, None]
