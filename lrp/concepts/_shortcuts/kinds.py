"""Choose how each of the model's inputs is cut into parts. Only this module asks what kind of data an input is."""

from dataclasses import replace
from typing import cast

import numpy as np

from lrp._base.errors import Error
from lrp._io.store.attributes import Attributes, stored_layouts
from lrp._results import Explanation, Layout, layouts_of
from lrp._results.layout import checked_kind
from lrp._results.tables import as_table
from lrp.concepts._shortcuts.columns import ColumnCutter, TableColumn
from lrp.concepts._shortcuts.parts import Cutter
from lrp.concepts._shortcuts.samples import SampleReader
from lrp.concepts._shortcuts.windows import WindowCutter
from lrp.concepts._shortcuts.words import RawTextCutter, TokenIdCutter, WordCutter

_TEXTS_TO_READ = 200  # to find the special tokens


def cutters_of(samples: SampleReader, kind: str | None, channel_axis: int | None) -> dict[str, Cutter]:
    """Return the cutter of each input, by its name. All columns share one."""
    first = samples.first
    if first.words is not None:
        return {name: _with_special_words(RawTextCutter(name, plural="texts"), samples) for name in first.inputs}
    if any(values.shape != first.relevance[name].shape for name, values in first.inputs.items()):
        raise Error("The maps are over a vocabulary, not over each text's words. Export without references.")

    cutters: dict[str, Cutter] = {}
    tables = {}
    for name, layout in _layouts(samples, kind, channel_axis).items():
        values = first.inputs[name]
        if layout.kind == "table" or values.size == 1 or values.dtype == object:
            tables[name] = layout
        elif layout.has_positions:
            may_be_table = layout.is_guessed and values.ndim == 1
            plural = "samples" if may_be_table else f"{layout.kind}s"
            cutters[name] = WindowCutter(name, layout, values.shape, plural=plural)
        elif layout.kind == "text" and values.ndim == 1:
            cutters[name] = _with_special_words(TokenIdCutter(name, plural="texts"), samples)
        else:
            raise Error(f"It is not clear what a part of an input of shape {values.shape} is. Pass its `kind`.")
    if tables:
        cutters |= dict.fromkeys(
            tables, ColumnCutter(_columns(samples, tables), plural="samples" if cutters else "rows")
        )
    return cutters


def _layouts(samples: SampleReader, kind: str | None, channel_axis: int | None) -> dict[str, Layout]:
    """Return each input's layout: the export's, or a guess for an older one, as the user's options overrule it."""
    attributes = samples.maps.attributes
    relevance = {name: array[None] for name, array in samples.first.relevance.items()}
    inputs = {name: array[None] for name, array in samples.first.inputs.items()}
    stored = stored_layouts(cast(Attributes, attributes))
    sample = Explanation(relevance, np.zeros(1), np.zeros(1), inputs, features=attributes.get("features"))
    layouts = layouts_of(replace(sample, layout=stored))
    if kind is None and channel_axis is None:
        return layouts
    if len(layouts) > 1:
        raise Error("`kind` and `channel_axis` are for a model with one input. Leave them out.")
    ((name, layout),) = layouts.items()
    kind = layout.kind if kind is None else checked_kind(kind)
    return {name: layout.as_kind(kind, relevance[name].shape[1:], channel_axis)}


def _columns(samples: SampleReader, layouts: dict[str, Layout]) -> list[TableColumn]:
    """Return the columns of the inputs that have these layouts."""
    relevance = samples.first.relevance
    cells = [(name, cell) for name in layouts for cell in np.ndindex(relevance[name].shape)]
    rows = {name: relevance[name].reshape(1, -1) for name in layouts}
    names = as_table(rows, None, None, layouts).names
    return [TableColumn(name, cell, column_name) for (name, cell), column_name in zip(cells, names, strict=True)]


def _with_special_words(cutter: WordCutter, samples: SampleReader) -> WordCutter:
    """Read texts from all over the export, and from each class in turn, to tell a special token from a class's word."""
    targets = samples.maps.target
    classes = np.unique(targets[targets >= 0])[:_TEXTS_TO_READ]
    rows: list[int] = []
    for target in classes:
        own = np.flatnonzero(targets == target)
        rows += own[np.linspace(0, len(own) - 1, _TEXTS_TO_READ // len(classes)).astype(int)].tolist()
    return replace(cutter, special=cutter.special_words(samples.get(rows)))
