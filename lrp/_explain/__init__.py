"""The door to the engine: check a question once, turn the user's data into tensors, run batches, and return maps."""

from lrp._explain.analyzer import Analyzer, explain, job_of, options_of
from lrp._explain.question import Question
from lrp._explain.similarity import explain_similarity

__all__ = ["Analyzer", "Question", "explain", "explain_similarity", "job_of", "options_of"]
