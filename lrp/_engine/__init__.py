"""The engine turns a model and rules into one pure function of tensors. It knows no files, batches or warnings.

Once for a model, `trace` records a `graph`, `rewrite` simplifies it, `steps` groups its nodes, and `plan` gives each
step a rule. Then, for each batch, `propagate` runs the graph and does the `walk` back.
"""
