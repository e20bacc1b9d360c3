import keras
import numpy as np
import pytest

import lrp
from lrp._export.stream import Question, Stream, explain_arrays
from lrp._io.samples import preprocessing
from lrp._io.samples.reading import Reader
from lrp._io.samples.source import open_source
from lrp._io.samples.spec import Hints


@pytest.mark.parametrize(("batch_size", "sizes"), [(None, [7]), (3, [3, 3, 1])])
def test_any_function_explains_arrays_with_each_samples_target(batch_size, sizes):
    x, target, seen = {"a": np.arange(14.0).reshape(7, 2), "b": np.ones((7, 1))}, np.arange(7) % 3, []

    def method(x, target):
        seen.append(len(target))
        return {name: values * target[:, None] for name, values in x.items()}

    result = explain_arrays(method, x, target, batch_size)
    assert seen == sizes
    np.testing.assert_array_equal(result.relevance["a"], x["a"] * target[:, None])
    np.testing.assert_array_equal(result.target, target)
    with pytest.raises(lrp.Error, match="6 targets and 7 samples"):
        explain_arrays(method, x, target[1:], batch_size)


def test_every_sample_comes_once_with_its_map_or_its_reason():
    stack = [keras.Input((2,), dtype="int32"), keras.layers.Embedding(5, 2), keras.layers.Flatten()]
    analyzer = lrp.Analyzer(keras.Sequential([*stack, keras.layers.Dense(3)]))
    x, target = np.random.default_rng(0).integers(0, 5, (40, 2)).astype(float), np.arange(40) % 3
    expected = analyzer.explain(x.astype("int32"), target)
    x[0], x[17] = 0.5, 99  # the reader refuses one, and the model the other
    source = open_source(x, analyzer.model, Hints(), print)
    reader = Reader(source.specs, preprocessing.resolve(None))
    stream = Stream.open(analyzer, Question(target, batch_size=8), source, reader)
    batches = [batch for group in stream.explain(stream.runs(source)) for batch in group]
    assert sorted(index for batch in batches for index in batch.index) == list(range(40))
    assert [index for batch in batches if batch.failed for index in batch.index] == [0, 17]
    for batch in (batch for batch in batches if not batch.failed):
        np.testing.assert_allclose(batch.relevance[""], expected.relevance[batch.index], atol=1e-6)
