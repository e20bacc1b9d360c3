"""From a plan to numbers: the forward pass and the walk back, in one compiled graph."""
