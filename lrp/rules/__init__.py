"""The rules that share a step's relevance among its inputs.

In the formulas a linear step is z = xW + b, a⁺ = max(a, 0), a⁻ = min(a, 0), and P and N are the sums of an output's
positive and negative contributions xw. Where a denominator is 0, the result is 0.
"""

from lrp._base.tensors import divide as divide
from lrp.rules._background import *  # noqa: F403
from lrp.rules._base import BUILT_IN as _BUILT_IN
from lrp.rules._base import Rule as Rule
from lrp.rules._basic import *  # noqa: F403
from lrp.rules._inputs import *  # noqa: F403
from lrp.rules._json import from_json as from_json
from lrp.rules._nonlinear import *  # noqa: F403
from lrp.rules._norms import *  # noqa: F403
from lrp.rules._signed import *  # noqa: F403
from lrp.rules._sizes import *  # noqa: F403
from lrp.rules._start import *  # noqa: F403
from lrp.rules._views import Linear as Linear

__all__ = sorted([*_BUILT_IN, "Linear", "Rule", "divide", "from_json"])  # noqa: F405
