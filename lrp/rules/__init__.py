"""A rule shares the relevance of a step's outputs among the step's inputs.

In the formulas a linear step is z = xW + b, a⁺ = max(a, 0), a⁻ = min(a, 0), and P and N are the sums of an output's
positive and negative contributions xw. Where a denominator is 0, the result is 0.
"""

from lrp._base.tensors import divide
from lrp.rules._background import FromBackground, FromLevel, Secant
from lrp.rules._base import Rule
from lrp.rules._basic import Epsilon, Z
from lrp.rules._inputs import ZB, Flat, SignedZB, WSquare
from lrp.rules._json import from_json
from lrp.rules._nonlinear import AttnLRP, CentredValues, FromZero, SignalTakesAll, Uniform, ValueOnly, WinnerTakesAll
from lrp.rules._norms import DampSinks
from lrp.rules._signed import AlphaBeta, Gamma, SignedZPlus, ZPlus
from lrp.rules._sizes import BlendStride, Magnitude, ShareStride
from lrp.rules._start import Margin, Start
from lrp.rules._views import Linear

__all__ = [
    "AlphaBeta",
    "AttnLRP",
    "BlendStride",
    "CentredValues",
    "DampSinks",
    "Epsilon",
    "Flat",
    "FromBackground",
    "FromLevel",
    "FromZero",
    "Gamma",
    "Linear",
    "Magnitude",
    "Margin",
    "Rule",
    "Secant",
    "ShareStride",
    "SignalTakesAll",
    "SignedZB",
    "SignedZPlus",
    "Start",
    "Uniform",
    "ValueOnly",
    "WSquare",
    "WinnerTakesAll",
    "Z",
    "ZB",
    "ZPlus",
    "divide",
    "from_json",
]
