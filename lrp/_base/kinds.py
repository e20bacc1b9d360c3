"""The kinds of step, which are also the broadest selectors."""

from enum import Enum


class Kind(Enum):
    FIRST = "FIRST"
    CONV = "CONV"
    DENSE = "DENSE"
    AVG_POOL = "AVG_POOL"
    MAX_POOL = "MAX_POOL"
    SUM = "SUM"
    NORM = "NORM"
    PRODUCT = "PRODUCT"
    ATTENTION = "ATTENTION"
    RECURRENT = "RECURRENT"
    ACTIVATION = "activation"
    START = "start"  # no step of the model, but it takes a rule

    # These take no rule.
    SCALE = "scale"
    MOVE = "move"
    PREPROCESSING = "preprocessing"
    EMBEDDING = "embedding"
    REGISTERED = "registered"
    UNSUPPORTED = "unsupported"

    def __repr__(self) -> str:
        return f"lrp.{self.name}" if self in SELECTABLE else self.value


FIRST = Kind.FIRST
CONV = Kind.CONV
DENSE = Kind.DENSE
AVG_POOL = Kind.AVG_POOL
MAX_POOL = Kind.MAX_POOL
SUM = Kind.SUM
NORM = Kind.NORM
PRODUCT = Kind.PRODUCT
ATTENTION = Kind.ATTENTION
RECURRENT = Kind.RECURRENT
ACTIVATION = Kind.ACTIVATION

SELECTABLE = (FIRST, CONV, DENSE, AVG_POOL, MAX_POOL, SUM, NORM, PRODUCT, ATTENTION, RECURRENT, ACTIVATION)
WEIGHTED = frozenset({CONV, DENSE})
HAS_KERNELS = WEIGHTED | {Kind.RECURRENT}

# What the units of an output can be.
HEADS = ("multiclass", "binary", "multilabel", "regression")
