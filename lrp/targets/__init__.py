"""What is explained: a class, a contrast, a region, weights, a function of the outputs, an anomaly or a detection.

The keywords of `explain`, such as `target=3` and `contrast=True`, become one `Objective`. For another kind of question,
write a subclass and pass it as `target=`.
"""

from lrp.targets._detection import detection
from lrp.targets._objective import Objective
from lrp.targets._outputs import Outputs
from lrp.targets._reconstruction import reconstruction_error

__all__ = ["Objective", "Outputs", "detection", "reconstruction_error"]
