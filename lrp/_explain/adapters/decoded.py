"""Make the decoding that a keras-hub detector does in `predict` a part of its call."""

import keras

from lrp._base import private_api
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor


class Decoded(keras.Layer):
    """Decoded is a keras-hub detector that returns its detections, and not the numbers of all its anchors."""

    def __init__(self, model: keras.Layer) -> None:
        super().__init__(name=model.name, dtype="float32")
        self.model = model
        self.built = True

    @property
    def bounding_box_format(self) -> str:
        if _is_from_hub(self.model, "DFineObjectDetector"):  # it decodes to this one, whatever format it was given
            return "yxyx"
        return self.model.bounding_box_format

    def call(self, images: Tensor, training: bool = False) -> Nest:
        # A call of the model as a layer would put its name in front of the names of all steps.
        outputs = type(self.model).call(self.model, images, training=training)
        return self.model.decode_predictions(outputs, images)


def decoded(model: keras.Layer) -> Decoded | None:
    """Return a keras-hub detector with its decoding, and None for any other model.

    It is kept with the model, so that its traces serve later calls.
    """
    if not _is_from_hub(model, "ObjectDetector") or not hasattr(model, "decode_predictions"):
        return None
    attached = private_api.attached(model)
    if "decoded" not in attached:
        attached["decoded"] = Decoded(model)
    return attached["decoded"]


def _is_from_hub(model: keras.Layer, name: str) -> bool:
    return any(kind.__module__.startswith("keras_hub.") and kind.__name__ == name for kind in type(model).__mro__)
