"""Models with an input per column: each column gets the relevance of its codes, which is code × weight here."""

import keras
import numpy as np
import pytest
from keras import layers, ops
from keras.utils import FeatureSpace

import lrp
from tests.support.checks import Subclassed, called
from tests.support.releases import newer_keras
from tests.support.tiny import assert_same, chain, dense, noise

WARDS = np.array([["east"], ["west"], ["north"], [""], ["east"]])
BEDS = np.array([[3], [0], [7], [3], [1]])
DOSES = noise(5, 1)
LISTS = np.array([[1, 1, 2], [0, 3, 3], [2, 2, 2], [9, 1, 0], [3, 2, 1]])


def inputs_for(table):
    dtypes = {name: "string" if x.dtype.kind == "U" else x.dtype.name for name, x in table.items()}
    return {name: keras.Input(x.shape[1:], dtype=dtypes[name], name=name) for name, x in table.items()}


def joined(codes):
    return ops.concatenate([ops.cast(layers.Flatten()(code), "float32") for code in codes], 1)


def assert_columns_get(model, table, expected, bias=0.5):
    analyzer = lrp.Analyzer(model, masks=[])
    explanation, ledger = analyzer.explain(table), analyzer.audit(table)
    assert_same(explanation.score, called(model, table)[:, 0])
    for name, column in table.items():
        assert_same(explanation.relevance[name], np.reshape(expected[name], column.shape))
    assert_same(ledger.bias, np.full(5, bias))
    assert_same(ledger.input + ledger.bias, ledger.score)


def encoders(mode):
    words, numbers = {"vocabulary": ["east", "west"]}, {"vocabulary": [3, 1]}
    return {
        "strings": (WARDS, lambda: layers.StringLookup(**words, output_mode=mode)),
        "unknown strings": (
            WARDS,
            lambda: layers.StringLookup(**words, num_oov_indices=3, mask_token="", output_mode=mode),
        ),
        "known strings": (
            WARDS[[0, 1, 1, 0, 0]],
            lambda: layers.StringLookup(**words, num_oov_indices=0, output_mode=mode),
        ),
        "integers": (BEDS, lambda: layers.IntegerLookup(**numbers, num_oov_indices=2, output_mode=mode)),
        "hashed strings": (WARDS, lambda: layers.Hashing(6, mask_value="", salt=7, output_mode=mode)),
        "hashed integers": (BEDS, lambda: layers.Hashing(6, output_mode=mode)),
        "bins": (DOSES, lambda: layers.Discretization([-0.3, 0.3], output_mode=mode)),
    }


ENCODERS = {
    **{f"{name}, {mode}": case for mode in ("one_hot", "multi_hot") for name, case in encoders(mode).items()},
    **{
        f"{name}, embedded": (x, lambda make=make: lambda column: layers.Embedding(6, 2)(make()(column)))
        for name, (x, make) in encoders("int").items()
    },
    **{
        f"categories, {mode}": (BEDS, lambda mode=mode: layers.CategoryEncoding(8, mode))
        for mode in ("one_hot", "count")
    },
    "tf_idf": (
        WARDS,
        lambda: layers.StringLookup(vocabulary=["east", "west"], idf_weights=[2, 3], output_mode="tf_idf"),
    ),
}


@newer_keras("gives some codes a wrong symbolic shape")
def test_each_column_gets_the_relevance_of_its_code():
    table = {name.replace(" ", "_").replace(",", ""): x for name, (x, _) in ENCODERS.items()}
    inputs = inputs_for(table)
    codes = {name: make()(inputs[name]) for name, (_, make) in zip(table, ENCODERS.values(), strict=True)}
    values = {
        name: np.reshape(code, (5, -1))
        for name, code in keras.Model(inputs, codes)(keras.tree.map_structure(ops.convert_to_tensor, table)).items()
    }
    weights = {name: noise(values[name].shape[1], seed=seed) for seed, name in enumerate(table)}
    model = keras.Model(inputs, dense(np.concatenate(list(weights.values())), [0.5])(joined(codes.values())))
    assert_columns_get(model, table, {name: values[name] @ weights[name] for name in table})


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("count", [[10, 10, 100], [1, 1000, 1000], [100, 100, 100], [0, 10, 1], [1000, 100, 10]]),
        ("multi_hot", [[5, 5, 100], [1, 500, 500], [100 / 3] * 3, [0, 10, 1], [1000, 100, 10]]),
    ],
)
def test_equal_ids_share_their_bin_and_one_without_a_bin_gets_nothing(mode, expected):
    inputs = inputs_for(table := {"drugs": LISTS})
    model = keras.Model(inputs, dense([1, 10, 100, 1000], [0.5])(layers.CategoryEncoding(4, mode)(inputs["drugs"])))
    assert_columns_get(model, table, {"drugs": expected})


