"""Linear maps z = f(x, w) and their transposes, on kernels that are right in every mode of TensorFlow."""
