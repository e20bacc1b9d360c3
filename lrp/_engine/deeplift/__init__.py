"""How each node's change from a reference comes from its operands' changes. docs/references.md has the formulas.

A value's multiplier m makes its relevance m·Δ. Multipliers go back in place of relevance, since they do not vanish
where shares cancel. Shrikumar et al. (2017), "Learning important features through propagating activation differences".
"""

# For the nodes that they cover.
from lrp._engine.deeplift import counts, elementwise, maxima, quotients, recurrent, softmaxes  # noqa: F401
from lrp._engine.deeplift.change import Change
from lrp._engine.deeplift.linear import multipliers

__all__ = ["Change", "multipliers"]
