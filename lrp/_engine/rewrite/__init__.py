"""Passes from graph to graph, which bring every spelling of a thing into one form."""

from collections.abc import Callable

from lrp._engine.graph.graph import Graph
from lrp._engine.graph.run import Run
from lrp._engine.rewrite.crossings import fuse_crossings
from lrp._engine.rewrite.detections import follow_detections
from lrp._engine.rewrite.folds import fold_constants
from lrp._engine.rewrite.fourier import fuse_fourier_transforms
from lrp._engine.rewrite.head import strip_head
from lrp._engine.rewrite.lists import stack_lists
from lrp._engine.rewrite.norms import recognise_batch_norms, recognise_norms
from lrp._engine.rewrite.softmaxes import recognise_softmaxes
from lrp._engine.rewrite.sparse import spell_out_sparse_sums

# Takes a graph, and a run of it on a sample to experiment with. A graph that is refused has none.
Pass = Callable[[Graph, Run | None], Graph]

PASSES: tuple[Pass, ...] = (
    stack_lists,
    fuse_crossings,
    spell_out_sparse_sums,
    follow_detections,
    fuse_fourier_transforms,
    recognise_softmaxes,
    recognise_batch_norms,
    recognise_norms,
    fold_constants,
    strip_head,
)


def rewrite(graph: Graph, example: Run | None, keep_head: bool = False) -> Graph:
    for each in PASSES:
        if not (keep_head and each is strip_head):
            graph = each(graph, example)
    return graph
