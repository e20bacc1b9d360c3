"""This package turns a call of a Keras model into a graph, and checks that the two compute the same."""
