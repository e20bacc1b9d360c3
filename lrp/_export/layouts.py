"""Work out the layouts that an export stores."""

from lrp._explain.layouts import with_labels
from lrp._export.pipeline import Pipeline
from lrp._io.samples.collection import Samples
from lrp._results import Layout


def layouts_to_store(samples: Samples, pipeline: Pipeline, kind: str | None) -> dict[str, Layout]:
    """Return the layout of each input: that of the first sample, with the samples' names and the user's `kind`."""
    example = pipeline.example
    keeps_order = pipeline.reader.preprocessing.function is None  # a function may put the variables in any order
    layouts = {}
    for name, layout in example.layouts.items():
        shape = example.relevance[name].shape[1:]
        if keeps_order and layout.feature_names is None and name in samples.labels:
            layout = with_labels(layout, samples.labels[name], shape).with_letters_found(example.inputs[name])
        layouts[name] = layout if kind is None else layout.as_kind(kind, shape)
    return layouts
