"""Other methods that need no data but the sample. All explain the target's logit, where LRP starts too.

The gradient methods and occlusion are plain TensorFlow, so that no fault of `lrp` can flatter or harm them.
"""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from training import Case

import lrp

PATH_STEPS = 64


def logit_from(start: keras.KerasTensor, case: Case) -> Callable[[np.ndarray], tf.Tensor]:
    """The target's logit, as a function of the model's input or of a later value."""
    head = case.model.layers[-1]
    features = keras.Model(start, head.input)

    def logit(x: np.ndarray) -> tf.Tensor:
        logits = features(x) @ head.kernel + head.bias
        if head.activation is keras.activations.sigmoid:  # the logit of class 0 is the negative of the one unit
            logits = tf.concat([-logits, logits], axis=1)
        return logits[:, case.target]

    return logit


def input_times_mean_gradient(case: Case, fractions: np.ndarray) -> np.ndarray:
    """The gradient is taken at these fractions of the input. For token ids, the input is their embedding."""
    first = case.model.layers[1]
    has_tokens = isinstance(first, keras.layers.Embedding)
    x = first(case.x).numpy() if has_tokens else case.x
    logit = logit_from(first.output if has_tokens else case.model.input, case)
    points = tf.constant(np.concatenate([fraction * x for fraction in fractions]), tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(points)
        logits = logit(points)
    gradients = tape.gradient(logits, points).numpy().reshape(len(fractions), *x.shape)
    relevance = x * gradients.mean(axis=0)
    return relevance.sum(axis=-1) if has_tokens else relevance


def gradient_x_input(case: Case) -> np.ndarray:
    return input_times_mean_gradient(case, np.ones(1))


def integrated_gradients(case: Case) -> np.ndarray:
    return input_times_mean_gradient(case, (np.arange(PATH_STEPS) + 0.5) / PATH_STEPS)


def windows(shape: tuple[int, ...], width: int) -> np.ndarray:
    """A mask around each value of a sample. Each stays in one channel, column or token: the last axis."""
    *places, channel = np.indices(shape).reshape(len(shape), -1)
    masks = channel[:, None] == channel
    for place in places:
        masks &= np.abs(place[:, None] - place) <= width // 2
    return masks.reshape(-1, *shape)


def occlusion(case: Case, width: int) -> np.ndarray:
    """Each value gets the mean fall of the logit over the windows that set it to zero."""
    logit = logit_from(case.model.input, case)
    masks = windows(case.x.shape[1:], width)
    falls = [
        whole - logit(np.where(masks, 0, x)).numpy() for x, whole in zip(case.x, logit(case.x).numpy(), strict=True)
    ]
    return np.tensordot(falls, masks, axes=1) / masks.sum(axis=0)


def rival_maps(case: Case) -> dict[str, np.ndarray]:
    def explain(**options) -> np.ndarray:
        return lrp.explain(case.model, case.x, case.target, **options).relevance

    maps = {
        "deeplift": explain(baseline=0),
        "integrated_gradients": integrated_gradients(case),
        "gradient_x_input": gradient_x_input(case),
        "occlusion": occlusion(case, 1),
        "epsilon_plus": explain(rules="epsilon_plus"),
        "epsilon_gamma_box": explain(rules="epsilon_gamma_box"),
    }
    if case.x.ndim > 2:  # tables and token ids have no other axis for a window to span
        maps["occlusion_3_wide"] = occlusion(case, 3)
    return maps
