import keras
import numpy as np
import pytest
from PIL import Image

import lrp

from .models import assert_same, image_model, seeded, snapshot, two_inputs


@pytest.fixture(scope="module")
def analyzer():
    return lrp.Analyzer(image_model())


def assert_same_with_base(found, expected):
    assert_same(found, expected)
    np.testing.assert_allclose(found.base, expected.base, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", ["number", "one", "each"])
def test_a_baseline_is_exported_with_its_score(analyzer, x, kind):
    baseline = {"number": 100, "one": x[-1], "each": x[::-1]}[kind]
    maps, expected = lrp.export(analyzer, x, "maps", baseline=baseline), analyzer.explain(x, baseline=baseline)
    assert_same_with_base(maps[:], expected)
    assert not maps[0].rules
    assert maps.attributes["plan"]["rules"] == []
    np.testing.assert_allclose(maps.base, expected.base, rtol=1e-4, atol=1e-5)
    for mean in maps.mean_per_class().values():
        np.testing.assert_allclose(mean.relevance.sum(), mean.score - mean.base, atol=1e-4)


def test_references_are_read_and_preprocessed_as_the_inputs_are(analyzer, x, tmp_path):
    (tmp_path / "usual").mkdir()
    for index in range(3):
        Image.fromarray(x[-1 - index].astype("uint8")).save(f"usual/{index}.png")
    cases = [("background", "usual", x[-3:] / 255), ("baseline", "usual/0.png", x[-1] / 255), ("baseline", 51, 0.2)]
    for name, given, scaled in cases:
        maps = lrp.export(analyzer, x[:4], "maps", preprocess="unit", format="npy", overwrite=True, **{name: given})
        assert_same_with_base(maps[:], analyzer.explain(x[:4] / 255, **{name: scaled}))


def test_a_model_with_several_inputs_takes_references_in_their_structure():
    analyzer, random = lrp.Analyzer(two_inputs()), np.random.default_rng(0)
    x = [random.normal(size=(5, 4)), random.integers(0, 5, (5, 3))]
    background = [part[:2] for part in x]
    maps = lrp.export(analyzer, x, "maps", background=background)
    assert_same_with_base(maps[:], analyzer.explain(x, background=background))


def test_one_baseline_is_not_taken_for_many_where_the_model_declares_no_shape():
    class Own(keras.Model):
        def build(self, shape):
            self.dense = keras.layers.Dense(2)

        def call(self, x):
            return self.dense(x)

    model, x = Own(), np.arange(9, dtype="float32").reshape(3, 3)
    model(x)
    analyzer = lrp.Analyzer(seeded(model))
    assert_same(lrp.export(analyzer, x, "maps", baseline=x[1])[:], analyzer.explain(x, baseline=x[[1, 1, 1]]))


def test_resuming_needs_the_same_references_and_repairs_a_lost_base(analyzer, x, tmp_path):
    base = lrp.export(analyzer, x[:4], "maps", background=x[-3:]).base
    before = snapshot("maps")
    for other in ({}, {"background": x[-4:-1]}, {"baseline": x[-1]}, {"baseline": 0}):
        with pytest.raises(lrp.Error, match="other references"):
            lrp.export(analyzer, x[:4], "maps", **other)
    assert snapshot("maps") == before
    (tmp_path / "maps/base/c.0").unlink()
    with pytest.raises(lrp.Error, match="damaged"):
        lrp.load("maps")[0]
    np.testing.assert_allclose(lrp.export(analyzer, x[:4], "maps", background=x[-3:]).base, base, rtol=1e-5)
    maps = lrp.export(analyzer, x[:4], "maps", overwrite=True)
    assert (maps.base, maps[0].base, (tmp_path / "maps/base").exists()) == (None, None, False)


def test_references_that_cannot_be_used_stop_the_export(analyzer, x, tmp_path):
    np.save("x.npy", x[:4])
    holed = x[:3].copy()
    holed[1] = np.nan
    for inputs, options, message in [
        (x[:4], {"baseline": x[:3]}, "has 3 samples"),
        ("x.npy", {"baseline": x[:4]}, "has 4 samples"),
        (x[:4], {"background": holed}, "background cannot be used. 1: The sample has NaN"),
        (x[:4], {"background": "missing"}, "no file or folder"),
        (x[:4], {"baseline": 0, "background": x}, "one or the other"),
        (x[:4], {"baseline": 0, "preprocess": np.sqrt}, "as one sample"),
    ]:
        with pytest.raises(lrp.Error, match=message):
            lrp.export(analyzer, inputs, "maps", **options)
    assert not (tmp_path / "maps").exists()


def test_a_region_is_exported_and_must_stay_the_same():
    analyzer = lrp.Analyzer(seeded(keras.Sequential([keras.Input((3, 2)), keras.layers.Dense(2)])))
    x, mask = np.random.default_rng(0).normal(size=(3, 3, 2)), np.array([False, True, True])
    x[:, :2] = [[50, 0], [-50, 0]]  # so that each class wins somewhere
    np.save("mask.npy", mask)
    for given in ("mask.npy", mask):
        assert_same(lrp.export(analyzer, x, "maps", target=0, region=given)[:], analyzer.explain(x, 0, region=mask))
    for other in (~mask, "predicted"):
        with pytest.raises(lrp.Error, match="another target"):
            lrp.export(analyzer, x, "maps", target=0, region=other)
    with pytest.raises(lrp.Error, match="region"):
        lrp.export(analyzer, x, "each", target=0, region=np.eye(3, dtype=bool))
    found = lrp.export(analyzer, x, "won", target=0, region="predicted")[:]
    assert_same(found, analyzer.explain(x, 0, region="predicted"))
