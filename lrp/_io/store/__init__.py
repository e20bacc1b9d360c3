"""The format of an export: writing, resuming, locking and reading it. It knows nothing of models."""
