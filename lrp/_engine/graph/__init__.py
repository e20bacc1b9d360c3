"""A model as a typed, immutable graph of primitives, and running that graph."""
