"""Collect all that cannot be explained in a model into one error, with a fix for each entry."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import keras

from lrp._base.errors import UnsupportedError
from lrp._engine.graph.graph import Call, Node
from lrp._engine.graph.primitives import Refused
from lrp._engine.trace.last_step import TargetLayer

# These have a rule unless something else that is done to their complex numbers has none.
_COMPLEX = re.compile("I?R?FFT(2D)?|[IR]?FFT3D|Complex(Abs)?|Real|Imag")
BEFORE_SUPPRESSION = (
    "explain a model that ends at the raw scores before the non-max suppression, and choose a box with position="
)
FIX_OF_TARGET = (
    "compute each sample's number from its own outputs alone, in plain operations, such as -keras.ops.log(y[:, 3]) for "
    "a loss. For values that differ by sample, such as labels, pass weights= or explain one sample at a time"
)


class Refusal(NamedTuple):
    """A Refusal says why one call of a layer cannot be explained, and what the user can do about it."""

    call: Call
    reason: str
    fix: str | None = None
    registrable: bool = True  # whether `lrp.register` is a fix


def refused(nodes: list[Node]) -> list[Refusal]:
    """Return a refusal for each layer with refused nodes. It has the last reason, which the others lead up to."""
    last = {node.call: node.op for node in nodes if isinstance(node.op, Refused)}
    return [Refusal(call, op.reason, op.fix, op.registrable) for call, op in last.items()]


def without_rule(nodes: list[Node]) -> list[Refusal]:
    """Return one refusal for each layer that runs some of these nodes, for which there is no rule."""
    names_by_call: dict[Call, list[str]] = {}
    for node in nodes:
        names = names_by_call.setdefault(node.call, [])
        if node.op.name not in names:
            names.append(node.op.name)
    return [
        Refusal(call, f"uses {_at_fault(names)}, for which there is no rule", fix=_way_around(names))
        for call, names in names_by_call.items()
    ]


def _way_around(names: Iterable[str]) -> str | None:
    return BEFORE_SUPPRESSION if any("NonMaxSuppression" in name for name in names) else None


def _at_fault(names: list[str]) -> str:
    """Name the operations that are to blame. Those on complex numbers are so only if there are no others."""
    others = [name for name in names if not _COMPLEX.fullmatch(name)]
    if others:
        return ", ".join(others)
    return f"{', '.join(names)} with a non-linear function of complex numbers"


def unsupported(refusals: list[Refusal]) -> UnsupportedError:
    """Return the error that lists these refusals, each only once."""
    entries = [f"- {describe_call(refusal.call)} {refusal.reason}.\n  Fix: {_fix(refusal)}" for refusal in refusals]
    return UnsupportedError("These steps cannot be explained correctly:\n" + "\n".join(dict.fromkeys(entries)))


def describe_call(call: Call) -> str:
    """Name a call's layer and its class, as the subject of a sentence."""
    if isinstance(call.layer, TargetLayer):
        return "The target function"
    kind = type(call.layer).__name__
    return f"Layer '{call.path}' ({kind})" if call.parent else f"The model '{call.layer.name}' ({kind})"


def _fix(refusal: Refusal) -> str:
    if isinstance(refusal.call.layer, TargetLayer):
        return FIX_OF_TARGET
    fixes = []
    if refusal.fix:
        fixes.append(refusal.fix)
    if refusal.registrable:
        fixes.append(_register_line(refusal.call))
    return ", or ".join(fixes)


def _register_line(call: Call) -> str:
    """Return the call of `lrp.register` that the user can copy for this layer."""
    function = "lambda layer, x, y, relevance: <the relevance of x>"
    kind = type(call.layer)
    if isinstance(call.layer, keras.Model):
        return f"move the operation into a layer of its own, then lrp.register(ThatLayer, {function})"
    # Other layers of a class from Keras, such as Lambda, may do something else or need no help.
    target = _expression(call) if kind.__module__.startswith("keras.") else kind.__name__
    return f"lrp.register({target}, {function})"


def _expression(call: Call) -> str:
    """Return Python code that gets this call's layer from `model`."""
    if call.parent is None:
        return "model"
    for outer in call.parent.lineage():  # a layer may be handed to the one that calls it
        if isinstance(outer.layer, keras.Model) and call.layer in outer.layer.layers:
            return f"{_expression(outer)}.get_layer({call.layer.name!r})"
        for accessor, member in _members(outer.layer):
            if member is call.layer:
                return f"{_expression(outer)}.{accessor}"
    return f"<the layer {call.layer.name!r}>"


def _members(layer: keras.Layer) -> Iterator[tuple[str, object]]:
    """Yield a layer's attributes and their items, each after the code that gets it. Public attributes come first."""
    attributes = vars(layer)
    for name in sorted(attributes, key=lambda name: name.startswith("_")):
        attribute = attributes[name]
        yield name, attribute
        if isinstance(attribute, dict):
            for key, item in attribute.items():
                yield f"{name}[{key!r}]", item
        elif isinstance(attribute, list | tuple):
            for index, item in enumerate(attribute):
                yield f"{name}[{index}]", item
