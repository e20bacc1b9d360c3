"""The analyzer: it checks what users pass, keeps traces, and walks each batch back to the inputs."""

from lrp._explain.analyzer import Analyzer, by_gradients, class_axis, explain, options_of, samples_per_batch

__all__ = ["Analyzer", "by_gradients", "class_axis", "explain", "options_of", "samples_per_batch"]
