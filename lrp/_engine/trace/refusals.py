"""The error that lists everything that cannot be explained."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import keras

from lrp._base.errors import UnsupportedError
from lrp._engine.graph.graph import Call, Node
from lrp._engine.graph.primitives import Refused

# These have a rule unless something else that is done to their complex numbers has none.
_COMPLEX = re.compile("I?R?FFT(2D)?|[IR]?FFT3D|Complex(Abs)?|Real|Imag")
BEFORE_SUPPRESSION = (
    "explain a model that ends at the raw scores before the non-max suppression, and choose a box with position="
)


class Refusal(NamedTuple):
    call: Call
    reason: str
    fix: str | None = None
    registrable: bool = True  # whether `lrp.register` is a fix


def refused(nodes: list[Node]) -> list[Refusal]:
    """The last reason of each layer, since the earlier ones lead up to it."""
    last = {node.call: node.op for node in nodes if isinstance(node.op, Refused)}
    return [Refusal(call, op.reason, op.fix, op.registrable) for call, op in last.items()]


def without_rule(nodes: list[Node]) -> list[Refusal]:
    """One refusal for each layer that runs some of these operations."""
    names: dict[Call, dict[str, None]] = {}
    for node in nodes:
        names.setdefault(node.call, {})[node.op.name] = None
    return [
        Refusal(call, f"uses {_at_fault(list(used))}, for which there is no rule", _way_around(used))
        for call, used in names.items()
    ]


def _way_around(names: Iterable[str]) -> str | None:
    return BEFORE_SUPPRESSION if any("NonMaxSuppression" in name for name in names) else None


def _at_fault(names: list[str]) -> str:
    others = [name for name in names if not _COMPLEX.fullmatch(name)]
    return ", ".join(others) or f"{', '.join(names)} with a non-linear function of complex numbers"


def unsupported(refusals: list[Refusal]) -> UnsupportedError:
    lines = dict.fromkeys(f"- {place(each.call)} {each.reason}.\n  Fix: {_fix(each)}" for each in refusals)
    return UnsupportedError("These steps cannot be explained correctly:\n" + "\n".join(lines))


def place(call: Call) -> str:
    kind = type(call.layer).__name__
    return f"Layer '{call.path}' ({kind})" if call.parent else f"The model '{call.layer.name}' ({kind})"


def _fix(refusal: Refusal) -> str:
    fixes = [refusal.fix, _register_line(refusal.call) if refusal.registrable else None]
    return ", or ".join(fix for fix in fixes if fix)


def _register_line(call: Call) -> str:
    function = "lambda layer, x, y, relevance: <the relevance of x>"
    kind = type(call.layer)
    if isinstance(call.layer, keras.Model):
        return f"move the operation into a layer of its own, then lrp.register(ThatLayer, {function})"
    # Other layers of a class from Keras, such as Lambda, may do something else or need no help.
    target = _expression(call) if kind.__module__.startswith("keras.") else kind.__name__
    return f"lrp.register({target}, {function})"


def _expression(call: Call) -> str:
    """Python that gets this layer from `model`."""
    if call.parent is None:
        return "model"
    for outer in call.parent.lineage():  # a layer may be handed to the one that calls it
        if isinstance(outer.layer, keras.Model) and call.layer in outer.layer.layers:
            return f"{_expression(outer)}.get_layer({call.layer.name!r})"
        for name, held in sorted(vars(outer.layer).items(), key=lambda item: item[0].startswith("_")):
            items = (
                held.items() if isinstance(held, dict) else enumerate(held) if isinstance(held, list | tuple) else ()
            )
            for index, item in [("", held), *((f"[{key!r}]", item) for key, item in items)]:
                if item is call.layer:
                    return f"{_expression(outer)}.{name}{index}"
    return f"<the layer {call.layer.name!r}>"
