"""Files in and out: models, samples, and the store of an export. None of them runs a model."""
