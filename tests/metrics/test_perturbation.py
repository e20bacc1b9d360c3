"""Perturbation curves, against values worked out on paper."""

import keras
import numpy as np
import pytest

import lrp
from lrp.metrics import perturbation


def dense(kernel, activation=None):
    kernel = np.array(kernel, "float32").reshape(len(kernel), -1)
    model = keras.Sequential([keras.Input([len(kernel)]), keras.layers.Dense(kernel.shape[1], activation, False)])
    model.set_weights([kernel])
    return model


def total(x):
    return x.reshape(len(x), -1).sum(1)


def sigmoid(z):
    return 1 / (1 + np.exp(-np.array(z, float)))


ONES, KERNEL = np.ones((1, 4), "float32"), [1, 4, -2, 3]
MOST, LEAST = np.array([6, 2, -1, -2, 0]), np.array([6, 8, 7, 4, 0])


@pytest.mark.parametrize("batch_size", [None, 1, 3])
def test_the_curves_of_a_linear_model(batch_size):
    x = np.concatenate([ONES, 2 * ONES])
    curves = perturbation(dense(KERNEL), x, x * KERNEL, 1, steps=4, batch_size=batch_size)
    np.testing.assert_allclose(curves.fractions, [0, 0.25, 0.5, 0.75, 1])
    np.testing.assert_allclose(curves.most_first, [MOST, 2 * MOST])
    np.testing.assert_allclose(curves.least_first, [LEAST, 2 * LEAST])
    np.testing.assert_allclose(curves.area, [5, 10])
    assert "7.500 ± 2.500" in repr(curves)
    most, least = curves.plot().axes[0].lines
    np.testing.assert_allclose([most.get_ydata(), least.get_ydata()], [1.5 * MOST, 1.5 * LEAST])


def test_a_baseline_and_a_part_of_the_way():
    curves = perturbation(dense(KERNEL), ONES, ONES * KERNEL, 1, steps=2, up_to=0.5, baseline=[0, -1, 3, 0.5])
    np.testing.assert_allclose([curves.most_first[0], curves.least_first[0]], [[6, -2, -3.5], [6, 2, 1]])


def test_the_target_is_the_predicted_class_and_softmax_is_applied_once():
    kernel, relevance = np.transpose([np.zeros(4), KERNEL]), ONES * KERNEL
    for model, options in [(dense(kernel), {"softmax": True}), (dense(kernel, "softmax"), {})]:
        curves = perturbation(model, ONES, relevance, steps=4, **options)
        np.testing.assert_allclose(curves.most_first[0], sigmoid(MOST), rtol=1e-5)
        assert curves.measure == "probability of the target"
    with pytest.raises(lrp.Error, match="already returns probabilities"):
        perturbation(model, ONES, relevance, softmax=True)


@pytest.mark.parametrize(
    ("activation", "sign", "expected"),
    [(None, 1, MOST), (None, -1, -LEAST), ("sigmoid", -1, sigmoid(-LEAST))],
    ids=["regression", "class 0 of a logit", "class 0 of a sigmoid"],
)
def test_target_0_of_one_unit_is_read_as_the_explanation_meant_it(activation, sign, expected):
    explanation = lrp.Explanation(sign * ONES * KERNEL, np.array([sign * 6.0]), np.array([0]))
    curves = perturbation(dense(KERNEL, activation), ONES, explanation, steps=4)
    np.testing.assert_allclose(curves.most_first[0], expected, atol=1e-6)
    assert curves.area > 0


