"""What a part of a model is taken for."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Role:
    """A Role says what a part of the model is taken for. The plan prints its `reason`."""

    name: Literal["head", "mask", "gate", "attention", "preprocessing"]
    reason: str
