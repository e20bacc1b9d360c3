"""What is timed, in terms that every library's environment can import."""

import numpy as np

# A batch of each model, channels last.
BATCHES = {
    "vgg16": (4, 224, 224, 3),
    "resnet50": (4, 224, 224, 3),
    "conv1d": (16, 5000, 12),
    "conv3d": (2, 64, 64, 64, 1),
    "efficientnetb0": (4, 224, 224, 3),
    "lstm": (16, 500, 12),
    "vit": (4, 224, 224, 3),
}
PEER_MODELS = ("vgg16", "resnet50", "conv1d", "conv3d")
# The kernel size and the widths of the blocks of convolution, ReLU and max pool. A mean and a dense layer follow.
STACKS = {"conv1d": (7, (32, 64, 64, 128, 128)), "conv3d": (3, (16, 32, 64, 64))}
CLASSES = 10
# The fewest passes through the layers that a map needs.
FLOORS = {"epsilon": 2, "epsilon_plus": 3, "epsilon_gamma_box": 3}
LOW, HIGH = -1.0, 1.0


def inputs(shape):
    return np.random.default_rng(0).uniform(LOW, HIGH, shape).astype("float32")
