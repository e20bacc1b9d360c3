"""Work out the layout of each input from the way in which the model's layers read its axes."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from lrp._engine.graph.axes import InputAxis, Origins, origins_in, window_of
from lrp._engine.graph.graph import Graph, Node, Value
from lrp._engine.graph.operations import Identity, Lookup, Reshape, Selection
from lrp._engine.graph.primitives import LinearLayer, Recurrent
from lrp._engine.linear.convolution import Convolution
from lrp._engine.linear.dense import Einsum, Matrix
from lrp._engine.linear.pooling import Windows
from lrp._results.layout import Layout, layout_along
from lrp._results.shapes import MAX_FEATURES


class _WindowUse(Enum):
    """A _WindowUse is what a convolution or a pool does along one axis."""

    SLIDES = auto()  # it mixes neighbours
    SPANS = auto()  # it covers the whole axis, as a spatial filter does the electrodes
    CHANNELS = auto()
    REPEATS = auto()  # it is applied to each in turn, as to the frames of a video


@dataclass
class _AxisUses:
    """_AxisUses records how the layers read the axes of one input, which are counted without the batch axis.

    Attributes:
        by_window: the first use that any window makes of each axis. One that is one cell wide there makes none.
        under_window: the axes that a window has a size for.
        recurrent: the axes that a recurrent layer steps along.
        dense: the axes that a dense layer mixes, while it keeps any others apart.
        seen: the axes that reach any of those layers in one piece.
        is_looked_up: whether the values are ids.
    """

    by_window: dict[int, _WindowUse] = field(default_factory=dict)
    under_window: set[int] = field(default_factory=set)
    recurrent: set[int] = field(default_factory=set)
    dense: set[int] = field(default_factory=set)
    seen: set[int] = field(default_factory=set)
    is_looked_up: bool = False

    def used_as(self, use: _WindowUse) -> set[int]:
        return {axis for axis, found in self.by_window.items() if found is use}


def layouts_in(graph: Graph) -> list[Layout | None]:
    """Return the layout of each of the graph's inputs, or None where no layer tells, as after a `Flatten`."""
    nodes = graph.nodes()
    origins = origins_in(graph, nodes)
    uses = {x: _AxisUses() for x in graph.inputs}
    for node in nodes:
        if isinstance(node.op, Lookup):
            ids = _source_of_ids(graph, node.inputs[node.op.ids])
            if ids in uses and not (node.op.ids and node.inputs[0].live):  # a live table is only rearranged
                uses[ids].is_looked_up = True
        elif node.inputs and node.inputs[0] in origins:
            _note_uses(node, origins[node.inputs[0]], uses)
    return [_layout(x.shape.as_list()[1:], uses[x]) for x in graph.inputs]


def _source_of_ids(graph: Graph, ids: Value) -> Value:
    """Go back through casts, reshapes, and the `where` with which Keras wraps negative ids around."""
    ids = graph.behind(ids, Identity | Reshape)
    if graph.makes(ids, Selection):
        return graph.behind(graph[ids].inputs[-1], Identity | Reshape)
    return ids


def _note_uses(node: Node, origins: Origins, uses: dict[Value, _AxisUses]) -> None:
    window = window_of(node)
    is_dense = isinstance(node.op, LinearLayer) and isinstance(node.op.map, Matrix | Einsum)
    if window is None and not is_dense and not isinstance(node.op, Recurrent):
        return
    if window is not None:
        _note_window(node, window, origins, uses)
    if isinstance(node.op, Recurrent):
        for x, axis in origins[1]:
            uses[x].recurrent.add(axis)
        if window is None and node.inputs[0].shape[1] == 1:  # a lone step leaves no origin to follow
            for x, _ in origins[-1]:
                if x.shape.rank == 3 and x.shape[1] == 1:
                    uses[x].recurrent.add(0)
    if is_dense:
        for x, axis in origins[-1]:
            is_flattened = x.shape.rank > 2 and not any(other.input is x for each in origins[:-1] for other in each)
            if not is_flattened:
                uses[x].dense.add(axis)
    for each in origins:
        for x, axis in each:
            uses[x].seen.add(axis)


