"""Taking a shortcut out of a model, by projecting its direction out of one layer's activations."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from lrp._base import nest
from lrp._base.backend import require_tensorflow
from lrp._base.errors import Error, explained, warn
from lrp._base.nest import Nest
from lrp._results import Explanation
from lrp._results.tables import optional

if TYPE_CHECKING:
    import keras

_BATCH, _MOST_JUDGED = 16, 512  # samples


@explained("lrp.concepts.remove", "Check that the model runs on both sets, and that Keras can save and load it.")
def remove(model: keras.Model, layer: str, affected: Nest | Explanation, clean: Nest | Explanation) -> keras.Model:
    """A new model that does not see what sets the `affected` samples apart from the `clean` ones.

    With v the unit vector between the two sets' mean activations at `layer`, each activation a there becomes
    a + (μ − v·a)·v, where μ is the clean set's mean of v·a (P-ClArC: Anders et al. 2022, "Finding and removing Clever
    Hans"). It tries a direction over positions and channels, and one over channels alone, takes that which brings the
    two sets' outputs closest, and prints how much it did. The new layers are Keras's own, and `model` stays as it is.

    Args:
        model: a Functional or Sequential model.
        layer: the name of a layer in it, or in a model inside it.
        affected, clean: batches, DataFrames or `maps[...]`. They should differ in the shortcut alone.
    """
    require_tensorflow()
    from lrp._base.private_api import all_layers
    from lrp.concepts import _projection, _surgery

    if not _surgery.has_graph(model):
        raise Error("Layers can be put only into a Functional or built Sequential model. Pass such a part of yours.")
    if getattr(model, "preprocessor", None) is not None:
        raise Error("The new model could not keep the preprocessor. Apply it to both sets, then set it to None.")
    sets = [_samples("affected", affected, model), _samples("clean", clean, model)]
    copy = _surgery.copy_of(model)
    target, names = _surgery.layer_named(copy, layer), {each.name for each in all_layers(copy)}
    name = next(name for n in count(1) if (name := f"{target.name}_projected_{n}") not in names)
    tapped = _surgery.with_after(copy, target, tap := _projection.Tap(name))

    # Every other sample is left out at first, to judge the directions on.
    even, odd = ([_rows(x, slice(start, None, 2)) for x in sets] for start in (0, 1))
    judged = [_rows(x, slice(_MOST_JUDGED)) for x in odd]
    before = [_outputs(model, x) for x in judged]
    if not np.allclose(_outputs(tapped, _rows(judged[0], slice(_BATCH))), before[0][:_BATCH], 1e-3, 1e-4):
        raise Error("A copy of the model gives other outputs. Check that its own layers' get_config is complete.")
    if not (gap := _distance(*before)):
        raise Error("The model's outputs are the same for both sets, so there is nothing to remove. Check the sets.")
    halves = [[tap.total(tapped, _batches(x)) for x in half] for half in (even, odd)]
    shape, *other_shapes = tap.sample_shapes

    def without(axis: int | None, totals: list[_projection.Total]) -> keras.Model:
        means = totals[0].mean(axis), totals[1].mean(axis)
        layers = _projection.projection(*means, axis, shape, target.compute_dtype, name)
        return _surgery.with_after(copy, target, layers)

    knowing = [target] if hasattr(target, "data_format") else all_layers(copy)
    is_first = any(getattr(each, "data_format", None) == "channels_first" for each in knowing)
    # Behind a TextVectorization that counts words, Keras declares an axis that the activations do not have.
    has_positions = min(map(len, halves[0][0].by_shape)) > 1 and not tap.is_masked
    axes = [0 if is_first and has_positions else -1, *[None] * (has_positions and all(shape) and not other_shapes)]
    after = {axis: [*map(partial(_outputs, without(axis, halves[0])), judged)] for axis in axes}
    # A model that saw nothing at all would treat both sets alike too, so harm to the clean set counts a little.
    best = min(after, key=lambda axis: _distance(*after[axis]) + _distance(after[axis][1], before[1]) / 4)
    left = _distance(*after[best]) / gap
    if _gives_one_class(model, judged[1]):
        harm = (
            f"{np.mean(_decisions(before[1]) != _decisions(after[best][1])):.0%} of the clean ones change their class"
        )
    else:
        harm = f"the clean ones' outputs change by {np.abs(after[best][1] - before[1]).mean():.3g} on average"
    print(
        f"Projected a direction over {'positions and channels' if best is None else 'channels'} out of '{layer}'. On "
        f"samples left out to test it, {left:.0%} of the distance between the two sets' outputs is left, and {harm}."
    )
    if left > 0.5:
        warn(f"The model still tells the two sets apart after '{layer}'. Try another layer, or sets that differ less.")
    return without(best, [first + second for first, second in zip(*halves, strict=True)])


def _samples(name: str, x: Nest | Explanation, model: keras.Model) -> Nest:
    from lrp._explain.adapters import Translation, frames

    if isinstance(x, list | tuple) and x and all(isinstance(each, str) for each in x):
        raise Error(f"{name} is a list of strings. For samples' names, pass maps[names]; for texts, an array of them.")
    if isinstance(x, list | tuple) and len(model.inputs) == 1 < len(x):  # of samples, and not of inputs
        x = np.asarray(x)
    if isinstance(x, Explanation):
        if x.inputs is None:
            raise Error(f"The maps in {name} hold no inputs. Pass arrays, or export as Zarr without --no-inputs.")
        is_joined = x.features is not None and len(model.inputs) > 1
        x = optional("pandas").DataFrame(x.inputs, columns=x.features) if is_joined else x.inputs
    x = nest.apply(np.asarray, frames.translate(model, Translation(x)).x if nest.is_pandas(x) else x)
    if len(lengths := {array.shape[:1] for array in nest.leaves(x)}) != 1 or min(lengths) < (2,):
        raise Error(f"{name} must be a batch of two or more samples, as the model takes it. Pass arrays or maps[...].")
    return nest.apply(lambda array: array.astype(object) if array.dtype.kind in "STU" else array, x)


def _rows(x: Nest, rows: slice) -> Nest:
    return nest.apply(lambda array: array[rows], x)


def _batches(x: Nest) -> Iterator[Nest]:
    import tensorflow as tf

    for start in range(0, len(nest.leaves(x)[0]), _BATCH):
        yield nest.apply(tf.constant, _rows(x, slice(start, start + _BATCH)))


def _outputs(model: keras.Model, x: Nest) -> np.ndarray:
    """Samples x values. Probabilities near 0 or 1 would hide a difference that their logits show."""
    from lrp._base.private_api import logits_of

    results = (map(logits_of, nest.leaves(model(batch, training=False))) for batch in _batches(x))
    outputs = np.vstack([np.hstack([np.asarray(y, "float64").reshape(len(y), -1) for y in each]) for each in results])
    if not np.isfinite(outputs).all():
        raise Error("The model's outputs are not finite on these samples. Check them for NaN.")
    return outputs


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    """The energy distance, which is 0 only if two sets have the same distribution."""
    from scipy.spatial.distance import cdist

    squared = 2 * cdist(first, second).mean() - cdist(first, first).mean() - cdist(second, second).mean()
    return max(0.0, squared) ** 0.5


def _gives_one_class(model: keras.Model, x: Nest) -> bool:
    """Unlike a regression, a segmentation or a model with several outputs."""
    from lrp._base.private_api import logits_of

    y, *others = nest.leaves(model(next(_batches(x)), training=False))
    loss = getattr(model, "loss", None)
    are_logits = y.shape[-1] > 1 if loss is None else "crossentropy" in str(loss).lower()
    return not others and y.ndim <= 2 and (are_logits or logits_of(y) is not y)


def _decisions(outputs: np.ndarray) -> np.ndarray:
    return outputs.argmax(1) if outputs.shape[1] > 1 else outputs > 0
