"""From a model and rules to one pure function of tensors. It knows no files, batches or warnings."""
