"""Recurrent layers against a step-by-step float64 oracle: gates get nothing, and the signal takes all."""

from typing import NamedTuple

import keras
import numpy as np
import pytest
from keras import layers

import lrp
from lrp import rules
from tests.support.oracle import divide, propagate
from tests.support.tiny import assert_conserved, assert_same, chain, noise, randomize

STEPS, FEATURES, UNITS = 5, 2, 3
KINDS = {
    "SimpleRNN": lambda **options: layers.SimpleRNN(UNITS, **options),
    "LSTM": lambda **options: layers.LSTM(UNITS, **options),
    "GRU": lambda **options: layers.GRU(UNITS, **options),
    "GRU, reset before": lambda **options: layers.GRU(UNITS, reset_after=False, **options),
}
every_kind = pytest.mark.parametrize("kind", KINDS)


class Step(NamedTuple):
    """The memory becomes kept + added, where added is a gate times tanh(inputs @ matrix + bias)."""

    inputs: np.ndarray
    matrix: np.ndarray
    bias: np.ndarray
    kept: np.ndarray
    added: np.ndarray
    h: np.ndarray


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def advance(layer, x, h, c):
    kernel, recurrent, bias = (weight.astype("float64") for weight in layer.get_weights())
    inputs, matrix = np.concatenate([x, h]), np.vstack([kernel, recurrent])
    if isinstance(layer, layers.SimpleRNN):
        h = np.tanh(inputs @ matrix + bias)
        return Step(inputs, matrix, bias, 0 * h, h, h)
    signal = slice(2 * UNITS, 3 * UNITS)
    if isinstance(layer, layers.LSTM):
        i, f, g, o = np.split(inputs @ matrix + bias, 4)
        kept, added = sigmoid(f) * c, sigmoid(i) * np.tanh(g)
        return Step(inputs, matrix[:, signal], bias[signal], kept, added, sigmoid(o) * np.tanh(kept + added))
    bias, recurrent_bias = bias if layer.reset_after else (bias, 0 * bias)
    update, reset, _ = np.split(sigmoid(inputs @ matrix + bias + recurrent_bias), 3)
    matrix = np.vstack([kernel[:, signal], recurrent[:, signal] * (reset if layer.reset_after else reset[:, None])])
    bias = bias[signal] + reset * recurrent_bias[signal]
    kept, added = update * h, (1 - update) * np.tanh(inputs @ matrix + bias)
    return Step(inputs, matrix, bias, kept, added, kept + added)


def explain_sample(layer, rule, x, on_sequence, on_states, states):
    """Explain the sum of each h and of the last h and c, times their weights. A step of zeros is masked."""
    h, c = states
    trail, score = [], 0.0
    for time, weight in zip(range(STEPS)[:: -1 if layer.go_backwards else 1], on_sequence, strict=True):
        step = advance(layer, x[time], h, c) if x[time].any() else None
        if step:
            h, c = step.h, step.kept + step.added
        start = weight * h * bool(step or not layer.zero_output_for_mask)
        trail.append((time, step, start))
        score += start.sum()
    at_h, at_c = on_states[0] * h, on_states[1] * c
    score += at_h.sum() + at_c.sum()

    relevance, bias = np.zeros(x.shape), 0.0
    for time, step, start in reversed(trail):
        at_h = at_h + start
        if step:
            kept, added = divide(np.array([step.kept, step.added]), step.kept + step.added) * (at_h + at_c)
            below, taken = propagate(rule, step.inputs, step.matrix, step.bias, added)
            relevance[time], at_h, bias = below[:FEATURES], below[FEATURES:], bias + taken
            at_h, at_c = (at_h, kept) if isinstance(layer, layers.LSTM) else (at_h + kept, 0)
    return relevance, np.array([at_h, at_c + 0 * at_h]), bias, score


def oracle(layer, x, on_sequence=0.0, on_states=0.0, states=0.0, rule=None):
    """The relevance of the inputs and of the initial h and c, the biases' share and the score, for a batch."""
    on_sequence = np.broadcast_to(on_sequence, (len(x), STEPS, UNITS))
    on_states, states = (np.broadcast_to(values, (len(x), 2, UNITS)) for values in (on_states, states))
    samples = zip(x.astype("float64"), on_sequence, on_states, states, strict=True)
    results = [explain_sample(layer, rule or rules.Z(), *sample) for sample in samples]
    return [np.array(column) for column in zip(*results, strict=True)]


def on_last_h(weights):
    return np.stack([weights, 0 * weights], axis=1)


def analyze(model, rule=None):
    return lrp.Analyzer(randomize(model), rules={lrp.RECURRENT: rule or rules.Z()})


