"""Find the mask that marks the padding of the sequence whose steps are the output's positions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import tensorflow as tf

from lrp._base import private_api
from lrp._base.tensors import Tensor
from lrp._graph.graph import Graph, Value
from lrp._trace import levels


@dataclass(frozen=True)
class Padding:
    """`mask` says for each sample and step of `sequence` whether it is real.

    It is `certain` if it can be no other kind of mask, and no other sequence can give the output its positions.
    """

    mask: Value
    sequence: Value
    certain: bool


def candidates(
    inputs: Mapping[str, Tensor], layer_outputs: list[Tensor], convert: Callable[[Tensor], Value]
) -> list[Padding]:
    """The inputs that are named as masks, and then the masks that Keras has attached to the layers' outputs."""
    graph = next(iter(inputs.values())).graph

    def is_mask_of_steps(x: Tensor) -> bool:
        return tf.is_symbolic_tensor(x) and x.graph is graph and x.shape.rank == 2

    masks = [name for name, x in inputs.items() if levels.names_a_mask(name) and is_mask_of_steps(x)]
    masks.sort(key=lambda name: "decoder" in name)
    sequences = [x for name, x in inputs.items() if not levels.names_a_mask(name)]
    is_one_sequence = sum(x.shape.rank >= 2 or x.dtype == tf.string for x in sequences) == 1

    found = [Padding(convert(inputs[name]), convert(x), _names_padding(name)) for name in masks for x in sequences]
    certain = is_one_sequence or any(map(_names_padding, masks))
    for y in layer_outputs:
        if is_mask_of_steps(mask := private_api.mask_of(y)):
            found.append(Padding(convert(mask), convert(y), certain))
    return found


def of_output(graph: Graph, candidates: Sequence[Padding], layer_outputs: Collection[Value]) -> Padding | None:
    """The last of the candidates whose steps last until the graph's output."""
    in_any_order = _leading_to_output(graph, layer_outputs, reversed_too=True)
    in_order = _leading_to_output(graph, layer_outputs, reversed_too=False)
    for padding in reversed(candidates):
        if padding.sequence is graph.output:
            return replace(padding, certain=True)
        if padding.sequence in in_any_order:
            return replace(padding, certain=padding.certain and padding.sequence in in_order)
    return None


def _leading_to_output(graph: Graph, layer_outputs: Collection[Value], reversed_too: bool) -> set[Value]:
    """The values from which some way leads to the output on which every layer keeps an axis of steps."""
    found = {graph.output}
    for node in reversed(graph.nodes()):
        if found.isdisjoint(node.outputs) or (node.op.name == "ReverseV2" and not reversed_too):
            continue
        found.update(x for x in node.inputs if x.live and (x not in layer_outputs or _has_steps(x)))
    return found


def _names_padding(name: str) -> bool:
    return name.endswith(("padding_mask", "attention_mask")) and "encoder" not in name


def _has_steps(value: Value) -> bool:
    """Ids have no axis of channels after their steps."""
    return (value.shape.rank or 0) > (2 if value.dtype.is_floating else 1)
