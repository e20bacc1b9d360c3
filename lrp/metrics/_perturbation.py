"""Perturbation curves show what happens to the output as the input is removed in the order that a map gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from lrp._base.nest import Nest
from lrp._base.progress import progress_bar
from lrp._results import Explanation
from lrp.metrics._arrays import InputName, ModelOrFunction, checked_batch, one_map
from lrp.metrics._curves import Curves
from lrp.metrics._removal import Removal

if TYPE_CHECKING:
    from lrp._explain.keywords import Position, Target


def perturbation(
    model: ModelOrFunction,
    x: Nest,
    relevance: Explanation | Nest,
    target: Target = None,
    *,
    patch: int | Sequence[int] | None = None,
    segments: ArrayLike | None = None,
    baseline: ArrayLike | None = None,
    steps: int = 10,
    up_to: float = 1.0,
    softmax: bool | None = None,
    channel_axis: int | None = None,
    input: InputName = None,
    weights: ArrayLike | None = None,
    output: str | int | None = None,
    position: Position = None,
    region: ArrayLike | None = None,
    preprocess: bool | None = None,
    batch_size: int | None = None,
    progress: bool | None = None,
) -> Curves:
    """Remove regions of each sample, once the most and once the least relevant first, and record the output.

    A region's relevance is its sum. Equal regions come in a fixed random order.

    Args:
        model: any Keras model, or a function from a batch to its outputs.
        relevance: an `Explanation` of `x`, or an array shaped like `x` from any tool.
        target: the class that an array explains; by default the predicted one. Or an `Objective`, which counts as
            the weights that it gives the unchanged samples. An `Explanation` knows its own.
        patch: the side of a region, or one per axis. By default one pixel, time step, voxel, feature or token.
            A region spans all channels, unless they are given a side too.
        segments: in place of `patch`, a label for each position. Negative labels are never removed.
        baseline: what replaces a removed value: a number, or an array that broadcasts to `x`. By default 0;
            token ids need one, such as the id of the mask token.
        steps: the number of equal steps in which the regions go.
        up_to: the share of the regions that is gone after the last step.
        softmax: record probabilities for a model that returns logits (a sigmoid, if it has one unit or
            independent labels). By default that is done for an explanation that was made with `contrast=True`.
        input: the name or index of the input to perturb, where several have relevance.
        weights, output, position, region: as in `Analyzer.explain`. An `Explanation` knows its own.
        preprocess: as in `Analyzer`. An `Explanation` knows its own.
    """
    from lrp.metrics._objectives import objective_and_classes
    from lrp.metrics._readout import Readout
    from lrp.metrics._subject import Subject

    objective, classes = objective_and_classes(target, position, region, weights)
    subject = Subject(model, checked_batch(x), objective, output, preprocess, batch_size).with_options_of([relevance])
    name, maps = one_map(relevance, input)
    removal = Removal(subject, name, patch, segments, baseline, steps, up_to, channel_axis)
    removal.check(maps)
    readout = Readout(subject, classes, relevance if isinstance(relevance, Explanation) else None, softmax)
    with progress_bar(removal.work, "Perturbing", progress) as advance:
        return removal.curves(maps, readout, advance)
