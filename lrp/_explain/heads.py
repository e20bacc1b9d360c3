"""What the units of an output mean: from the user's word, the graph, or the loss that the model was compiled with."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import keras

from lrp._base.errors import Error
from lrp._engine.graph import operations as ops
from lrp._engine.graph.graph import Graph, Node, Value, live, signals
from lrp._engine.graph.primitives import Norm
from lrp._engine.plan.build import Program
from lrp._engine.plan.plan import Output

_MEANINGS = {
    "multiclass": "the scores of classes, of which one is true",
    "binary": "the logit of class 1",
    "multilabel": "the scores of independent labels",
    "regression": "a regression",
}
_REGRESSION_LOSS = re.compile("^(mse|mae|mape|msle)$|meansquared|meanabsolute|huber|logcosh|poisson")
_ROOTS = ("Sqrt", "Rsqrt", "Pow", "EuclideanNorm")
_EMBEDDING_LOSS = re.compile("cosine|circle|triplet|contrastive|npair")
_NO_HINT = "for want of a hint"
_HUB_TASKS = {"ImageClassifier", "TextClassifier", "AudioClassifier", "CausalLM", "MaskedLM", "ImageSegmenter"}


class Meaning(NamedTuple):
    head: str
    why: str
    chosen: bool = False  # by the user
    is_embedding: bool = False  # a regression whose direction counts, rather than any one unit


def meaning(model: keras.Layer, program: Program, chosen: str | None) -> Meaning:
    shape, head = program.graph.output.shape, program.graph.head
    function = head.function if head and not head.mixed else None
    single = shape.rank == 1 or shape[program.class_axis] == 1
    independent = "binary" if single else "multilabel"
    if chosen == "binary" and not single:
        units = shape[program.class_axis]
        raise Error(f'head="binary" is for one output unit, and the output has {units}. Leave head= out.')
    if chosen == "multiclass" and single:
        raise Error('head="multiclass" is for several output units, and the output has one. Use head="binary".')
    if chosen:
        return Meaning(independent if chosen == "multilabel" else chosen, "as head= says", chosen=True)
    loss = _loss(model, *program.output)
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    plain, by_loss = name.lower().replace("_", ""), f"by its loss {name}"
    if function == "softmax" and not single:
        return Meaning("multiclass", "by its softmax")
    if _REGRESSION_LOSS.search(plain) and not (single and function):
        return Meaning("regression", by_loss)
    if function == "sigmoid":
        return Meaning(independent, "by its sigmoid")
    if single and plain in ("hinge", "squaredhinge"):
        return Meaning("binary", by_loss)
    if plain.startswith("binary") and (getattr(loss, "from_logits", False) or not single):
        return Meaning(independent, by_loss)
    if "categorical" in plain and not single:
        return Meaning("multiclass", by_loss)
    if single:
        return Meaning("regression", "as it is one linear unit")
    if head is None and _EMBEDDING_LOSS.search(plain):
        return Meaning("regression", by_loss, is_embedding=True)
    if head is None and _is_normalised(program.graph, program.graph.output):
        return Meaning("regression", "as it is normalised", is_embedding=True)
    if task := _hub_task(model):
        return Meaning("multiclass", f"as the model is a keras-hub {task}")
    return Meaning("multiclass", _NO_HINT)


def output_of(program: Program, meaning: Meaning) -> Output:
    """What the default rules need to know."""
    is_classes = meaning.head != "regression" and meaning.why != _NO_HINT
    is_mixed = program.graph.head is not None and program.graph.head.mixed
    is_rivals = is_classes and meaning.head == "multiclass" and not is_mixed and not program.is_probability
    lengths = program.graph.output.shape.as_list()
    has_positions = any(length != 1 for axis, length in enumerate(lengths) if axis not in (0, program.class_axis))
    return Output(is_classes, is_rivals, has_positions)


def describe(program: Program, meaning: Meaning) -> str:
    taken_for = "an embedding" if meaning.is_embedding else _MEANINGS[meaning.head]
    text = f"The output is taken for {taken_for}, {meaning.why}"
    if (head := program.graph.head) is None:
        return f"{text}. Analyzer(head=...) overrules that."
    if head.mixed:
        text += (
            ". It is put together from parts, so the predicted unit is the largest of the model's own output. A part"
        )
    else:
        text += ", and"
    return f'{text} {head.role.reason}. Analyzer(head=...) overrules that; "regression" keeps the {head.function}.'


def _is_normalised(graph: Graph, value: Value) -> bool:
    """Whether these are vectors that were divided by their length or deviation, and then only moved or scaled."""
    pending, seen = [value], set[Value]()
    while pending:
        node = graph[pending.pop()]
        if _normalises_vectors(node) and _divides_by_root(graph, node):
            continue
        if not (sources := _copied_or_scaled(node)):
            return False
        pending += set(sources) - seen
        seen.update(sources)
    return True


def _normalises_vectors(node: Node) -> bool:
    """Unlike an instance or a group norm, which leaves the channels what they were."""
    return isinstance(node.op, Norm) and (node.op.of_tokens or not node.op.centred_axes)


def _divides_by_root(graph: Graph, norm: Node) -> bool:
    """Scores that are divided by their plain sum are probabilities."""
    x, scale = norm.inputs[:2]
    nodes = graph.ancestors([scale], lambda value: not value.live or graph[value].index <= graph[x].index)
    return any(node.op.name in _ROOTS for node in nodes)


def _copied_or_scaled(node: Node) -> list[Value]:
    if isinstance(node.op, ops.Move | ops.Identity):
        return live(ops.moved(node))
    scales = isinstance(node.op, ops.Scaling) or (isinstance(node.op, ops.Division) and not node.inputs[1].live)
    return signals(node.inputs) if scales and len(signals(node.inputs)) == 1 else []


def _hub_task(model: keras.Layer) -> str | None:
    names = (kind.__name__ for kind in type(model).__mro__ if str(kind.__module__).startswith("keras_hub."))
    return next((name for name in names if name in _HUB_TASKS), None)


def _loss(model: keras.Layer, place: int, names: set[str]) -> object:
    loss = getattr(model, "loss", None)
    if isinstance(loss, Mapping):
        return next((loss[name] for name in names if name in loss), None)
    return loss[place] if isinstance(loss, list | tuple) and place < len(loss) else loss
