"""From a call of a Keras model to a graph, and the checks that the two compute the same."""
