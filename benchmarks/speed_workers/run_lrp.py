"""This library, through the public `explain` with its defaults."""

import keras_models
from cases import HIGH, LOW
from measure import serve

from lrp import Analyzer, presets, rules


def rules_of(preset):
    return {"epsilon": rules.Epsilon(), "epsilon_gamma_box": presets.epsilon_gamma_box(LOW, HIGH)}.get(preset, preset)


def prepare(name, model, preset):
    analyzer = Analyzer(model, rules=rules_of(preset))
    return lambda x: analyzer.explain(x).relevance


if __name__ == "__main__":
    serve(keras_models.build, prepare)
