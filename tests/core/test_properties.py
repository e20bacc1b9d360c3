"""What must hold for a convolutional network of any shape, stride and padding."""

import keras
import numpy as np
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from keras import layers

import lrp
from lrp import rules

from .tiny import assert_conserved, assert_same, gradient_times_input, noise, randomize

seeded = settings(
    max_examples=12,
    phases=[Phase.generate],
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


@st.composite
def networks(draw, use_bias=True):
    """A convolution, a pool and a dense layer in 1D, 2D or 3D, and a batch of three for them."""
    rank = draw(st.integers(1, 3))
    shape = (*draw(st.tuples(*[st.integers(3, 9)] * rank)), draw(st.integers(1, 3)))

    def windowed(kind, x, *arguments, **options):
        window = tuple(draw(st.integers(1, min(size, 4))) for size in x.shape[1:-1])
        strides = draw(st.tuples(*[st.integers(1, 3)] * rank))
        padding = draw(st.sampled_from(["valid", "same"]))
        return getattr(layers, kind.format(f"{rank}D"))(*arguments, window, strides, padding=padding, **options)(x)

    inputs = keras.Input(shape)
    x = windowed(draw(st.sampled_from(["Conv{}", "Conv{}Transpose"])), inputs, 3, activation="relu", use_bias=use_bias)
    # TensorFlow's own gradient of a 3D max pool is wrong at ties, so it could not serve as the reference.
    pools = ["AveragePooling{}"] if rank == 3 and use_bias else ["AveragePooling{}", "MaxPooling{}"]
    x = windowed(draw(st.sampled_from(pools)), x)
    model = keras.Model(inputs, layers.Dense(2, use_bias=use_bias)(layers.Flatten()(x)))
    return randomize(model), noise(3, *shape, seed=draw(st.integers(0, 99)))


@seeded
@given(networks())
def test_z_is_gradient_times_input(network):
    model, x = network
    assert_same(lrp.explain(model, x, 1, rules.Z()).relevance, gradient_times_input(model, x, 1), 1e-3)


@seeded
@given(
    networks(use_bias=False),
    st.sampled_from(
        [rules.Z(), rules.ZPlus(), rules.Gamma(), rules.ZB(), rules.Flat(), rules.WSquare(), rules.Magnitude()]
    ),
)
def test_without_biases_relevance_is_conserved(network, rule):
    model, x = network
    assert_conserved(lrp.explain(model, x, 0, {lrp.CONV: rule, lrp.DENSE: rules.Z()}))


@seeded
@given(networks(), st.sampled_from([rules.Epsilon(0.25, relative=True), rules.ZB(), rules.AlphaBeta(), None]))
def test_a_map_does_not_depend_on_its_batch(network, rule):
    model, x = network
    x = x * np.array([1, 30, 0.1], "float32").reshape(-1, *[1] * (x.ndim - 1))
    analyzer = lrp.Analyzer(model, rules=rule)
    together = analyzer.explain(x).relevance
    for index, expected in enumerate(together):
        assert_same(analyzer.explain(x[index : index + 1]).relevance[0], expected)
