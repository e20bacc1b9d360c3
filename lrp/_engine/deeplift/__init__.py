"""Say how each node's change from a reference comes from its operands' changes. docs/references.md has the formulas.

A value's change Δ is its difference between the run on the sample and the run on the reference. Its multiplier m makes
its relevance m·Δ. Multipliers go back in place of relevance, since they do not vanish where shares cancel.
Shrikumar et al. (2017), "Learning important features through propagating activation differences".
"""

# Importing these registers their functions with `multipliers`, for the nodes that they cover.
from lrp._engine.deeplift import counts, elementwise, linear, pools, quotients, recurrent, softmaxes  # noqa: F401
from lrp._engine.deeplift.change import Change
from lrp._engine.deeplift.dispatch import multipliers

__all__ = ["Change", "multipliers"]
