"""Draw the samples that show what one channel stands for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from lrp.plot._show import heatmap

if TYPE_CHECKING:
    from lrp.concepts._views import MapsOrPath, ModelOrPath


def concept(maps: MapsOrPath, layer: str, channel: int, model: ModelOrPath, k: int = 8, **options: object) -> Figure:
    """Draw a channel's top samples with the relevance that flows through it, cropped to where that lies.

    `maps` is an export with this layer's channels, and `model` the model, `Analyzer` or file that it was made with.
    The options are those of `heatmap`.
    """
    from lrp.concepts._views import concept_examples  # only now, since `lrp.concepts` imports this package

    explanation, default_options = concept_examples(maps, layer=layer, channel=channel, model=model, k=k)
    return heatmap(explanation, **{"max_samples": k, **default_options, **options})
