"""This package shares an export among the workers of a Ray cluster."""
