"""Ask a whole export what a channel stands for and how a class is decided; prove a shortcut, and take it out."""

from lrp.concepts._ranking import top_samples
from lrp.concepts._removal import remove
from lrp.concepts._shortcuts import shortcuts
from lrp.concepts._shortcuts.finding import Shortcut
from lrp.concepts._strategies import Strategies, strategies

__all__ = ["Shortcut", "Strategies", "remove", "shortcuts", "strategies", "top_samples"]