@pytest.mark.parametrize("head", ["regression", "binary"])
def test_the_head_tells_a_regression_from_class_0_where_the_score_cannot(head):
    x, sign = np.ones((1, 2), "float32"), -1 if head == "binary" else 1
    explanation = lrp.Explanation(sign * x * [2, -2], np.zeros(1), np.array([0]), head=head)
    curves = perturbation(dense([2, -2]), x, explanation, steps=2)
    np.testing.assert_allclose(curves.most_first[0] - curves.most_first[0, 0], [0, -2, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "options", "removed"),
    [
        ((9, 9, 3), {}, np.s_[4, 5]),
        ((9, 9, 3), {"patch": 4}, np.s_[4:8, 4:8]),
        ((3, 9, 9), {"patch": (2, 3), "channel_axis": 0}, np.s_[:, 4:6, 3:6]),
        ((9, 9), {"patch": 3}, np.s_[3:6, 3:6]),
        ((20, 2), {"patch": 5}, np.s_[:5]),
        ((20, 2), {"patch": (5, 1)}, np.s_[:5, 1]),
        ((2, 20), {"patch": 5, "channel_axis": 0}, np.s_[:, 5:10]),
        ((6, 6, 6, 2), {"patch": 3}, np.s_[3:, :3, 3:]),
        ((9, 9, 3), {"segments": np.arange(81).reshape(9, 9) // 27}, np.s_[3:6]),
    ],
)
def test_the_first_region_to_go(shape, options, removed):
    expected, seen = np.ones(shape), []
    expected[removed] = 0
    relevance = np.zeros(shape)
    relevance.flat[np.flatnonzero(expected == 0)[-1]] = 1

    def model(x):
        seen.extend(x)
        return total(x)

    share = float(1 - expected.mean())
    perturbation(model, np.ones((1, *shape)), relevance[None], 1, steps=1, up_to=min(share, 0.34) * 0.7, **options)
    np.testing.assert_array_equal(seen[1], expected)


def test_ties_do_not_follow_the_reading_order():
    x = np.linspace(1, 0, 2000)[None]
    perfect, flat = (perturbation(total, x, relevance, 1).area[0] for relevance in (x, 0 * x))
    assert abs(flat) < 0.1 * perfect


def test_tokens_are_masked_and_special_ones_stay():
    x = {"ids": np.array([[9, 1, 2, 9], [9, 3, 4, 5]]), "mask": np.ones((2, 4), bool)}
    relevance = {"ids": x["ids"] * 1.0, "mask": np.zeros((2, 4))}
    options = {"segments": np.where(x["ids"] == 9, -1, np.arange(4)), "steps": 3}

    def model(x):
        assert x["ids"].dtype.kind == "i"
        return total(x["ids"] * x["mask"])

    curves = perturbation(model, x, relevance, 1, baseline=100, **options)
    np.testing.assert_array_equal(curves.most_first, [[21, 119, 119, 218], [21, 116, 212, 309]])
    with pytest.raises(lrp.Error, match="id of the mask token"):
        perturbation(model, x, relevance, 1, **options)


def test_outputs_positions_and_weights():
    inputs = keras.Input((3, 2))
    model = keras.Model(inputs, {"same": inputs * 1, "sum": keras.ops.cumsum(inputs, axis=1)})
    x = np.array([[[1, 10], [3, 30], [2, 20]]], "float32")
    curves = perturbation(model, x, x, output="sum", position=-1, steps=3)
    np.testing.assert_allclose(curves.most_first, [[60, 30, 10, 0]])
    curves = perturbation(model, x, x, output="same", weights=[[1, 0], [1, 0], [0, -1]], steps=3)
    np.testing.assert_allclose(curves.most_first, [[-16, -19, 1, 0]])
    with pytest.raises(lrp.Error, match="Pass one of these as `output`"):
        perturbation(model, x, x)
    with pytest.raises(lrp.Error, match="with position="):
        perturbation(model, x, x, output="sum")


def test_a_model_that_cannot_be_traced_runs_in_inference_mode():
    class WithNumpy(keras.Model):
        def call(self, x, training=True):
            return keras.ops.convert_to_tensor(x.numpy() @ np.float32(KERNEL) + 100 * training)

    np.testing.assert_allclose(perturbation(WithNumpy(), ONES, ONES * KERNEL, 1, steps=4).most_first[0], MOST)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": None}, "does not say which way"),
        ({"target": 2}, "from 0 to 1"),
        ({"target": [[0, 1]]}, "one whole number"),
        ({"relevance": np.ones((1, 3))}, "relevance has shape"),
        ({"relevance": ONES * np.nan}, "`relevance` has NaN"),
        ({"relevance": lrp.Explanation(ONES, np.ones(1), -np.ones(1))}, "made with `weights`"),
        ({"relevance": lrp.Explanation(ONES, -np.ones(1), np.zeros(1))}, "differs from what the explanation"),
        ({"relevance": lrp.Explanation(ONES, np.full(1, 6), np.zeros(1)), "target": 0}, "speaks for a higher output"),
        ({"up_to": 0.1}, "removes none"),
        ({"x": ONES[:0]}, "no samples"),
        ({"x": np.ones((1, 5)), "relevance": np.ones((1, 5))}, r"failed on a batch of shape \(1, 5\)"),
        ({"patch": 4}, "fewer than two regions"),
        ({"patch": (1, 1)}, "one for each axis"),
        ({"patch": 1, "segments": np.arange(4)}, "only one of them"),
        ({"segments": np.arange(4) / 2}, "whole numbers"),
        ({"baseline": "mean"}, "finite numbers"),
        ({"baseline": [1, 2]}, "broadcasts"),
        ({"steps": 0}, "at least 1"),
        ({"up_to": 50}, "at most 1"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(lrp.Error, match=message):
        perturbation(**{"model": dense(KERNEL), "x": ONES, "relevance": ONES, "target": 1, **changes})


def test_a_channels_first_output_is_read_where_it_was_explained():
    steps = [keras.layers.Conv2D(4, 1), keras.layers.Permute((3, 1, 2)), keras.layers.Softmax(axis=1)]
    model, x = keras.Sequential([keras.Input((8, 8, 3)), *steps]), np.random.default_rng(0).normal(size=(2, 8, 8, 3))
    output, position = np.asarray(model(x)), (1, [5, 6])
    curves = perturbation(model, x, lrp.explain(model, x, 3, position=position), position=position, steps=2)
    np.testing.assert_allclose(curves.most_first[:, 0], output[[0, 1], 3, 1, [5, 6]], rtol=1e-4)
    weights = np.random.default_rng(1).random((4, 8, 8))
    curves = perturbation(model, x, x, weights=weights, steps=2)
    np.testing.assert_allclose(curves.most_first[:, 0], total(weights * output), rtol=1e-4)


def test_softmax_is_refused_on_a_sigmoid_but_not_on_logits_that_look_like_one():
    with pytest.raises(lrp.Error, match="already returns probabilities"):
        perturbation(dense(KERNEL, "sigmoid"), ONES, ONES * KERNEL, 1, softmax=True)
    curves = perturbation(dense(np.divide(KERNEL, 10)), ONES, ONES * KERNEL, 1, softmax=True, steps=4)
    np.testing.assert_allclose(curves.most_first[0], sigmoid(MOST / 10), rtol=1e-5)


@pytest.mark.download
def test_raw_images_are_scored_through_the_preprocessor_that_they_were_explained_through():
    import keras_hub

    model = keras_hub.models.ImageClassifier.from_preset("hf://timm/resnet18.a1_in1k")
    raw = np.random.default_rng(0).integers(0, 256, (1, 150, 200, 3), "uint8")
    explanation = lrp.explain(model, raw)
    curves = lrp.metrics.perturbation(model, raw, explanation, patch=50, steps=1, baseline=127.5)
    ends = model.predict(np.concatenate([raw, np.full(raw.shape, 127.5)]), verbose=0)[:, explanation.target[0]]
    np.testing.assert_allclose(curves.most_first[0], ends, atol=1e-3)
