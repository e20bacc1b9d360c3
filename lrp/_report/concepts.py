"""Find the channels that each strategy and class relies on, and the class's samples that show them best."""

from collections.abc import Iterator

import numpy as np

from lrp._io.store.maps import Maps
from lrp._report.groups import EXAMPLE_COUNT, ChannelShare, ClassFindings, Concept, Strategy, strategies_of
from lrp.concepts._features import channel_shares

_CONCEPT_COUNT = 3  # of a class, besides the first of each strategy


def add_concepts(maps: Maps, layer: str, classes: list[ClassFindings], is_best_class: np.ndarray) -> None:
    """Fill in the channels of each strategy and the concepts of each class, in two passes over the stored channels.

    `is_best_class` tells for each row whether it explains its sample's first class, and not a runner-up.
    """
    share_sums = _share_sums(maps, layer, strategies_of(classes))
    for strategy, sums in share_sums.items():
        strategy.channels = _largest_channels(sums / len(strategy.rows))
    channels_by_class = [_channels_of_class(found, share_sums) for found in classes]

    shares = _shares_of_own_channels(maps, layer, classes, channels_by_class)
    for found, channels in zip(classes, channels_by_class, strict=True):
        for column, (channel, share) in enumerate(channels):
            top_rows = _top_rows(found.rows, shares[found.rows, column], is_best_class[found.rows])
            found.concepts.append(Concept(channel, share, top_rows))


def _pieces(maps: Maps, layer: str, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a few of the rows at a time, with the share of each channel in them."""
    start = 0
    for shares in channel_shares(maps, rows, layer):
        yield rows[start : start + len(shares)], shares
        start += len(shares)


def _share_sums(maps: Maps, layer: str, strategies: list[Strategy]) -> dict[Strategy, np.ndarray]:
    """Add up each channel's share over the rows of each strategy."""
    strategy_of_row = np.full(len(maps), -1)  # the place in `strategies`
    for index, strategy in enumerate(strategies):
        strategy_of_row[strategy.rows] = index

    sums = np.zeros((len(strategies), maps.channels[layer].shape[1]))
    for rows, shares in _pieces(maps, layer, np.flatnonzero(strategy_of_row >= 0)):
        for index, row_shares in zip(strategy_of_row[rows].tolist(), shares, strict=True):
            sums[index] += row_shares
    return dict(zip(strategies, sums, strict=True))


def _largest_channels(mean_shares: np.ndarray) -> list[ChannelShare]:
    """Return the few channels with the largest positive shares, the largest first."""
    largest = np.argsort(-mean_shares, kind="stable")[:_CONCEPT_COUNT]
    return [ChannelShare(int(channel), float(mean_shares[channel])) for channel in largest if mean_shares[channel] > 0]


def _channels_of_class(found: ClassFindings, share_sums: dict[Strategy, np.ndarray]) -> list[ChannelShare]:
    """Return the largest channels of a class and the first of each of its strategies, the largest first."""
    mean_shares = np.sum([share_sums[strategy] for strategy in found.strategies], axis=0) / len(found.rows)
    channels = {largest.channel for largest in _largest_channels(mean_shares)}
    channels |= {strategy.channels[0].channel for strategy in found.strategies if strategy.channels}
    shares = [ChannelShare(channel, float(mean_shares[channel])) for channel in sorted(channels)]
    return sorted(shares, key=lambda channel: -channel.share)


def _shares_of_own_channels(
    maps: Maps, layer: str, classes: list[ClassFindings], channels_by_class: list[list[ChannelShare]]
) -> np.ndarray:
    """Return for each row the shares of its own class's channels, as rows x the most channels that a class has."""
    width = max(len(channels) for channels in channels_by_class)
    wanted = np.zeros((len(maps), width), int)
    for found, channels in zip(classes, channels_by_class, strict=True):
        wanted[found.rows, : len(channels)] = [channel for channel, _ in channels]

    own_shares = np.zeros(wanted.shape)
    all_rows = np.sort(np.concatenate([found.rows for found in classes]))
    for rows, shares in _pieces(maps, layer, all_rows):
        own_shares[rows] = np.take_along_axis(shares, wanted[rows], axis=1)
    return own_shares


def _top_rows(rows: np.ndarray, shares: np.ndarray, is_best_class: np.ndarray) -> list[int]:
    """Return the rows with the largest positive shares. A runner-up's map is of another class's sample, and is last."""
    order = np.lexsort((-shares, ~is_best_class))
    positive = order[shares[order] > 0]
    return rows[positive[:EXAMPLE_COUNT]].tolist()
