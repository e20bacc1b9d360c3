"""Train a model so that it keeps off the parts of its inputs that masks forbid."""

from lrp.training._guided import Guided

__all__ = ["Guided"]
