"""Files as the model would get them, without a model."""

import numpy as np

from lrp._io.samples import files, preprocessing, unpacking
from lrp._io.samples.origins import ranges_of
from lrp._io.samples.reading import Reader
from lrp._io.samples.spec import Hints, Spec


def read(path, shape, dtype="float32", preprocess=None, **hints):
    """For each sample in order, its array or the reason why it has none."""
    samples = read_inputs(path, (Spec("", shape, dtype),), preprocess, **hints)
    return [sample if isinstance(sample, str) else sample[""] for sample in samples]


def read_inputs(path, specs, preprocess=None, **hints):
    reader, samples = Reader(specs, preprocessing.resolve(preprocess)), {}
    for run in ranges_of(files.find([path]).open(specs, Hints(**hints))):
        for batch in reader.read(run):
            for row, index in enumerate(batch.index):
                samples[index] = batch.error[row] or {name: x[row] for name, x in batch.inputs.items()}
    unpacking.release()
    return [samples[index] for index in range(len(samples))]


def assert_reads_as(path, expected, shape=None, **options):
    expected = np.asarray(expected, "float32")
    samples = read(path, shape or expected.shape[1:], **options)
    assert not [sample for sample in samples if isinstance(sample, str)]
    np.testing.assert_array_equal(np.stack(samples), expected, strict=True)


def refusal(path, shape, **options):
    (reason,) = read(path, shape, **options)
    assert isinstance(reason, str)
    return reason


def passed_over(path, shape, **hints):
    listing = files.find([path])
    listing.open((Spec("", shape, "float32"),), Hints(**hints))
    return listing.omissions
