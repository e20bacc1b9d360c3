"""Explain why an embedding model takes two samples for alike, or for different.

`explaining` asks the questions, `parts` divides a sample into features, tokens or patches, and `pairs` matches those.
"""

from lrp._explain.similarity.explaining import explain_similarity

__all__ = ["explain_similarity"]