@pytest.mark.parametrize("shape", [(5, 1), (5,)], ids=["columns", "vectors"])
@pytest.mark.parametrize("mode", ["one_hot", "int"])
def test_a_crossed_feature_goes_in_equal_parts_to_its_columns(mode, shape):
    table = {"ward": WARDS.reshape(shape), "bed": BEDS.reshape(shape)}
    inputs, weights = inputs_for(table), noise(16)
    code = layers.HashedCrossing(16, mode)(tuple(inputs.values()))
    code = layers.Flatten()(layers.Embedding(16, 16, weights=[np.eye(16)])(code)) if mode == "int" else code
    model = keras.Model(inputs, dense(weights, [0.5])(code))
    ids = np.ravel(layers.HashedCrossing(16)(tuple(table.values())))
    assert_columns_get(model, table, dict.fromkeys(table, weights[ids] / 2))
    assert "its columns share equally" in repr(lrp.Analyzer(model).plan(table))


TRUNCATES = newer_keras("truncates the input of a Discretization in predict()")


def feature_space(mode):
    ids = "one_hot" if mode == "concat" else "int"
    features = {
        "plain": (DOSES, FeatureSpace.float()),
        "rescaled": (DOSES + 1, FeatureSpace.float_rescaled(2, 1)),
        "normalized": (3 * DOSES + 2, FeatureSpace.float_normalized()),
        "discretized": (-DOSES, FeatureSpace.float_discretized(3)),
        "bed": (BEDS, FeatureSpace.integer_categorical()),
        "ward": (WARDS, FeatureSpace.string_categorical(output_mode=ids)),
        "room": (BEDS[::-1], FeatureSpace.integer_hashed(4, output_mode=ids)),
        "wing": (WARDS[::-1], FeatureSpace.string_hashed(4)),
        "custom": (DOSES**2, FeatureSpace.feature("float32", layers.Rescaling(-3), "float")),
    }
    crosses = [FeatureSpace.cross(("bed", "ward"), 8, ids), ("discretized", "bed")]
    space = FeatureSpace({name: feature for name, (_, feature) in features.items()}, mode, crosses, crossing_dim=8)
    space.adapt(table := {name: x for name, (x, _) in features.items()})
    return space, table


@TRUNCATES
@pytest.mark.parametrize("subclassed", [False, True], ids=["functional", "subclassed"])
@pytest.mark.parametrize("mode", ["concat", "dict"])
def test_a_feature_space_with_every_kind_of_feature(mode, subclassed):
    space, table = feature_space(mode)
    # The same features as a dict tell where each lies in the concatenation: the columns in order, then the crosses.
    names = [*sorted(table), *sorted(space.crossers)]
    table_of_codes = layers.Embedding(8, 2)

    def encoded(features):
        if mode == "concat":
            return [features]
        return [table_of_codes(x) if "int" in str(x.dtype) else x for x in map(features.get, names)]

    codes = np.asarray(joined(encoded(space(table))))
    head = dense(weights := noise(codes.shape[1]), [0.5])
    if subclassed:
        model = Subclassed(
            lambda x, *_: head(
                ops.concatenate([ops.reshape(c, (-1, np.prod(c.shape[1:]))) for c in encoded(space(x))], 1)
            ),
            space,
            head,
            table_of_codes,
        )
    else:
        model = keras.Model(space.get_inputs(), head(joined(encoded(space.get_encoded_features()))))

    if mode == "concat":
        widths = [space.one_hot_encoders[name].num_tokens if name in space.one_hot_encoders else 1 for name in names]
    else:
        widths = [np.prod(code.shape[1:]) for code in encoded(space(table))]
    parts = np.split(codes * weights, np.cumsum(widths)[:-1], 1)
    expected = {name: part.sum(1) for name, part in zip(names, parts, strict=True)}
    for cross in space.crosses:
        for name in cross.feature_names:
            expected[name] = expected[name] + expected[cross.name] / len(cross.feature_names)
    assert_columns_get(model, table, expected)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("count", [[0, 9, 99], [-9, 999, 999], [-10, 0, 0]]),
        ("multi_hot", [[0, -0.5, 99.5], [-10, 500, 500], [-10, 0, 0]]),
    ],
)
def test_against_a_reference_the_ids_that_came_or_left_share_their_bins_change(mode, expected):
    model = chain((3,), layers.CategoryEncoding(4, mode), dense([1, 10, 100, 1000]), dtype="int64")
    x = np.array([[1, 1, 2], [0, 3, 3], [9, 0, 0]])
    assert_same(lrp.explain(model, x, baseline=np.array([1, 0, 0])).relevance, expected)


@TRUNCATES
def test_the_columns_of_a_feature_space_add_up_to_the_difference_from_a_reference():
    space, table = feature_space("concat")
    model = keras.Model(space.get_inputs(), layers.Dense(1)(layers.Dense(8, "tanh")(space.get_encoded_features())))
    explanation = lrp.explain(model, table, weights=[1], baseline={name: x[0] for name, x in table.items()})
    scores = called(model, table)
    assert_same(sum(explanation.relevance.values()), scores - scores[0])
