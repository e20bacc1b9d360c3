"""What an analyzer returns, as plain data that needs no TensorFlow."""

from lrp._results.asked import Asked
from lrp._results.explanation import Explanation, Span, asked_of, for_one_target
from lrp._results.generation import Generation
from lrp._results.ledger import Ledger, Row

__all__ = ["Asked", "Explanation", "Generation", "Ledger", "Row", "Span", "asked_of", "for_one_target"]
