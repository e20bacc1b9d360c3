"""From a trace to a plan: which rule each step gets, and what has been assumed."""
