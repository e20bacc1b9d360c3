"""Write a plan as an earlier release pickles it, with the text and the rule file that it gave there.

Run it with that release first on the path, and name the files that it writes:

    mkdir old && git archive 62a3c66 lrp | tar -x -C old
    PYTHONPATH=old python tests/engine/plan/pickles/make.py 62a3c66
"""

import pickle
import sys
from pathlib import Path

import keras
from keras import layers

import lrp


def make_plan():
    """It has windows, a rule inside a rule, bounds, steps without a rule, a step without relevance, and assumptions."""
    picture = keras.Input((12, 12, 1), name="picture")
    x = layers.Conv2D(2, 3, activation="relu", name="stem")(picture)
    x = layers.Conv2D(2, 3, 2, activation="relu", name="strided")(x)
    x = layers.Flatten(name="flat")(layers.MaxPooling2D(2, name="pool")(x))
    x = layers.Multiply(name="gated")([x, layers.Dense(8, "sigmoid", name="gate")(x)])
    model = keras.Model(picture, layers.Dense(3, "softmax", name="top")(x))
    return lrp.Analyzer(model, [{lrp.FIRST: lrp.rules.ZB(0, 1)}, "auto"]).plan()


if __name__ == "__main__":
    plan = make_plan()
    stem = Path(__file__).parent / sys.argv[1]
    stem.with_suffix(".pickle").write_bytes(pickle.dumps(plan))
    stem.with_suffix(".txt").write_text(f"{plan}\n", encoding="utf-8")
    stem.with_suffix(".json").write_text(plan.to_json(), encoding="utf-8")
