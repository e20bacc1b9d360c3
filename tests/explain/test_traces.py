"""Analyzers of one model share its trace, for exactly as long as a new trace would be the same."""

import copy
import gc
import os
import pickle
import sys
import weakref
from dataclasses import dataclass
from functools import cache, partial
from types import ModuleType, SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import lrp
from lrp import rules
from lrp._explain import tracing
from tests.support.checks import Custom, Subclassed
from tests.support.tiny import assert_same, batch, chain, convnet, dense, noise, randomize

FACTOR = 1.0
THIS = sys.modules[__name__]


@pytest.fixture
def traced(monkeypatch):
    """Grows by one with every trace."""
    made, trace = [], tracing.trace
    monkeypatch.setattr(tracing, "trace", lambda *arguments: made.append(1) or trace(*arguments))
    return made


def by_global(x):
    return x * FACTOR


def closure():
    factor = 1.0

    def change():
        nonlocal factor
        factor = 3.0

    return Custom(lambda x: x * factor), change


def holding(holder, read, change):
    def make():
        own = copy.deepcopy(holder)
        return Custom(lambda x: x * read(own)), partial(change, own)

    return make


def attribute(holder):
    holder.factor = 1.0
    return Custom(lambda x: x * holder.factor), partial(setattr, holder, "factor", 3.0)


def class_attribute():
    class Scaled(keras.Layer):
        factor = 1.0

        def call(self, x):
            return x * self.factor

    return Scaled(), partial(setattr, Scaled, "factor", 3.0)


def layer_attribute(name, start, end):
    layer = Custom(lambda x: x * np.float32(getattr(layer, name)))
    setattr(layer, name, start)
    return layer, partial(setattr, layer, name, end)


def global_in(make):
    return lambda: (make(), partial(setattr, THIS, "FACTOR", 3.0))


def untracked_layer():
    inner = layers.Rescaling(1.0)
    return layers.Lambda(lambda x: inner(x)), partial(setattr, inner, "scale", 3.0)


def lambda_arguments():
    layer = layers.Lambda(lambda x, by: x * by[0], arguments={"by": [1.0]})
    return layer, partial(layer.arguments["by"].__setitem__, 0, 3.0)


@dataclass(slots=True)
class Slotted:
    factor: float = 1.0


class Forgetful:
    def __getstate__(self):
        return {}


def cached():
    factor = cache(lambda: FACTOR)
    return Custom(lambda x: x * factor()), lambda: (setattr(THIS, "FACTOR", 3.0), factor.cache_clear())


def straight_through(x):
    return by_global(x), lambda g: g


CHANGES = {
    "closure": closure,
    "cached": cached,
    "global": global_in(lambda: layers.Lambda(by_global)),
    "global of a helper": global_in(lambda: Custom(lambda x: [by_global(v) for v in [x]][0])),
    "global in an activation": global_in(lambda: layers.Activation(by_global)),
    "global in a partial": global_in(lambda: Custom(partial(by_global))),
    "global in a tf.function": global_in(lambda: Custom(tf.function(by_global, autograph=False))),
    "global in a custom gradient": global_in(lambda: Custom(tf.custom_gradient(straight_through))),
    "dict": holding({"a": [1.0]}, lambda d: d["a"][0], lambda d: d["a"].__setitem__(0, 3.0)),
    "array": holding(np.ones(1, "float32"), lambda a: a, lambda a: a.fill(3)),
    "namespace": lambda: attribute(SimpleNamespace()),
    "config": lambda: attribute(keras.utils.Config()),
    "constraint": lambda: attribute(keras.constraints.NonNeg()),
    "own state": lambda: attribute(Forgetful()),
    "slots": lambda: attribute(Slotted()),
    "module": lambda: attribute(ModuleType("settings")),
    "class attribute": class_attribute,
    "attribute": partial(layer_attribute, "factor", 1.0, 3.0),
    "private list": partial(layer_attribute, "_factor", [1.0], [3.0]),
    "untracked layer": untracked_layer,
    "lambda arguments": lambda_arguments,
    "environment": lambda: (Custom(lambda x: x * float(os.environ["FACTOR"])), partial(os.environ.update, FACTOR="3")),
}


