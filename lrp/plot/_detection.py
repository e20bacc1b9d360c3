"""Show the detection that a map is about: its box on the picture, and its class and confidence in the title."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from lrp._results import Explanation
from lrp._results.detections import corners_of
from lrp.plot._labels import ClassNames, target_name

_LARGEST_SHARE = 2  # of a picture's side; a box may reach beyond the picture
_GREEN = "#00a651"  # which the map's colours do not have


def draw_box(ax: Axes, explanation: Explanation, index: int, height: int, width: int) -> None:
    """Draw a sample's box over its picture, if it has one. The line is dashed where the box's format is assumed."""
    detection = explanation.detection
    if detection is None or not detection.found[index]:
        return
    assumed = _assumed_format(explanation, index)
    corners = corners_of(detection.box[index], assumed, height, width) if assumed else detection.corners[index]
    left, top, right, bottom = corners - 0.5  # Matplotlib puts the middle of the first pixel at 0
    box = Rectangle((left, top), right - left, bottom - top, fill=False, color=_GREEN, linewidth=1.3)
    box.set(linestyle="--" if assumed else "-", path_effects=[withStroke(linewidth=2.3, foreground="white")])
    ax.add_artist(box)  # `add_patch` would widen the axes for a box that reaches beyond the picture


def with_box(colours: np.ndarray, explanation: Explanation, index: int) -> np.ndarray:
    """Return a sample's picture with its box painted in. With no caption to say so, no format is assumed."""
    if explanation.detection is None or np.isnan(explanation.detection.corners[index]).any():
        return colours
    height, width = colours.shape[:2]
    left, top, right, bottom = explanation.detection.corners[index].clip(0, [width, height] * 2)
    rows, columns = np.indices((height, width)) + 0.5
    depth_inside = np.minimum.reduce([columns - left, rows - top, right - columns, bottom - rows])
    on_line = (depth_inside >= 0) & (depth_inside < max(1, max(height, width) / 100))
    return np.where(on_line[..., None], to_rgb(_GREEN), colours)


def detection_caption(explanation: Explanation, index: int, class_names: ClassNames | None) -> str:
    """Return a caption such as "cat, confidence 0.87", and below it the score and what is assumed of the box."""
    detection = explanation.detection
    assert detection is not None
    if not detection.found[index]:
        return "no such detection"
    target = int(explanation.target[index])
    if target < 0:
        name = "detection"
    elif class_names is None:
        name = f"class {target}"
    else:
        name = target_name(target, explanation.head, class_names)
    caption = f"{name}, confidence {detection.confidence[index]:#.2g}\nscore {explanation.score[index]:.3g}"
    if explanation.base is not None:
        caption += f", base {explanation.base[index]:.3g}"
    assumed = _assumed_format(explanation, index)
    return f"{caption}\nassuming box_format={assumed!r}" if assumed else caption


def _assumed_format(explanation: Explanation, index: int) -> str | None:
    """Return the format that a box is drawn in if nobody has told it: TensorFlow's order, in the likelier unit."""
    detection = explanation.detection
    assert detection is not None
    if not np.isnan(detection.corners[index]).any():
        return None
    return "rel_yxyx" if np.abs(detection.box[index]).max() <= _LARGEST_SHARE else "yxyx"
