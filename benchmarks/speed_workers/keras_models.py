"""The architectures with random weights and no softmax. The four that the peers run build in Keras 2 as well."""

import keras
from cases import BATCHES, CLASSES, STACKS
from keras import layers

APPLICATIONS = {"vgg16": "VGG16", "resnet50": "ResNet50", "efficientnetb0": "EfficientNetB0"}


def build(name, shape=None):
    keras.utils.set_random_seed(0)
    if name in APPLICATIONS:
        return getattr(keras.applications, APPLICATIONS[name])(weights=None, classifier_activation=None)
    inputs = keras.Input(shape or BATCHES[name][1:])
    features = (
        _stack(inputs, *STACKS[name]) if name in STACKS else {"lstm": layers.LSTM(128), "vit": _vit}[name](inputs)
    )
    return keras.Model(inputs, layers.Dense(CLASSES)(features))


def _stack(x, kernel, widths):
    rank = len(x.shape) - 2
    for width in widths:
        x = getattr(layers, f"Conv{rank}D")(width, kernel, padding="same", activation="relu")(x)
        x = getattr(layers, f"MaxPooling{rank}D")(2)(x)
    return getattr(layers, f"GlobalAveragePooling{rank}D")()(x)


class _Positions(layers.Layer):
    def build(self, shape):
        self.table = self.add_weight(shape=shape[1:])

    def call(self, x):
        return x + self.table


def _vit(x, width=384, depth=12, heads=6):
    """The size of ViT-S/16."""
    x = _Positions()(layers.Reshape((-1, width))(layers.Conv2D(width, 16, 16)(x)))
    for _ in range(depth):
        normal = layers.LayerNormalization()(x)
        x = x + layers.MultiHeadAttention(heads, width // heads)(normal, normal)
        x = x + layers.Dense(width)(layers.Dense(4 * width, activation="gelu")(layers.LayerNormalization()(x)))
    return layers.GlobalAveragePooling1D()(layers.LayerNormalization()(x))
