"""The loss that a model was compiled with, which tells what its output means.

Only the loss's name and its numbers and flags are read from the file. So no code of the file's runs, and a loss
of the user's own needs no custom object.
"""

import inspect
from typing import Any

import keras

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._io.models.files import ModelFile


@keras.saving.register_keras_serializable("lrp")
class StoredLoss(keras.Loss):
    """Stands for a loss of the user's own class, of which the file holds only the name and the settings."""

    def __init__(self, class_of_loss: str, from_logits: bool = False) -> None:
        super().__init__(name="loss")
        self.__name__ = class_of_loss
        self.from_logits = from_logits

    def __repr__(self) -> str:
        return f"<{self.__name__}, as stored in the model's file>"

    def call(self, y_true: Nest, y_pred: Nest) -> Nest:
        raise Error(f"The model's file holds only the name of the loss {self.__name__}. Compile the model again.")

    def get_config(self) -> dict[str, Any]:
        return {"class_of_loss": self.__name__, "from_logits": self.from_logits}


def restore_loss(model: keras.Model, file: ModelFile) -> None:
    """Compile the model with the stored loss, so that a copy which is saved later has it too."""
    loss = _loss(file.loss)
    if isinstance(loss, dict) and file.release < (3,):
        loss = _by_position(loss, file.config["config"])
    if loss is not None:
        keras.Model.compile(model, loss=loss)  # a subclass's own `compile` may take other arguments


def _by_position(losses: dict[str, Nest], config: Any) -> Nest:
    """Losses by the names of Keras 2's last layers, as a list. Those that were operations have other names now."""
    outputs = config.get("output_layers") if isinstance(config, dict) else None
    if not isinstance(outputs, list):
        return losses
    is_alone = isinstance(outputs[0], str)
    last_layers = [outputs[0]] if is_alone else [output[0] for output in outputs if isinstance(output, list)]
    if not all(isinstance(name, str) for name in last_layers) or not losses.keys() <= set(last_layers):
        return losses
    return [losses.get(name) for name in last_layers]


def _loss(stored: Any) -> Nest:
    """A name, a loss, or a list or a dict of them by output."""
    match stored:
        case {"class_name": "function", "config": str(name)} | str(name):
            return name.rpartition(">")[2]
        case {"class_name": "__lambda__"}:
            return "<lambda>"
        case {"class_name": "__tuple__"}:
            return _loss(stored.get("items", stored.get("config")))
        case {"class_name": str(name), "config": dict(settings)}:
            return _loss_of_class(settings.get("class_of_loss", name).rpartition(">")[2], settings)
        case dict():
            return {output: _loss(loss) for output, loss in stored.items()}
        case list():
            return [_loss(loss) for loss in stored]
    return None


def _loss_of_class(name: str, settings: dict[str, Any]) -> keras.Loss:
    kind = getattr(keras.losses, name, None)
    from_logits = bool(settings.get("from_logits"))
    if not (inspect.isclass(kind) and issubclass(kind, keras.Loss)) or kind is keras.Loss:
        return StoredLoss(name, from_logits)
    # Its other settings are plain values too, such as Huber's delta. Keras 2's reductions have other names.
    taken = inspect.signature(kind).parameters.keys() - {"reduction", "dtype"}
    return kind(**{key: value for key, value in settings.items() if key in taken and isinstance(value, int | float)})
