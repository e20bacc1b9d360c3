"""Draw a row of a table as one signed bar for each feature."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from lrp._base.errors import Error
from lrp._base.options import checked_count
from lrp._results.shapes import is_flat
from lrp.plot._colours import ColourScale, robust_limit
from lrp.plot._figure import label_bars
from lrp.plot._labels import checked_names, printable, shortened, value_label
from lrp.plot._picture import SampleMap, SamplePicture


class BarPicture(SamplePicture):
    """A BarPicture has a bar for each of the `top` strongest features, and one for the sum of the others."""

    has_colour_scale = False

    def __init__(self, sample: SampleMap, *, feature_names: Sequence[str] | None = None, top: int = 15) -> None:
        if not is_flat(sample.relevance.shape):
            raise Error(f"A sample of shape {sample.relevance.shape} is not a row of a table. Choose another `kind`.")
        relevance = sample.relevance.ravel()
        labels = _feature_labels(sample, feature_names)

        order = np.argsort(-sample.focus.ravel(), kind="stable")
        strongest, others = np.split(order, [checked_count("top", top)])
        self.labels = [labels[index] for index in strongest]
        self.values = relevance[strongest]
        if others.size:  # the bars always add up to the whole relevance
            self.labels.append(f"sum of {others.size} others" if others.size > 1 else labels[others[0]])
            self.values = np.append(self.values, relevance[others].sum())
        self.limit = self.peak = robust_limit(self.values, percentile=100)
        self.size = (5.5, 0.7 + 0.24 * len(self.values))

    def draw(self, ax: Axes, scale: ColourScale) -> None:
        ax.barh(range(len(self.values)), self.values, color=scale.sign_colours(self.values))
        label_bars(ax, self.labels, f"relevance: {scale.meaning}")
        left = -1.05 if (self.values < 0).any() else -0.02
        ax.set_xlim(left * scale.limit, 1.05 * scale.limit)


def _feature_labels(sample: SampleMap, feature_names: Sequence[str] | None) -> list[str]:
    """Return each feature's name, followed by its value if the inputs are known."""
    count = sample.relevance.size
    if feature_names is None:
        feature_names = sample.layout.feature_names
    if feature_names is None:
        names = [f"feature {index}" for index in range(count)]
    else:
        names = [printable(name) for name in checked_names("feature_names", feature_names, count)]
    if sample.inputs is None:
        return names
    values = [shortened(value_label(value, digits=4)) for value in sample.inputs.flat]
    return [f"{name} = {value}" for name, value in zip(names, values, strict=True)]