@pytest.mark.parametrize("name", CHANGES)
def test_every_call_sees_what_the_models_code_reads(name, monkeypatch, traced):
    monkeypatch.setattr(THIS, "FACTOR", 1.0)
    monkeypatch.setenv("FACTOR", "1")
    layer, change = CHANGES[name]()
    model, x = chain((2,), layer, dense([1, 2])), batch([1, 1])
    for _ in range(3):
        assert_same(lrp.explain(model, x).relevance, [[1, 2]])
    assert len(traced) == (3 if name in ("cached", "environment") else 1)
    change()
    assert_same(lrp.explain(model, x).relevance, [[3, 6]])


@pytest.mark.parametrize("name", ["array", "closure", "global", "private list", "cached", "environment"])
def test_a_kept_analyzer_sees_it_too_and_keeps_its_trace_until_then(name, monkeypatch, traced):
    monkeypatch.setattr(THIS, "FACTOR", 1.0)
    monkeypatch.setenv("FACTOR", "1")
    layer, change = CHANGES[name]()
    analyzer, x = lrp.Analyzer(chain((2,), layer, dense([1, 2]))), batch([1, 1])
    for _ in range(2):
        assert_same(analyzer.explain(x).relevance, [[1, 2]])
    assert len(traced) == 1
    change()
    assert_same(analyzer.explain(x).relevance, [[3, 6]])


def test_every_call_sees_new_weights_and_new_layers():
    model, x = keras.Sequential([keras.Input((2,)), dense([1, 2])]), batch([1, 1])
    for factor in (1, 2, 3, 4):
        model.set_weights([factor * batch([1], [2])])
        assert_same(lrp.explain(model, x).relevance, [[factor, 2 * factor]])
    model.add(layers.Rescaling(0.5))
    assert_same(lrp.explain(model, x).relevance, [[2, 4]])


def test_every_call_sees_what_a_users_rule_and_selector_read():
    state = SimpleNamespace(factor=1, selected=True)

    @dataclass(frozen=True)
    class Scaled(rules.Rule):
        def propagate(self, step, relevance):
            return state.factor * rules.Z().propagate(step, relevance)[0]

    model, x = chain((2,), dense([1, 3])), batch([1, 1])
    own_rule, own_selector = rules.ShareStride(Scaled()), {lambda step: state.selected: rules.Flat()}
    for expected in ([1, 3, 2, 2], [2, 6, 1, 3]):
        got = [lrp.explain(model, x, rules=each).relevance[0] for each in (own_rule, own_selector)]
        assert_same(np.concatenate(got), expected)
        state.factor, state.selected = 2, False


def test_mixing_that_a_zero_weight_hid_is_found_once_it_shows():
    layer = Custom(lambda x, gate: x + gate * ops.mean(x, 0), [0.0])
    model, x = chain((2,), layer, dense([1, 2])), noise(3, 2)
    lrp.explain(model, x)
    layer.set_weights([np.ones(1)])
    with pytest.raises(lrp.UnsupportedError, match="mixes the samples"):
        lrp.explain(model, x)


def test_one_trace_serves_all_rules_and_questions(traced):
    model, x = randomize(convnet()), noise(2, 8, 8, 3)
    other = pickle.loads(pickle.dumps(model))
    questions = [{"rules": "deep_taylor"}, {"rules": rules.Gamma(2), "condition": {"conv": 1}}, {"contrast": True}]
    shared = [lrp.explain(model, x, **each).relevance for each in questions]
    lrp.Analyzer(model, "epsilon_plus").audit(x)
    assert len(traced) == 1
    for got, each in zip(shared[::-1], questions[::-1], strict=True):
        assert_same(got, lrp.explain(other, x, **each).relevance, 0)


def test_what_the_user_says_of_the_head_is_not_shared():
    model, x = chain((1,), dense([2], activation="sigmoid")), batch([1])
    scores = [lrp.explain(model, x, head=head).score[0] for head in (None, "regression")]
    assert_same(scores, [2, 1 / (1 + np.exp(-2))])


def test_a_shared_trace_still_refuses_an_input_that_is_too_small():
    model = chain((None, 1), layers.Conv1D(2, 3), layers.Lambda(lambda x: ops.sum(x, 1)))
    for _ in range(2):  # first uncompiled, then compiled
        lrp.explain(model, noise(1, 5, 1))
        with pytest.raises(lrp.Error, match="too small for layer"):
            lrp.explain(model, noise(1, 2, 1))


def test_an_explained_model_is_freed_even_if_its_layers_refer_to_it():
    def explained():
        model = Subclassed(lambda x, layer: layer(x), Custom(lambda x: x * len(model.parts)))
        for _ in range(4):
            lrp.explain(model, noise(1, 2))
        return weakref.ref(model)

    reference = explained()
    gc.collect()
    assert reference() is None