def _note_window(node: Node, window: Convolution | Windows, origins: Origins, uses: dict[Value, _AxisUses]) -> None:
    def note(input_axes: Iterable[InputAxis], use: _WindowUse) -> None:
        for x, axis in input_axes:
            uses[x].by_window.setdefault(axis, use)

    first = 2 if window.channels_first or isinstance(node.op, Recurrent) else 1  # of the axes that it moves along
    note(origins[1 if window.channels_first else -1], _WindowUse.CHANNELS)
    note(origins[0], _WindowUse.REPEATS)
    if isinstance(node.op, Recurrent):
        note(origins[1], _WindowUse.REPEATS)
    for place, size in enumerate(window.size, start=first):
        for x, axis in origins[place]:
            uses[x].under_window.add(axis)
        length = node.inputs[0].shape[place]
        if size > 1 and length != 1:
            spans = length is not None and (size == length or (size > length and node.output.shape[place] == 1))
            note(origins[place], _WindowUse.SPANS if spans else _WindowUse.SLIDES)


def _layout(shape: list[int | None], uses: _AxisUses) -> Layout | None:
    long_axes = {axis for axis, length in enumerate(shape) if length != 1}
    if uses.is_looked_up and len(long_axes) == 1 and not uses.seen:
        return Layout("text", ("token",) * len(shape))
    if not long_axes or not long_axes <= uses.seen:
        return None
    if uses.under_window:
        return _under_windows(shape, uses)
    if uses.recurrent:
        return _of_recurrence(shape, uses.recurrent, long_axes)
    if uses.dense and len(shape) == 2:  # the layers treat the steps alike, or the variables: Keras has time first
        return layout_along("signal", [0], rank=2)
    if uses.dense and len(shape) == 1:
        if (shape[0] or 0) <= MAX_FEATURES:
            return Layout("table", ("feature",))
        return replace(layout_along("signal", [0], rank=1), is_guessed=True)  # or a wide table, which names would show
    return None


def _under_windows(shape: list[int | None], uses: _AxisUses) -> Layout | None:
    """Return the layout of an input that a convolution or a pool reads."""
    rank = len(shape)
    spanned = uses.used_as(_WindowUse.SPANS)
    unmixed = uses.under_window - uses.by_window.keys()
    sliding = uses.used_as(_WindowUse.SLIDES)
    if not sliding:  # each window covers an axis whole, or one cell of it
        lengths = {axis: shape[axis] or float("inf") for axis in spanned | unmixed}
        is_spatial_filter = len(unmixed) == len(spanned) == 1 and lengths[min(unmixed)] > lengths[min(spanned)]
        sliding = unmixed if is_spatial_filter else spanned | unmixed
    if len(sliding) == 2 and spanned - sliding:  # a volume that is as thin as the kernel
        sliding = sliding | spanned

    frames = uses.used_as(_WindowUse.REPEATS) | (uses.recurrent - uses.by_window.keys() - sliding)
    if len(sliding) == 2:
        frames |= unmixed - sliding
    positions = [*frames, *sorted(sliding)]
    match len(frames), len(sliding):
        case 0, 1:
            return layout_along("signal", positions, rank)
        case 0, 2:
            return layout_along("image", positions, rank)
        case 0, 3:
            return layout_along("volume", positions, rank)
        case 1, 2:
            return layout_along("video", positions, rank)
        case 1, 1 if frames & uses.recurrent or uses.used_as(_WindowUse.CHANNELS):  # both axes are time or space
            return layout_along("image", sorted(positions), rank)
        case 1, 1:  # one filter for each electrode in turn
            return layout_along("signal", sliding, rank)
    return None


def _of_recurrence(shape: list[int | None], steps: set[int], long_axes: set[int]) -> Layout | None:
    """Return the layout of an input that a recurrent layer reads, with no convolution."""
    if len(steps) == 1 and len(long_axes) <= 2:
        return layout_along("signal", steps, len(shape))
    has_colours_last = len(shape) == 4 and shape[-1] in (1, 3)
    if steps == {0} and has_colours_last:
        return layout_along("video", [0, 1, 2], rank=4)
    return None
