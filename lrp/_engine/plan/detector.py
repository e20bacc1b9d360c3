"""Follow a detector's scores back to where every anchor still has its own.

An anchor is one of the places at which a detector proposes a box. It scores them all, and then chooses among them, by
non-max suppression, a top-k or a threshold. That only copies scores. So a detection is explained as one cell of the
scores before the choice, which stays the same cell when the input changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lrp._base.errors import Error
from lrp._base.tensors import Tensor, pull_back
from lrp._engine.graph import operations as ops
from lrp._engine.graph.graph import Graph, Level, Node, Value, live, signals
from lrp._engine.graph.run import Run
from lrp._engine.plan.detector_outputs import DetectorOutputs
from lrp._engine.trace.control_flow import ControlFlow


class _Link(NamedTuple):
    """A _Link is a node that takes scores from `source` to `result`."""

    node: Node
    source: Value
    result: Value

    def back(self, run: Run, marks: Tensor) -> Tensor:
        """Move marks on the cells of the result to the cells that those came from. One on padding is lost."""
        node = self.node
        if node.op.name == "Sigmoid":
            return marks

        def compute(source: Tensor) -> Sequence[Tensor]:
            return node.op.compute(*(source if value is self.source else run[value] for value in node.inputs))

        of_outputs = [marks if value is self.result else None for value in node.outputs]
        return pull_back(compute, [run[self.source]], of_outputs)[0]


@dataclass(frozen=True)
class Detector:
    """A Detector holds a model's boxes and scores, and the way from those scores back to all anchors.

    Attributes:
        links: from the returned scores back.
        has_moving_anchors: whether the anchors have themselves been chosen by the input, as D-FINE's queries are.
    """

    outputs: DetectorOutputs
    links: Sequence[_Link]
    has_moving_anchors: bool

    @property
    def all_scores(self) -> Value:
        """These are the scores of all anchors, before the choice."""
        return self.links[-1].source if self.links else self.outputs.scores

    def to_anchors(self, run: Run, marks: Tensor) -> Tensor:
        """Move marks on the returned scores to the cells of `all_scores` that they came from."""
        for link in self.links:
            marks = link.back(run, marks)
        return marks


def find_detector(graph: Graph, outputs: DetectorOutputs, example: Run) -> Detector:
    """Go back from the scores for as long as they are only copied, and end at a tensor with a row for each sample."""
    example = example.following(graph)
    links = []
    value = outputs.scores
    while True:
        source = _copied_from(graph[value])
        if source is None:
            break
        links.append(_Link(graph[value], source, value))
        value = source
    while links and not _has_row_for_each_sample(links[-1].source, example):
        links.pop()

    _check_padding_shows(graph, outputs, links)
    all_scores = links[-1].source if links else outputs.scores
    return Detector(outputs, links, has_moving_anchors=any(map(_chooses, graph.ancestors([all_scores]))))


def _copied_from(node: Node) -> Value | None:
    """Return the one tensor whose cells this node copies, masks, takes the largest of, or turns into probabilities."""
    if isinstance(node.op, ops.Move | ops.Identity) or node.op.name in ("Max", "Sigmoid"):
        sources = set(live(ops.moved(node)))
    elif _is_masking(node):
        sources = set(signals(node.inputs))
    else:
        return None
    if len(sources) != 1:
        return None
    (source,) = sources
    return source if source.dtype.is_floating and source.level == Level.SIGNAL else None


def _is_masking(node: Node) -> bool:
    return isinstance(node.op, ops.Scaling) and any(value.level == Level.DISCRETE for value in node.inputs)


def _has_row_for_each_sample(value: Value, example: Run) -> bool:
    if not value.shape.rank or value.shape[0] != example.graph.inputs[0].shape[0]:
        return False
    return example[value].shape[0] == int(example.samples)


def _chooses(node: Node) -> bool:
    return node.op.name == "ArgTopK" or "NonMaxSuppression" in node.op.name or isinstance(node.op, ControlFlow)


def _check_padding_shows(graph: Graph, outputs: DetectorOutputs, links: Sequence[_Link]) -> None:
    """Refuse a model that returns the padding of a suppression, which is copies of its first box, as detections."""
    if outputs.count or outputs.mask or None in outputs.scores.shape[1:]:
        return
    for link in links:
        if isinstance(link.node.op, ops.Selection | ops.Padding | ops.Overwrite) or _is_masking(link.node):
            return
        indices = [value for value in live(link.node.inputs) if value is not link.source]
        if any(map(_pads_indices, graph.ancestors(indices, stop=lambda value: value is link.source))):  # noqa: B023
            raise Error(
                "The model pads its detections with copies of a box, and nothing that it returns tells them from real "
                "ones. Let it return the suppression's number of valid boxes too, under the key 'num_detections'."
            )


def _pads_indices(node: Node) -> bool:
    return isinstance(node.op, ControlFlow) and node.op.suppresses_boxes
