"""From a traced graph to the steps that relevance takes through it."""