def with_gaps():
    x = noise(3, STEPS, FEATURES)
    x[0, 3:] = x[1, :2] = x[2, 2] = 0
    return x


@every_kind
@pytest.mark.parametrize("rule", [rules.Z(), rules.Epsilon(0.1), rules.ZPlus()], ids=repr)
def test_the_rule_applies_to_the_kernels(kind, rule):
    layer, x, weights = KINDS[kind](), noise(2, STEPS, FEATURES), noise(2, UNITS, seed=1)
    analyzer = analyze(chain((STEPS, FEATURES), layer), rule)
    relevance, _, bias, score = oracle(layer, x, on_states=on_last_h(weights), rule=rule)

    explanation = analyzer.explain(x, weights=weights)

    assert_same(explanation.score, score)
    assert_same(explanation.relevance, relevance)
    if rule == rules.Z():
        assert_same(analyzer.audit(x, weights=weights).bias, bias)


@every_kind
@pytest.mark.parametrize("go_backwards", [False, True], ids=["forwards", "backwards"])
def test_a_masked_sequence(kind, go_backwards):
    layer = KINDS[kind](return_sequences=True, go_backwards=go_backwards)
    x, weights = with_gaps(), noise(3, STEPS, UNITS, seed=1)
    analyzer = analyze(chain((None, FEATURES), layers.Masking(), layer))
    relevance, _, _, score = oracle(layer, x, on_sequence=weights)

    explanation = analyzer.explain(x, weights=weights)

    assert_same(explanation.score, score)
    assert_same(explanation.relevance, relevance)


@every_kind
def test_initial_and_returned_states(kind):
    layer, count = KINDS[kind](return_state=True), 2 if kind == "LSTM" else 1
    inputs = [keras.Input((STEPS, FEATURES)), *(keras.Input((UNITS,)) for _ in range(count))]
    _, *last = layer(inputs[0], initial_state=inputs[1:])
    analyzer = analyze(keras.Model(inputs, keras.ops.stack(last, axis=1)))
    x, states, weights = noise(2, STEPS, FEATURES), noise(2, 2, UNITS, seed=1), noise(2, 2, UNITS, seed=2)
    weights[:, count:] = 0
    relevance, at_states, _, score = oracle(layer, x, on_states=weights, states=states)

    explanation = analyzer.explain([x, *states.swapaxes(0, 1)[:count]], weights=weights[:, :count])

    assert_same(explanation.score, score)
    assert_same(explanation.relevance[0], relevance)
    assert_same(np.stack(explanation.relevance[1:], axis=1), at_states[:, :count])


@pytest.mark.parametrize(("kind", "sequences"), [("LSTM", True), ("LSTM", False), ("GRU", True), ("SimpleRNN", False)])
def test_both_directions_with_a_mask(kind, sequences):
    both, x = layers.Bidirectional(KINDS[kind](return_sequences=sequences)), with_gaps()
    model = chain((STEPS, FEATURES), layers.Masking(), both)
    analyzer, weights = analyze(model), noise(3, *model.output_shape[1:], seed=1)
    ahead, back = np.split(weights, 2, axis=-1)
    starts = [(ahead, 0), (back[:, ::-1], 0)] if sequences else [(0, on_last_h(ahead)), (0, on_last_h(back))]
    forwards, backwards = oracle(both.forward_layer, x, *starts[0]), oracle(both.backward_layer, x, *starts[1])

    explanation = analyzer.explain(x, weights=weights)

    assert_same(explanation.score, forwards[-1] + backwards[-1])
    assert_same(explanation.relevance, forwards[0] + backwards[0])


def test_a_thousand_steps_conserve():
    model = chain((1000, FEATURES), layers.LSTM(UNITS), layers.Dense(2))
    assert_conserved(
        lrp.explain(model, noise(2, 1000, FEATURES), rules={lrp.RECURRENT: rules.Z(), lrp.DENSE: rules.Z()})
    )


def test_a_convolutional_lstm_of_one_pixel_is_an_lstm():
    plain, layer = layers.LSTM(UNITS), layers.ConvLSTM1D(UNITS, 1, recurrent_activation="sigmoid")
    analyzer = analyze(chain((STEPS, 1, FEATURES), layer))
    plain.build((None, STEPS, FEATURES))
    plain.set_weights([np.squeeze(weight) for weight in layer.get_weights()])
    x, weights = noise(2, STEPS, FEATURES), noise(2, UNITS, seed=1)

    got = analyzer.explain(x[:, :, None], weights=weights[:, None]).relevance

    assert_same(got[:, :, 0], oracle(plain, x, on_states=on_last_h(weights))[0])
