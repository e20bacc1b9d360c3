"""Measure how much of an autoencoder's error is blamed on the sensor that really failed.

    python benchmarks/anomalies.py [--seed 1]

It trains three autoencoders on twelve made-up sensors, plants one fault in each test window, and prints the share of
each map's absolute relevance that lies on the broken sensor. The default was chosen on seed 0.
"""

import argparse

import keras
import numpy as np
from keras import layers

import lrp

STEPS = 32
SENSORS = 12
SOURCES = 3
FAULTS = ("spike", "drop-out", "stuck")


class Plant:
    """A Plant's sensors each read their own level, a mixture of a few slow swings, and noise."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.mixture = self.random.normal(size=(SOURCES, SENSORS))
        self.mixture /= np.linalg.norm(self.mixture, axis=0)
        self.levels = self.random.uniform(2, 4, SENSORS)

    def healthy(self, count):
        periods = self.random.uniform(20, 60, (count, 1, SOURCES))
        phases = self.random.uniform(0, 2 * np.pi, (count, 1, SOURCES))
        swings = np.sin(2 * np.pi * np.arange(STEPS)[:, None] / periods + phases)
        noise = 0.05 * self.random.normal(size=(count, STEPS, SENSORS))
        return (self.levels + swings @ self.mixture + noise).astype("float32")

    def broken(self, count, fault):
        """Return windows, and the sensor that fails in each."""
        windows = self.healthy(count)
        sensors = self.random.integers(SENSORS, size=count)
        for window, sensor, start in zip(windows, sensors, self.random.integers(4, 16, count), strict=True):
            if fault == "spike":
                window[start : start + 2, sensor] += self.random.choice([-3, 3])
            elif fault == "drop-out":
                window[start : start + 12, sensor] = 0
            else:
                window[start:, sensor] = window[start, sensor]
        return windows, sensors


def hidden_layers(kind):
    if kind == "Dense":
        return [layers.Dense(16, "tanh"), layers.Dense(4), layers.Dense(16, "tanh")]
    if kind == "Conv1D":
        return [
            layers.Conv1D(16, 5, 2, "same", activation="relu"),
            layers.Conv1D(4, 5, 2, "same"),
            layers.Conv1DTranspose(16, 5, 2, "same", activation="relu"),
            layers.Conv1DTranspose(16, 5, 2, "same", activation="relu"),
        ]
    return [layers.LSTM(24), layers.RepeatVector(STEPS), layers.LSTM(24, return_sequences=True)]


def trained(kind, plant):
    centre = layers.Rescaling(1, -plant.levels)
    output = layers.Dense(SENSORS, bias_initializer=keras.initializers.Constant(3))
    model = keras.Sequential([keras.Input((STEPS, SENSORS)), centre, *hidden_layers(kind), output])
    epochs = 40 if kind == "LSTM" else 15
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(2e-2, 32 * epochs)), "mse")
    windows = plant.healthy(2048)
    model.fit(windows, windows, batch_size=64, epochs=epochs, verbose=0)
    return model


def share_on(sensors, relevance):
    by_sensor = abs(relevance).sum(axis=1)
    return np.mean(by_sensor[np.arange(len(sensors)), sensors] / by_sensor.sum(axis=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    keras.utils.set_random_seed(seed)
    plant = Plant(seed)
    error = lrp.targets.reconstruction_error()
    print("| Model | Fault | Squared residual | Against the plain reconstruction | `reconstruction_error()` |")
    print("|---|---|---|---|---|")
    for kind in ("Dense", "Conv1D", "LSTM"):
        model = trained(kind, plant)
        analyzer = lrp.Analyzer(model)
        for fault in FAULTS:
            windows, sensors = plant.broken(100, fault)
            reconstruction = model.predict(windows, verbose=0)
            maps = [
                (windows - reconstruction) ** 2,
                analyzer.explain(windows, error, baseline=reconstruction).relevance,
                analyzer.explain(windows, error).relevance,
            ]
            print(f"| {kind} | {fault} | " + " | ".join(f"{share_on(sensors, each):.0%}" for each in maps) + " |")


if __name__ == "__main__":
    main()
