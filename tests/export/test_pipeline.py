import keras
import numpy as np

import lrp
from lrp._export.options import ExportOptions
from lrp._export.prepare import prepare

from .models import image_model


def test_large_samples_go_a_few_at_a_time_so_that_a_kill_costs_little():
    x = np.ones((1, 512, 512, 3), "float32")
    pipeline = prepare(image_model(x.shape[1:]), x, ExportOptions(), print).pipeline
    assert pipeline.batch_size * x.nbytes <= 2**30  # the analyzer's largest budget


def test_every_sample_comes_once_with_its_map_or_its_reason():
    stack = [keras.Input((2,), dtype="int32"), keras.layers.Embedding(5, 2), keras.layers.Flatten()]
    analyzer = lrp.Analyzer(keras.Sequential([*stack, keras.layers.Dense(3)]))
    x, target = np.random.default_rng(0).integers(0, 5, (40, 2)).astype(float), np.arange(40) % 3
    expected = analyzer.explain(x.astype("int32"), target)
    x[0], x[17] = 0.5, 99  # the reader refuses one, and the model the other
    samples, pipeline, _ = prepare(analyzer, x, ExportOptions(keywords={"target": target, "batch_size": 8}), print)
    batches = [batch for group in pipeline.explain(pipeline.ranges(samples)) for batch in group]
    assert sorted(index for batch in batches for index in batch.index) == list(range(40))
    assert [index for batch in batches if batch.failed for index in batch.index] == [0, 17]
    for batch in (batch for batch in batches if not batch.failed):
        np.testing.assert_allclose(batch.relevance[""], expected.relevance[batch.index], atol=1e-6)
