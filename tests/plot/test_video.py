"""Videos, read back from the figure."""

import numpy as np
import pytest

import lrp

from .drawing import drawn, explained, noise


def test_frames_share_a_scale_above_their_sums():
    relevance = noise(1, 3, 5, 6, 2) * np.reshape([1, 10, 100], (3, 1, 1, 1))
    ax = drawn(explained(relevance), kind="video", channel_axis=-1, sampling_rate=2)
    frames = relevance[0].sum(-1)
    np.testing.assert_allclose([image.get_array() for image in ax.images], frames)
    assert len({image.get_clim() for image in ax.images}) == 1
    assert [text.get_text() for text in ax.texts] == ["0 s", "0.5 s", "1 s"]
    above, below = ([bar.get_height() for bar in bars] for bars in ax.child_axes[0].containers)
    np.testing.assert_allclose([above, below], [frames.clip(min=0).sum((1, 2)), frames.clip(max=0).sum((1, 2))])


def test_a_long_video_shows_its_strongest_frame_or_those_asked_for():
    relevance = noise(1, 300, 5, 5, 1)
    relevance[0, 123] *= 9
    assert "frame 123" in [text.get_text() for text in drawn(explained(relevance), kind="video").texts]
    assert [text.get_text() for text in drawn(explained(relevance), frames=[7, 2]).texts] == ["frame 7", "frame 2"]
    with pytest.raises(lrp.Error, match="from 0 to 299"):
        explained(relevance).plot(frames=[300])
