"""The analyzer: it checks what users pass, keeps traces, and works through the batches."""

from lrp._analyzer.analyzer import Analyzer, explain

__all__ = ["Analyzer", "explain"]
