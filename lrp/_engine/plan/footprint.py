"""How much memory a sample and its activations take. With attention, it grows faster than the sample does."""

import math
from contextlib import suppress

import numpy as np
import tensorflow as tf

from lrp._engine.graph.graph import Graph, Value
from lrp._engine.graph.run import Run


class Footprint:
    def __init__(self, graph: Graph, activations: list[Value], rows: int) -> None:
        self._graph, self._activations, self._rows = graph, activations, rows
        self._largest, self._bytes_per_number = 0, 4.0

    def of(self, sample: list[np.ndarray]) -> float:
        """Bytes. A sample that is much larger than any before is run once, to measure it."""
        numbers = sum(x.size for x in sample)
        if numbers > 1.25 * self._largest:
            run = Run.on(self._graph, [x.repeat(self._rows, 0) for x in sample])
            with suppress(tf.errors.OpError):  # explaining the sample then says what is wrong with it
                cells = sum(math.prod(run[value].shape) for value in (*self._graph.inputs, *self._activations))
                self._largest, self._bytes_per_number = numbers, 4 * cells / self._rows / numbers
        return self._bytes_per_number * numbers
