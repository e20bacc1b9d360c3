"""The tasks: which network learns which data, with which head."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import networks
import planted
from keras import KerasTensor
from numpy.random import Generator


@dataclass(frozen=True)
class Task:
    data: Callable[[Generator, int], planted.Samples]
    network: Callable[[KerasTensor], KerasTensor]
    head: Literal["softmax", "logits", "sigmoid", "regression"]
    scaling: Literal["Normalization", "Rescaling"] | None = None  # the model's first layer
    target: int = 1  # the class that has the cause, or the unit of a regression
    steps: int = 300


def regression(data: Callable, network: Callable, **options) -> Task:
    return Task(data, network, "regression", target=0, **options)


TASKS = {
    "lstm_one_lag": regression(planted.one_lag, networks.lstm, steps=800),
    "gru_one_variable": regression(planted.recent_wind, networks.gru, scaling="Normalization"),
    "tcn_distant_lags": regression(planted.distant_lags, networks.tcn),
    "stacked_lstm_plateau": Task(planted.plateau, networks.stacked_lstm, "softmax", steps=400),
    "bidirectional_lstm_dip": Task(planted.dip, networks.bidirectional_lstm, "sigmoid", steps=200),
    "conv_lstm_burst": Task(planted.burst, networks.conv_lstm, "logits", steps=200),
    "simple_rnn_spike": Task(planted.spike, networks.simple_rnn, "sigmoid"),
    "transformer_rise": Task(planted.rise_or_fall, networks.transformer, "softmax", steps=200),
    "conv1d_vibration": Task(planted.vibration, networks.deep_conv1d, "softmax"),
    "conv1d_level": Task(planted.raised_channel, networks.deep_conv1d, "softmax"),
    "eegnet_spindle": Task(planted.spindle, networks.eegnet, "softmax"),
    "gru_keyword": Task(planted.keyword, networks.embedding_gru, "sigmoid", steps=200),
    "conv1d_topic": Task(planted.topic, networks.embedding_conv1d, "logits", steps=200),
    "dna_motif": Task(planted.motif, networks.conv1d, "sigmoid", steps=400),
    "cnn_bright_mark": Task(planted.bright_mark_in_bytes, networks.flat_cnn, "logits", "Rescaling"),
    "cnn_dark_mark": Task(planted.dark_mark, networks.pooled_cnn, "softmax", steps=400),
    "cnn_mark_is_class_0": Task(planted.defect_is_class_0, networks.flat_cnn, "sigmoid", target=0),
    "cnn_colour": Task(planted.red_beside_green, networks.max_pooled_cnn, "softmax", steps=600),
    "cnn_night": Task(planted.night, networks.pooled_cnn, "softmax"),
    "resnet_background_colour": Task(planted.flat_colour, networks.resnet, "logits", steps=150),
    "sigmoid_cnn_mark": Task(planted.bright_mark, networks.sigmoid_cnn, "softmax", steps=1000),
    "tanh_cnn_mark": Task(planted.centred_bright_or_dark, networks.tanh_cnn, "softmax", steps=400),
    "squeeze_excite_mark": Task(planted.bright_mark_in_bytes, networks.squeeze_excite, "sigmoid", "Rescaling"),
    "resnet_mark": Task(planted.centred_bright_or_dark, networks.resnet, "logits", steps=150),
    "convmixer_dark_mark": Task(planted.centred_dark_mark, networks.convmixer, "softmax", steps=150),
    "fields_moist_patch": Task(planted.moist_patch, networks.pooled_cnn, "sigmoid", "Normalization", steps=200),
    "conv3d_lesion": Task(planted.lesion, networks.conv3d, "sigmoid"),
    "relu_table": regression(planted.score_from_a_column, networks.relu_mlp, scaling="Normalization"),
    "sigmoid_table": Task(planted.two_high_columns, networks.sigmoid_mlp, "sigmoid", "Normalization"),
    "tanh_table": Task(planted.one_high_one_low_column, networks.tanh_mlp, "softmax", "Normalization"),
}
