"""A plan can be pickled, and one that an earlier release pickled still opens. See pickles/make.py."""

import pickle
from pathlib import Path

from keras import layers

import lrp
from lrp import rules
from tests.support.tiny import chain

PICKLES = Path(__file__).parent / "pickles"


def test_a_plan_of_an_earlier_release_prints_and_gives_its_rules_as_it_did():
    plan = pickle.loads((PICKLES / "62a3c66.pickle").read_bytes())

    assert f"{plan}\n" == (PICKLES / "62a3c66.txt").read_text(encoding="utf-8")
    assert plan.rules == rules.from_json((PICKLES / "62a3c66.json").read_bytes())
    assert plan.rules["stem"] == rules.ZB(0, 1)
    assert rules.from_json(plan.to_json()) == plan.rules
    assert [step.window.strides for step in plan if step.kind is lrp.CONV] == [(1, 1), (2, 2)]


def test_a_pickled_plan_keeps_its_start():
    plan = lrp.Analyzer(chain((2,), layers.Dense(3, "softmax"))).plan()
    restored = pickle.loads(pickle.dumps(plan))

    assert restored.rules["(start)"] == rules.Start(apart=True)
    assert str(restored) == str(plan)
