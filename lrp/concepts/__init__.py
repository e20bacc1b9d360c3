"""Ask a whole export what a channel stands for and how a class is decided, and take a shortcut out of a model."""

from lrp.concepts._ranking import top_samples
from lrp.concepts._removal import remove
from lrp.concepts._strategies import Strategies, strategies

__all__ = ["Strategies", "remove", "strategies", "top_samples"]
