"""From steps to a plan: what is preprocessing, which step is first, and which rule each step gets."""
