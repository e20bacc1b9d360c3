"""From a graph to the steps that relevance takes through it: what each one is, and how it hands relevance on."""
