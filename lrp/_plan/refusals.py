"""The error that lists everything that cannot be explained."""

from typing import NamedTuple

import keras

from lrp._errors import UnsupportedError
from lrp._trace.graph import Call


class Refusal(NamedTuple):
    call: Call
    reason: str
    fix: str | None = None  # None where `lrp.register` is the fix


def unsupported(refusals: list[Refusal]) -> UnsupportedError:
    lines = dict.fromkeys(
        f"- {_place(call)} {reason}.\n  Fix: {fix or _register_line(call)}" for call, reason, fix in refusals
    )
    return UnsupportedError("These steps cannot be explained correctly:\n" + "\n".join(lines))


def _place(call: Call) -> str:
    kind = type(call.layer).__name__
    return f"Layer '{call.path}' ({kind})" if call.parent else f"The model '{call.layer.name}' ({kind})"


def _register_line(call: Call) -> str:
    function = "lambda layer, x, y, relevance: <the relevance of x>"
    if isinstance(call.layer, keras.Model):
        return f"move the operation into a layer of its own, then lrp.register(ThatLayer, {function})"
    # All Lambda layers share one class.
    target = (
        f"model.get_layer({call.layer.name!r})"
        if type(call.layer) is keras.layers.Lambda
        else type(call.layer).__name__
    )
    return f"lrp.register({target}, {function})"
