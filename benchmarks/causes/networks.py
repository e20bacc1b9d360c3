"""Small forms of the networks that people train. Each goes from the input to the features that the head reads."""

from keras import KerasTensor as Tensor
from keras import layers
from planted import VOCABULARY


def chain(x: Tensor, *steps: layers.Layer) -> Tensor:
    for step in steps:
        x = step(x)
    return x


def batch_norm() -> layers.Layer:
    return layers.BatchNormalization(momentum=0.9)  # training is too short for the default to settle


def lstm(x: Tensor) -> Tensor:
    return layers.LSTM(16)(x)


def gru(x: Tensor) -> Tensor:
    return chain(x, layers.GRU(16), layers.Dense(8, "relu"))


def stacked_lstm(x: Tensor) -> Tensor:
    return chain(x, layers.LSTM(12, return_sequences=True), layers.LSTM(12))


def bidirectional_lstm(x: Tensor) -> Tensor:
    return layers.Bidirectional(layers.LSTM(8))(x)


def conv_lstm(x: Tensor) -> Tensor:
    return chain(x, layers.Conv1D(12, 5, activation="relu"), layers.MaxPooling1D(3), layers.LSTM(12))


def simple_rnn(x: Tensor) -> Tensor:
    return layers.SimpleRNN(16)(x)


def embedding_gru(x: Tensor) -> Tensor:
    return chain(x, layers.Embedding(VOCABULARY, 8), layers.GRU(12))


def conv1d(x: Tensor) -> Tensor:
    return chain(x, layers.Conv1D(16, 7, activation="relu"), layers.GlobalMaxPooling1D(), layers.Dense(12, "relu"))


def embedding_conv1d(x: Tensor) -> Tensor:
    return chain(x, layers.Embedding(VOCABULARY, 8), layers.Conv1D(16, 3, activation="relu"), layers.GlobalMaxPool1D())


def deep_conv1d(x: Tensor) -> Tensor:
    x = chain(x, layers.Conv1D(12, 5, activation="relu"), layers.MaxPooling1D())
    return chain(x, layers.Conv1D(12, 3, activation="relu"), layers.GlobalAveragePooling1D())


def transformer(x: Tensor) -> Tensor:
    x = layers.Dense(16)(x)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x))
    x = layers.LayerNormalization()(x + chain(x, layers.Dense(24, "gelu"), layers.Dense(16)))
    return layers.GlobalAveragePooling1D()(x)


def tcn(x: Tensor) -> Tensor:
    x = layers.Conv1D(12, 1)(x)
    for rate in (1, 2, 4):
        x = x + layers.Conv1D(12, 3, padding="causal", dilation_rate=rate, activation="relu")(x)
    return x[:, -1]


def eegnet(x: Tensor) -> Tensor:
    electrodes = x.shape[1]
    x = chain(x, layers.Conv2D(4, (1, 9), padding="same", use_bias=False), batch_norm())
    x = chain(x, layers.DepthwiseConv2D((electrodes, 1), depth_multiplier=2, use_bias=False), batch_norm())
    x = chain(x, layers.ELU(), layers.AveragePooling2D((1, 4)), layers.Dropout(0.1))
    x = chain(x, layers.SeparableConv2D(8, (1, 3), padding="same", use_bias=False), batch_norm())
    return chain(x, layers.ELU(), layers.AveragePooling2D((1, 4)), layers.Flatten())


def flat_cnn(x: Tensor) -> Tensor:
    x = chain(x, layers.Conv2D(8, 3, padding="same", activation="relu"), layers.MaxPooling2D())
    x = chain(x, layers.Conv2D(12, 3, padding="same", activation="relu"), layers.MaxPooling2D())
    return chain(x, layers.Flatten(), layers.Dense(16, "relu"))


def pooled_cnn(x: Tensor) -> Tensor:
    x = chain(x, layers.Conv2D(8, 3, activation="relu"), layers.MaxPooling2D())
    return chain(x, layers.Conv2D(16, 3, activation="relu"), layers.GlobalAveragePooling2D())


def max_pooled_cnn(x: Tensor) -> Tensor:
    x = chain(x, layers.Conv2D(12, 3, strides=2, activation="relu"), layers.Conv2D(16, 3, activation="relu"))
    return layers.GlobalMaxPooling2D()(x)


def sigmoid_cnn(x: Tensor) -> Tensor:
    x = chain(x, layers.Conv2D(8, 3, activation="sigmoid"), layers.MaxPooling2D())
    return chain(x, layers.Conv2D(12, 3, activation="sigmoid"), layers.GlobalMaxPooling2D())


def tanh_cnn(x: Tensor) -> Tensor:
    x = chain(x, layers.Conv2D(6, 5, padding="same", activation="tanh"), layers.AveragePooling2D(2))
    x = chain(x, layers.Conv2D(12, 3, activation="tanh"), layers.AveragePooling2D(2))
    return chain(x, layers.Flatten(), layers.Dense(16, "tanh"))


def squeeze_excite(x: Tensor) -> Tensor:
    x = chain(x, layers.Conv2D(12, 3, strides=2, padding="same"), batch_norm(), layers.Activation("swish"))
    x = layers.DepthwiseConv2D(3, padding="same", activation="swish")(x)
    squeezed = layers.GlobalAveragePooling2D(keepdims=True)(x)
    gates = chain(squeezed, layers.Conv2D(4, 1, activation="swish"), layers.Conv2D(12, 1, activation="sigmoid"))
    return chain(x * gates, layers.Conv2D(12, 1, activation="swish"), layers.GlobalAveragePooling2D())


def resnet(x: Tensor) -> Tensor:
    def normed_conv(x: Tensor) -> Tensor:
        return chain(x, layers.Conv2D(8, 3, padding="same", use_bias=False), batch_norm())

    x = chain(normed_conv(x), layers.ReLU(), layers.MaxPooling2D(3, 2, padding="same"))
    for _ in range(2):
        branch = normed_conv(layers.ReLU()(normed_conv(x)))
        x = layers.ReLU()(x + branch)
    return layers.GlobalAveragePooling2D()(x)


def convmixer(x: Tensor) -> Tensor:
    x = chain(x, layers.Conv2D(12, 2, strides=2, activation="gelu"), batch_norm())
    for _ in range(2):
        x = x + chain(x, layers.DepthwiseConv2D(3, padding="same", activation="gelu"), batch_norm())
        x = chain(x, layers.Conv2D(12, 1, activation="gelu"), batch_norm())
    return layers.GlobalAveragePooling2D()(x)


def conv3d(x: Tensor) -> Tensor:
    x = chain(x, layers.Conv3D(6, 3, activation="relu"), layers.MaxPooling3D())
    return chain(x, layers.Conv3D(8, 2, activation="relu"), layers.GlobalAveragePooling3D())


def relu_mlp(x: Tensor) -> Tensor:
    return chain(x, layers.Dense(32, "relu"), layers.Dense(16, "relu"))


def sigmoid_mlp(x: Tensor) -> Tensor:
    return chain(x, layers.Dense(16, "sigmoid"), layers.Dense(8, "sigmoid"))


def tanh_mlp(x: Tensor) -> Tensor:
    return chain(x, layers.Dense(16, "tanh"), layers.Dense(8, "tanh"))
