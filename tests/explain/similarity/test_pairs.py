"""The pairs of a cosine or a dot product, against their formula and against planted matches."""

from dataclasses import dataclass

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import lrp
from tests.explain.similarity.texts import MEANINGS, WORDS, bag_of_meanings
from tests.support import oracle
from tests.support.checks import Custom
from tests.support.tiny import assert_same, batch, chain, dense, noise, randomize

Z = lrp.rules.Z()
THOROUGH = pytest.mark.thorough


def gradient_shares(model, x):
    """Gradient x input of each unit, as samples x units x a sample's shape."""
    x = tf.constant(x)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        units = tf.unstack(model(x), axis=1)
    return np.stack([x * tape.gradient(unit, x) for unit in units], axis=1).astype("float64")


def maps_of_units(model, x, rules=None):
    by_unit = lrp.Analyzer(model, rules).explain_classes(x, range(model.output_shape[1]))
    return np.stack([explanation.relevance for explanation in by_unit.values()], axis=1)


def paired(of_a, of_b):
    """The pairs of two arrays that are samples x units x parts."""
    return np.array([np.tensordot(a, b, (0, 0)) for a, b in zip(of_a, of_b, strict=True)])


def in_patches(shares, patch, axes):
    for axis in axes:
        shares = np.add.reduceat(shares, range(0, shares.shape[2 + axis], patch), 2 + axis)
    return shares.sum(tuple(axis for axis in range(2, shares.ndim) if axis - 2 not in axes))


@pytest.mark.parametrize("units", [3, 7], ids=["unit by unit", "part by part"])
@pytest.mark.parametrize(("measure", "rule"), [("dot", lrp.rules.Gamma(0.5)), ("cosine", lrp.rules.AlphaBeta(2, 1))])
def test_pairs_follow_the_formula_for_a_model_with_biases(measure, rule, units, request):
    if units == 7:
        request.getfixturevalue("by_parts")
    first = oracle.Linear(noise(5, 9), noise(9, seed=1), oracle.positive)
    second = oracle.Linear(noise(9, units, seed=2), noise(units, seed=3))
    model = chain((5,), dense(first.matrix, first.bias, activation="relu"), dense(second.matrix, second.bias))
    a, b = np.split(noise(6, 5, seed=4), 2)
    fa, fb = second(first(a.astype(float))), second(first(b.astype(float)))
    scale = 1 / (np.linalg.norm(fa, axis=1) * np.linalg.norm(fb, axis=1)) if measure == "cosine" else np.ones(3)
    of_a, of_b = (
        np.stack([oracle.explain([first, second], rule, x, [unit] * 3)[0] for unit in np.eye(units)], axis=1)
        for x in (a, b)
    )

    found = lrp.explain_similarity(model, a, b, measure, rule, batch_size=2)

    assert_same(found.score, scale * (fa * fb).sum(axis=1))
    assert_same(found.pairs, scale[:, None, None] * paired(of_a, of_b))
    assert_same(found.a.relevance, np.einsum("n,nmi,nm->ni", scale, of_a, fb))
    assert_same(found.b.relevance, np.einsum("n,nmi,nm->ni", scale, of_b, fa))
    assert_same(found.b.score, found.score)


def convolution(rank, **options):
    conv = getattr(layers, f"Conv{rank}D")(12, 2, activation="relu", use_bias=False, **options)
    return conv, getattr(layers, f"GlobalMaxPooling{rank}D")(**options)


GRIDS = {
    "signal": ((10, 3), lambda: convolution(1), (0,)),
    "signal that looks like an image": ((10, 10), lambda: convolution(1), (0,)),
    "flat signal": ((10,), lambda: [layers.Reshape((10, 1)), *convolution(1)], (0,)),
    "image": ((6, 10, 2), lambda: convolution(2), (0, 1)),
    "channels first": ((5, 6, 10), lambda: [layers.Permute((2, 3, 1)), *convolution(2)], (1, 2)),
    "grey image": ((8, 8), lambda: [layers.Flatten(), layers.Dense(12, use_bias=False)], (0, 1)),
    "volume": ((5, 4, 6, 1), lambda: convolution(3), (0, 1, 2)),
}


