"""The samples that show what a channel stands for."""

import os
from numbers import Integral

import numpy as np

from lrp._base.errors import Error
from lrp._base.options import checked_count
from lrp._io.store.maps import Maps
from lrp.concepts._features import channels_of, opened, shares


def top_samples(maps: Maps | str | os.PathLike, layer: str, channel: int, k: int = 8) -> np.ndarray:
    """The indices of the k samples in which the channel has the largest share of the layer's relevance, best first.

    The share is R_c / Σ|R|. Ranking by relevance shows what the model uses a channel for, where ranking by activation
    shows only what excites it: relevance maximisation (Achtibat et al. 2023, "From attribution maps to
    human-understandable explanations through Concept Relevance Propagation").
    """
    maps, k = opened(maps), checked_count("k", k)
    count = channels_of(maps, layer).shape[1]
    if isinstance(channel, bool) or not isinstance(channel, Integral) or not 0 <= int(channel) < count:
        raise Error(f"channel is {channel!r}, and '{layer}' has {count}. Pass a number from 0 to {count - 1}.")
    if not len(rows := np.flatnonzero(maps.done)):
        raise Error("No sample of the export is done. Run it again.")
    share = np.concatenate([piece[:, channel].copy() for piece in shares(maps, rows, layer)])  # a view holds the piece
    if share.max() <= 0:
        raise Error(
            f"Channel {channel} of '{layer}' has no positive relevance in any sample, so none shows what it is for. "
            "Choose another channel, or export more samples."
        )
    return rows[np.argsort(-share, kind="stable")[:k]]
