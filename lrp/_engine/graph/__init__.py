"""This package describes a model as a typed, immutable graph of primitives, and runs that graph."""