@pytest.mark.usefixtures("by_parts")
@pytest.mark.parametrize("kind", [pytest.param(kind, marks=[] if kind == "image" else THOROUGH) for kind in GRIDS])
def test_patches_hold_the_pairs_of_their_cells(kind):
    shape, body, axes = GRIDS[kind]
    model = chain(shape, *body())
    a, b = np.split(noise(4, *shape), 2)
    found = lrp.explain_similarity(model, a, b, "dot", Z, patch=4)
    assert_same(found.pairs, paired(*(in_patches(gradient_shares(model, x), 4, axes) for x in (a, b))))
    assert_same(found.pairs.reshape(2, -1).sum(axis=1), found.score)


def test_the_default_patch_keeps_the_pairs_small_and_sizes_may_differ():
    model = chain((None, None, 1), layers.Conv2D(2, 1), layers.GlobalAveragePooling2D())
    found = lrp.explain_similarity(model, noise(1, 20, 12, 1), noise(1, 70, 50, 1))
    assert found.patch == 8
    assert found.pairs.shape == (1, 3, 2, 9, 7)


def attention(x):
    return layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True))


FAMILIES = {
    "pictures": ((8, 8, 3), lambda: [layers.Conv2D(4, 3, activation="relu"), layers.MaxPooling2D(), layers.Flatten()]),
    "attention": ((8, 4), lambda: [attention, layers.GlobalAveragePooling1D()]),
    "recurrent": ((5, 2), lambda: [layers.GRU(4)]),
}


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_the_default_rules_pair_the_maps_of_single_units(family, request):
    if family != "recurrent":
        request.getfixturevalue("by_parts")
    shape, body = FAMILIES[family]
    model = randomize(chain(shape, *body(), layers.Dense(5), layers.UnitNormalization()))
    a, b = np.split(noise(4, *shape), 2)
    expected = paired(*(in_patches(maps_of_units(model, x), 4, range(len(shape) - 1)) for x in (a, b)))
    assert_same(lrp.explain_similarity(model, a, b, patch=4).pairs, expected, 1e-3)


@pytest.mark.parametrize("rules", [None, Z], ids=["auto", "z"])
@THOROUGH
def test_a_unit_norm_at_the_end_makes_the_dot_product_a_cosine(rules):
    body = dense(noise(4, 6), noise(6), activation="relu")
    normalised = chain((4,), body, Custom(lambda h: h / ops.sqrt(ops.sum(h * h, 1, keepdims=True))))
    a, b = np.split(noise(4, 4, seed=1), 2)
    expected = lrp.explain_similarity(chain((4,), body), a, b, "cosine", rules)
    found = lrp.explain_similarity(normalised, a, b, "dot", rules)
    assert_same(found.score, expected.score)
    assert_same(found.pairs, expected.pairs)


def test_a_last_sigmoid_is_part_of_the_embedding():
    model = chain((3,), dense(noise(3, 2), activation="sigmoid"))
    a, b = np.split(noise(4, 3), 2)
    assert_same(lrp.explain_similarity(model, a, b, "dot").score, np.sum(model(a) * model(b), axis=1))


def test_shapes_in_two_pictures_are_matched_under_the_default_rules():
    """One detector is for horizontal lines and one for vertical ones, and they lie on a grey ground."""
    line = np.float32([[-1, -1, -1], [2, 2, 2], [-1, -1, -1]])
    kernel = np.stack([line, line.T], axis=-1)[:, :, None]
    conv = layers.Conv2D(2, 3, activation="relu", kernel_initializer=keras.initializers.Constant(kernel))
    model = chain((24, 24, 1), conv, layers.GlobalAveragePooling2D(), layers.UnitNormalization())
    a, b = np.full((2, 1, 24, 24, 1), 0.3, "float32")
    a[0, 4, 1:7] = b[0, 20, 9:15] = 1
    a[0, 17:23, 20] = b[0, 1:7, 12] = 1
    (found,) = lrp.explain_similarity(model, a, b, patch=8).pairs
    assert min(found[0, 0, 2, 1], found[2, 2, 0, 1]) > 0.35 * abs(found).sum()


@pytest.mark.usefixtures("by_parts")
@pytest.mark.parametrize("length", [None, 6])
def test_words_are_matched_and_padding_is_not(length):
    model = bag_of_meanings(output_sequence_length=length)
    found = lrp.explain_similarity(model, ["red cat sleeps", "cat"], ["naps kitten", "kitten"], "dot")
    expected = np.zeros((2, length or 3, length or 2))
    expected[0, 1, 1] = 6 / 6
    expected[0, 2, 0] = 2 / 6
    expected[1, 0, 0] = 6
    assert_same(found.pairs, expected)
    assert found[1].b.tokens == [["kitten"]]
    assert_same(found[1].pairs, expected[1:])


