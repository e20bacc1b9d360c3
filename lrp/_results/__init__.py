"""What an analyzer returns, as plain data that needs no TensorFlow."""

from lrp._results.asked import Asked
from lrp._results.explanation import Explanation, Span, asked_of, for_one_target, layouts_of
from lrp._results.generation import Generation
from lrp._results.layout import Layout
from lrp._results.ledger import Ledger, Row
from lrp._results.similarity import Parts, Similarity, parts_of

__all__ = [
    "Asked",
    "Explanation",
    "Generation",
    "Layout",
    "Ledger",
    "Parts",
    "Row",
    "Similarity",
    "Span",
    "asked_of",
    "for_one_target",
    "layouts_of",
    "parts_of",
]
