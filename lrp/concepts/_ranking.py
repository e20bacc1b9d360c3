"""Find the samples that show what a channel stands for."""

from numbers import Integral

import numpy as np

from lrp._base.errors import Error
from lrp._base.options import checked_count
from lrp.concepts._features import MapsOrPath, as_maps, channel_shares, channels_of


def top_samples(maps: MapsOrPath, layer: str, channel: int, k: int = 8) -> np.ndarray:
    """Return the indices of the k samples where the channel has the largest share of the layer's relevance, best first.

    The share is R_c / Σ|R|. Ranking by relevance shows what the model uses a channel for, where ranking by activation
    shows only what excites it: relevance maximisation (Achtibat et al. 2023, "From attribution maps to
    human-understandable explanations through Concept Relevance Propagation").
    """
    maps = as_maps(maps)
    k = checked_count("k", k)
    count = channels_of(maps, layer).shape[1]
    if isinstance(channel, bool) or not isinstance(channel, Integral) or not 0 <= int(channel) < count:
        raise Error(f"channel is {channel!r}, and '{layer}' has {count}. Pass a number from 0 to {count - 1}.")
    rows = np.flatnonzero(maps.done)
    if not len(rows):
        raise Error("No sample of the export is done. Run it again.")
    # Without the copy, a view would keep each whole piece in memory.
    shares = np.concatenate([piece[:, channel].copy() for piece in channel_shares(maps, rows, layer)])
    if shares.max() <= 0:
        raise Error(
            f"Channel {channel} of '{layer}' has no positive relevance in any sample, so none shows what it is for. "
            "Choose another channel, or export more samples."
        )
    best_first = np.argsort(-shares, kind="stable")
    return rows[best_first[:k]]