@THOROUGH
def test_the_words_of_a_bag_are_matched_in_the_order_of_the_text():
    counts = layers.TextVectorization(vocabulary=WORDS, output_mode="count")
    model = chain((), counts, dense(np.vstack([np.zeros(8), MEANINGS])), dtype="string")
    found = lrp.explain_similarity(model, "naps red cat red cat naps", "kitten sleeps", "dot")
    assert_same(found.pairs[0], [[0, 2], [0, 0], [6, 0], [0, 0], [6, 0], [0, 2]])


@THOROUGH
def test_a_mask_is_not_paired():
    ids, mask = keras.Input((3,), dtype="int32", name="ids"), keras.Input((3,), dtype="bool", name="mask")
    vectors = layers.Embedding(5, 8, weights=[MEANINGS])(ids)
    model = keras.Model({"ids": ids, "mask": mask}, ops.sum(vectors * ops.cast(mask, "float32")[..., None], axis=1))
    a = {"ids": [[0, 2, 0]], "mask": [[True, True, False]]}
    b = {"mask": [[True, True, True]], "ids": [[3, 4, 1]]}
    assert_same(lrp.explain_similarity(model, a, b, "dot").pairs[0], [[0, 0, 6], [2, 0, 0], [0, 0, 0]])


def test_columns_are_paired_in_the_order_of_the_table():
    pandas = pytest.importorskip("pandas")
    columns = {name: keras.Input((1,), name=name) for name in ("age", "pay")}
    model = keras.Model(columns, dense([[1, 0, 0, 0], [1, 2, 0, 0]])(layers.Concatenate()(list(columns.values()))))
    a = pandas.DataFrame({"pay": [2.0], "unused": [7.0], "age": [1.0]})
    b = pandas.DataFrame({"age": [3.0], "pay": [5.0]})
    found = lrp.explain_similarity(model, a, b, "dot")
    assert_same(found.pairs[0], [[6, 50], [0, 0], [3, 5]])
    as_dicts = [{name: table[[name]].to_numpy() for name in ("pay", "age")} for table in (a, b)]
    assert_same(lrp.explain_similarity(model, *as_dicts, "dot").pairs[0], [[50, 6], [5, 3]])


@pytest.mark.usefixtures("by_parts")
@THOROUGH
def test_a_fixed_batch_size_double_precision_and_new_weights():
    x = keras.Input((2,), batch_size=2, dtype="float64")
    model = keras.Model(x, layers.Dense(3, use_bias=False, dtype="float64")(x))
    a, b = np.split(noise(6, 2).astype(float), 2)
    for seed in range(2):
        kernel = noise(2, 3, seed=seed).astype(float)
        model.set_weights([kernel])
        expected = np.einsum("ni,ij,nj->nij", a, kernel @ kernel.T, b)
        assert_same(lrp.explain_similarity(model, a, b, "dot").pairs, expected, 1e-12)


@pytest.mark.usefixtures("by_parts")
def test_other_rules_on_the_same_model_give_their_own_pairs():
    model = chain((2,), dense([[1, 0, 0], [3, 0, 0]]))
    x = batch([1, 1])
    assert_same(lrp.explain_similarity(model, x, x, "dot", Z).pairs[0], [[1, 3], [3, 9]])
    assert_same(lrp.explain_similarity(model, x, x, "dot", lrp.rules.Flat()).pairs[0], np.full((2, 2), 4))


def test_a_rule_that_is_not_linear_in_the_relevance_is_refused():
    @dataclass(frozen=True)
    class OnlyFor(lrp.rules.Rule):
        def propagate(self, step, relevance):
            return Z.propagate(step, tf.nn.relu(relevance))

    model = chain((2,), dense([[1, 0, 1], [0, 1, 1]]))
    with pytest.raises(lrp.Error, match="must be linear"):
        lrp.explain_similarity(model, batch([1, 2]), batch([-3, 1]), rules=OnlyFor())


@THOROUGH
def test_a_walk_without_a_gradient_goes_unit_by_unit():
    model = chain((4, 4, 1), layers.Resizing(3, 3), layers.Flatten(), layers.Dense(6))
    a, b = np.split(noise(2, 4, 4, 1), 2)
    expected = paired(*(in_patches(maps_of_units(model, x, Z), 2, (0, 1)) for x in (a, b)))
    assert_same(lrp.explain_similarity(model, a, b, "dot", Z, patch=2).pairs, expected)
