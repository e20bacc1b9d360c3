"""Restore the loss that a model was compiled with, which tells what its output means.

Only the loss's name and its numbers and flags are read from the file. So no code of the file's runs, and a loss
of the user's own needs no custom object.
"""

import inspect

import keras

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._io.models.files import ModelFile


@keras.saving.register_keras_serializable("lrp")
class StoredLoss(keras.Loss):
    """A StoredLoss stands for a loss of the user's own class, of which the file holds only name and settings."""

    def __init__(self, class_of_loss: str, from_logits: bool = False) -> None:
        super().__init__(name="loss")
        self.__name__ = class_of_loss
        self.from_logits = from_logits

    def __repr__(self) -> str:
        return f"<{self.__name__}, as stored in the model's file>"

    def call(self, y_true: Nest, y_pred: Nest) -> Nest:
        raise Error(f"The model's file holds only the name of the loss {self.__name__}. Compile the model again.")

    def get_config(self) -> dict[str, object]:
        return {"class_of_loss": self.__name__, "from_logits": self.from_logits}


def restore_loss(model: keras.Model, file: ModelFile) -> None:
    """Compile the model with the stored loss, so that a copy which is saved later has it too."""
    loss = _decode_loss(file.loss)
    if isinstance(loss, dict) and file.release < (3,):
        loss = _by_position(loss, file.config["config"])
    if loss is not None:
        keras.Model.compile(model, loss=loss)  # a subclass's own `compile` may take other arguments


def _by_position(losses: dict[str, Nest], model_settings: object) -> Nest:
    """Turn losses by the names of Keras 2's last layers into a list in the order of the outputs, if that is possible.

    Last layers that were TensorFlow operations have other names now.
    """
    outputs = model_settings.get("output_layers") if isinstance(model_settings, dict) else None
    if not isinstance(outputs, list):
        return losses
    # An output is a list that begins with its layer's name. A model's only output may stand by itself.
    if isinstance(outputs[0], str):
        outputs = [outputs]
    last_layers = [output[0] for output in outputs if isinstance(output, list)]
    if not all(isinstance(name, str) for name in last_layers) or not losses.keys() <= set(last_layers):
        return losses
    return [losses.get(name) for name in last_layers]


def _decode_loss(stored: object) -> Nest:
    """Return what `compile` takes for a stored loss: a name, a loss, or a list or a dict of them by output."""
    match stored:
        case {"class_name": "function", "config": str(name)} | str(name):
            return _without_package(name)
        case {"class_name": "__lambda__"}:
            return "<lambda>"
        case {"class_name": "__tuple__", **rest}:
            return _decode_loss(rest.get("items", rest.get("config")))
        case {"class_name": str(name), "config": dict(settings)}:
            class_name = settings.get("class_of_loss", name)  # which a `StoredLoss` has
            return _loss_of_class(_without_package(class_name), settings)
        case dict():
            return {output: _decode_loss(loss) for output, loss in stored.items()}
        case list():
            return [_decode_loss(loss) for loss in stored]
    return None


def _without_package(registered_name: str) -> str:
    return registered_name.rpartition(">")[2]


def _loss_of_class(name: str, settings: dict[str, object]) -> keras.Loss:
    """Make Keras's loss of this name from the numbers and flags among its settings, or else a `StoredLoss`."""
    loss_class = getattr(keras.losses, name, None)
    if not (inspect.isclass(loss_class) and issubclass(loss_class, keras.Loss)) or loss_class is keras.Loss:
        return StoredLoss(name, from_logits=bool(settings.get("from_logits")))
    # Its other settings are plain values too, such as Huber's delta. Keras 2's reductions have other names.
    parameters = inspect.signature(loss_class).parameters.keys() - {"reduction", "dtype"}
    plain = {key: value for key, value in settings.items() if key in parameters and isinstance(value, int | float)}
    return loss_class(**plain)
