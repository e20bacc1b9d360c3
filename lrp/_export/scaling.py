"""Detect pixels that would be scaled twice, or not at all. They still get a class and a map, but wrong ones."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import keras
import numpy as np

from lrp._base.errors import Error, warn
from lrp._base.private_api import all_layers
from lrp._explain import inspection
from lrp._export.pipeline import Pipeline
from lrp._io.batch import Arrays
from lrp._io.samples.collection import Samples
from lrp._io.samples.origins import File

_WHITE = 255


@dataclass(frozen=True)
class Family:
    """A Family of pretrained models is known by its layers' names, even when it is nested, cut short or saved."""

    title: str
    layers: tuple[str, ...]  # each is part of the name of one of its layers
    scaling: str | None  # what its `preprocess_input` does, or None where that is not one thing


# The first that fits counts. Those that can scale by themselves are here for when they are made without that.
_FAMILIES = (
    Family("Xception", ("block1_conv1_bn", "block1_conv2_act", "block2_sepconv1"), "signed"),
    Family("VGG", ("block1_conv1", "block1_conv2", "block1_pool", "block2_conv1"), "caffe"),
    Family("DenseNet", ("conv2_block1_0_bn", "conv2_block1_concat"), "imagenet"),
    Family("ResNetV2", ("conv1_conv", "conv2_block1_preact_bn"), "signed"),
    Family("ResNet", ("conv1_conv", "conv1_bn", "conv2_block1_1_conv"), "caffe"),
    Family("ResNet", ("bn_conv1", "res2a_branch2a"), "caffe"),  # as standalone Keras named its layers
    Family("MobileNet", ("conv_dw_1", "conv_pw_1"), "signed"),
    Family("MobileNetV2 or V3", ("expanded_conv", "depthwise", "project"), "signed"),
    Family("InceptionV3", ("mixed0",), "signed"),
    Family("InceptionResNetV2", ("mixed_5b",), "signed"),
    Family("NASNet", ("stem_conv1", "stem_bn1"), "signed"),
    Family("EfficientNet", ("stem_conv", "block1a_project_conv"), None),
    Family("ConvNeXt", ("stage_0_block_0_depthwise_conv",), "imagenet"),
)


def has_raw_pixels(samples: Samples) -> bool:
    """Tell whether some samples come from image files or other files of bytes, and so run from 0 to 255."""
    origins = samples.origins if samples.count is not None else ()
    return any(isinstance(origin, File) and origin.dtype == np.uint8 for origin in origins)


def refuse_unscaled_pixels(pipeline: Pipeline) -> None:
    """Refuse raw pixels for a pretrained family that nothing in the model scales them for.

    The family's own scaling is only suggested, since a model that was trained further may have had any other.
    """
    family = family_of(pipeline.explainer.analyzer.model)
    if family is None:
        return
    if any(np.isclose(white.max(), _WHITE, rtol=1e-4) for _, white in _at_first_weights(pipeline, _WHITE)):
        usual = f", most likely --preprocess {family.scaling}" if family.scaling else ""
        raise Error(
            f"The model is built on {family.title}, which takes scaled pixels, but the files hold values from 0 to 255 "
            f"and no layer scales them. Choose the scaling that it was trained with{usual}; or --preprocess none for "
            "raw pixels. In Python, that is preprocess=."
        )


def warn_if_scaled_twice(pipeline: Pipeline) -> None:
    """Warn of a chosen scaling before the model's own. It is no error, since the model may have been trained so."""
    scaling = pipeline.reader.preprocessing.name
    if scaling not in ("unit", "signed", "imagenet", "caffe"):
        return
    for (layer, black), (_, white) in zip(
        _at_first_weights(pipeline, 0), _at_first_weights(pipeline, _WHITE), strict=True
    ):
        gain = np.abs(white - black).max() / _WHITE
        is_divided = 1 / 257 < gain < 1 / 50  # by about as much as pixels vary
        is_centred = np.isclose(gain, 1, rtol=1e-3) and -_WHITE < black.min() < -50  # as "caffe" does
        if is_divided or is_centred:
            warn(
                f"The model scales its input already, before the layer '{layer}', and '{scaling}' scales it before "
                "that. If the model was trained on values from 0 to 255, leave out --preprocess."
            )
            return


def family_of(model: keras.Layer) -> Family | None:
    layers = all_layers(model)
    for layer in layers:
        bases = type(layer).__mro__
        if any(base.__module__.startswith("keras_hub.") and base.__name__ == "Backbone" for base in bases):
            return Family(f"keras-hub's {type(layer).__name__}", (), None)
    for family in _FAMILIES:
        if all(any(part in layer.name for layer in layers) for part in family.layers):
            return Family(f"Keras's {family.title}", family.layers, family.scaling)
    return None


def _at_first_weights(pipeline: Pipeline, value: int) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name of each first layer with weights, and what it gets of a sample that has this value throughout."""
    inputs: Arrays = dict(pipeline.example.inputs)
    for name, x in inputs.items():
        if x.dtype.kind == "f" or x.dtype == np.uint8:  # the others may be ids
            inputs[name] = np.full_like(x, value)
    return inspection.at_first_weights(pipeline.explainer.job(replace(pipeline.example, inputs=inputs)))
