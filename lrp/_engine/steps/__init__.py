"""Turn a graph into the steps that relevance takes through it, and say how each step hands relevance on.

Start with `step`, which says what a step is, and `find`, which finds them all. Most other files hold a family of steps,
with the functions that make them from nodes.
"""
