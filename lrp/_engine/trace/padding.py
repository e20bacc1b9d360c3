"""Find the mask that marks the padding of the sequence whose steps are the output's positions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import tensorflow as tf

from lrp._base import private_api
from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Graph, Value
from lrp._engine.trace import levels


@dataclass(frozen=True)
class PaddingMask:
    """A PaddingMask is a `mask` that says for each sample and step of `sequence` whether it is real.

    It is `certain` if it can be no other kind of mask, and no other sequence can give the output its positions.
    """

    mask: Value
    sequence: Value
    certain: bool


def candidates(
    inputs: Mapping[str, Tensor], layer_outputs: list[Tensor], convert: Callable[[Tensor], Value]
) -> list[PaddingMask]:
    """List the inputs that are named as masks, and then the masks that Keras attached to layers' outputs."""
    graph = next(iter(inputs.values())).graph

    def is_mask_of_steps(x: Tensor) -> bool:
        return tf.is_symbolic_tensor(x) and x.graph is graph and x.shape.rank == 2

    masks = [name for name, x in inputs.items() if levels.names_a_mask(name) and is_mask_of_steps(x)]
    masks.sort(key=lambda name: "decoder" in name)  # a decoder's mask comes last, and so is preferred
    sequences = [x for name, x in inputs.items() if not levels.names_a_mask(name)]
    is_one_sequence = sum(x.shape.rank >= 2 or x.dtype == tf.string for x in sequences) == 1

    found = []
    for name in masks:
        for x in sequences:
            found.append(PaddingMask(convert(inputs[name]), convert(x), certain=_names_padding(name)))
    certain = is_one_sequence or any(map(_names_padding, masks))
    for y in layer_outputs:
        mask = private_api.mask_of(y)
        if is_mask_of_steps(mask):
            found.append(PaddingMask(convert(mask), convert(y), certain))
    return found


def of_output(graph: Graph, candidates: Sequence[PaddingMask], layer_outputs: Collection[Value]) -> PaddingMask | None:
    """Return the last of the candidates whose steps last until the graph's output."""
    folded = _with_steps_in_the_batch(graph)
    stepless = {y for y in layer_outputs if not _has_steps(y) and y not in folded}
    in_any_order = _leading_to_output(graph, stepless, reversed_too=True) - folded
    in_order = _leading_to_output(graph, stepless, reversed_too=False)
    lasting = [candidate for candidate in candidates if candidate.sequence in in_any_order]
    if not lasting:
        return None
    last = lasting[-1]
    # Before Keras 3.16, a recurrent layer that goes backwards hands on its input's mask without reversing it.
    first = next(candidate for candidate in lasting if candidate.mask is last.mask)
    is_in_order = first.sequence in in_order and last.sequence in in_order
    return replace(last, certain=is_in_order and (last.certain or last.sequence is graph.output))


def _leading_to_output(graph: Graph, stepless: Collection[Value], reversed_too: bool) -> set[Value]:
    """Return the values from which some way leads to the output past none of the `stepless` ones.

    Such a way may reverse the steps only if `reversed_too` is set.
    """
    found = {graph.output}
    for node in reversed(graph.nodes()):
        if found.isdisjoint(node.outputs) or (node.op.name == "ReverseV2" and not reversed_too):
            continue
        found.update(x for x in node.inputs if x.live and x not in stepless)
    return found


def _with_steps_in_the_batch(graph: Graph) -> set[Value]:
    """Return the values that have a row for each step of each sample, as in `TimeDistributed`."""
    found: set[Value] = set()
    for node in graph.nodes():
        is_reshape = node.op.name == "Reshape"
        if is_reshape and _is_folded(rows=node.output, sequence=node.inputs[0]):
            found.add(node.output)
        elif not found.isdisjoint(node.inputs):
            if is_reshape and _is_folded(rows=node.inputs[0], sequence=node.output):
                continue  # the steps get their own axis back
            found.update(y for y in node.outputs if y.dtype.is_floating)
    return found


def _is_folded(rows: Value, sequence: Value) -> bool:
    """Tell whether `rows` has the shape of `sequence` with the batch and the steps on one axis."""
    if rows.shape.rank is None or (sequence.shape.rank or 0) < 3:
        return False
    _, steps, *rest = sequence.shape.as_list()
    return steps != 1 and rest[-1] is not None and rows.shape.as_list()[1:] == rest


def _names_padding(name: str) -> bool:
    return name.endswith(("padding_mask", "attention_mask")) and "encoder" not in name


def _has_steps(value: Value) -> bool:
    """Tell whether a value has enough axes to be a batch of sequences."""
    rank = value.shape.rank or 0
    if value.dtype.is_floating:
        return rank >= 3
    return rank >= 2  # ids have no axis of channels after their steps
