"""Reading samples from files, arrays and data sets, a few at a time. Nothing here imports TensorFlow."""
