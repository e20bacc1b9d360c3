"""From a model to a graph of nodes that can be run again, eagerly or inside any compiled function."""
