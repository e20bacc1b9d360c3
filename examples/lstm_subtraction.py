"""Train an LSTM to subtract two marked numbers of a sequence, and see whether their relevance follows their values.

The task is after Arras et al. (2019), "Explaining and Interpreting LSTMs". Each step holds a number. At two steps, the
operands, it stands in the first channel; everywhere else it is a distraction in the second. The answer is the first
operand minus the second, so a faithful map gives the first its value, the second its negative, and the rest nothing.

Run it: python examples/lstm_subtraction.py
"""

import keras
import numpy as np
from keras import layers

import lrp

LENGTH = 10


def sequences(count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sequences, the positions of their two operands, and the operands."""
    numbers = random.uniform(0.5, 1, (count, LENGTH))
    positions = np.sort(random.random((count, LENGTH)).argsort(axis=1)[:, :2], axis=1)
    marked = (np.arange(LENGTH) == positions[..., None]).any(axis=1)
    x = np.stack([numbers * marked, numbers * ~marked], axis=-1).astype("float32")
    return x, positions, np.take_along_axis(numbers, positions, axis=1)


def train(random: np.random.Generator) -> keras.Model:
    """A single LSTM cell. One this small often gets stuck, so training starts afresh until it has learnt the task."""
    x, _, operands = sequences(10_000, random)
    for _ in range(20):
        model = keras.Sequential([keras.Input((LENGTH, 2)), layers.LSTM(1), layers.Dense(1, use_bias=False)])
        schedule = keras.optimizers.schedules.CosineDecay(0.05, 3000)
        model.compile(keras.optimizers.Adam(schedule), "mse", steps_per_execution=100)
        history = model.fit(x, operands[:, 0] - operands[:, 1], batch_size=100, epochs=30, verbose=0).history
        print(f"Mean squared error: {history['loss'][-1]:.1e}")
        if history["loss"][-1] < 1e-4:
            return model
    raise SystemExit("No start learnt the task. Try another seed.")


def main() -> None:
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    model = train(random)
    x, positions, operands = sequences(2_500, random)

    per_step = lrp.explain(model, x).relevance.sum(axis=-1)

    relevance = np.take_along_axis(per_step, positions, axis=1)
    for index, name in enumerate(["first", "second"]):
        correlation = np.corrcoef(operands[:, index], relevance[:, index])[0, 1]
        print(f"Correlation of the {name} operand with its relevance: {correlation:+.3f}")
    share = np.abs(relevance).sum(axis=1) / np.abs(per_step).sum(axis=1)
    print(f"Share of the absolute relevance on the two operands: {share.mean():.1%}")


if __name__ == "__main__":
    main()
