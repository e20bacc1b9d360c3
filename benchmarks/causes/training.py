"""Train a task's model, and choose new samples on which its answer rests on the cause."""

from dataclasses import dataclass

import keras
import numpy as np
from planted import Samples
from tasks import TASKS, Task

BATCH = 32
LEARNT = 0.9  # the accuracy, or for a regression the share of the variance, that a model must reach on new data
FEWEST, MOST = 12, 24  # samples in a case


@dataclass(frozen=True)
class Case:
    model: keras.Model
    x: np.ndarray
    target: int
    cause: np.ndarray
    sign: np.ndarray  # 1 where the cause raises the explained output, and -1 where it lowers it


class NotLearnt(Exception):
    pass


def as_input(x: np.ndarray) -> np.ndarray:
    return x.astype("int32" if x.dtype.kind == "i" else "float32")


def build(task: Task, samples: Samples) -> keras.Model:
    x = as_input(samples.x)
    inputs = scaled = keras.Input(x.shape[1:], dtype=x.dtype.name)
    if task.scaling == "Rescaling":
        scaled = keras.layers.Rescaling(1 / 255)(inputs)
    if task.scaling == "Normalization":
        normalization = keras.layers.Normalization()
        normalization.adapt(x)
        scaled = normalization(inputs)

    classes = int(samples.y.max()) + 1
    units, activation, loss = {
        "softmax": (classes, "softmax", "sparse_categorical_crossentropy"),
        "logits": (classes, None, keras.losses.SparseCategoricalCrossentropy(from_logits=True)),
        "sigmoid": (1, "sigmoid", "binary_crossentropy"),
        "regression": (2, None, "mse"),
    }[task.head]
    model = keras.Model(inputs, keras.layers.Dense(units, activation)(task.network(scaled)))
    rate = keras.optimizers.schedules.CosineDecay(0.01, task.steps, alpha=0.1)
    model.compile(keras.optimizers.Adam(rate), loss, steps_per_execution=50, jit_compile=False)
    return model


def answers(task: Task, model: keras.Model, x: np.ndarray) -> np.ndarray:
    """The predicted class, or the value of a regression."""
    outputs = model(as_input(x)).numpy()
    if task.head == "regression":
        return outputs[:, task.target]
    if task.head == "sigmoid":
        return (outputs[:, 0] > 0.5).astype(int)
    return outputs.argmax(axis=1)


def train(name: str, seed: int) -> Case:
    task = TASKS[name]
    keras.utils.set_random_seed(seed)
    rng = np.random.default_rng([seed, *name.encode()])
    samples = task.data(rng, task.steps * BATCH)  # each is seen once, so none can be learnt by heart
    model = build(task, samples)
    model.fit(as_input(samples.x), samples.y, batch_size=BATCH, shuffle=False, verbose=0)

    new = task.data(rng, 300)
    answer = answers(task, model, new.x)
    answer_without = answers(task, model, new.without)
    if task.head == "regression":
        truth = new.y[:, task.target]
        quality = 1 - np.mean((answer - truth) ** 2) / truth.var()
        decisive = np.abs(answer - answer_without) > truth.std()
        sign = np.sign(answer - answer_without)
    else:
        quality = np.mean(answer == new.y)
        decisive = (new.y == task.target) & (answer == task.target) & (answer_without != task.target)
        sign = np.ones(len(answer))
    kept = np.flatnonzero(decisive)[:MOST]
    if not quality >= LEARNT or len(kept) < FEWEST:
        raise NotLearnt(
            f"With seed {seed}, {name} reached {quality:.2f} on new data, and the cause decides {decisive.sum()} "
            f"samples. It needs {LEARNT} and {FEWEST}. Give it more steps in tasks.py, or choose another seed."
        )
    return Case(model, as_input(new.x[kept]), task.target, new.cause[kept], sign[kept].astype("float32"))
