"""Answer a question with tensors, inside the caller's own graph and gradient tape.

A `Job` finds the trace, and makes the checks that need no values, on arrays that stand in for the tensors. All that
depends on values is done here with TensorFlow's operations.
"""

from lrp._explain.differentiable.objectives import Keywords
from lrp._explain.differentiable.relevance import relevance

__all__ = ["Keywords", "relevance"]
