"""This package has linear maps z = f(x, w) and their transposes, on kernels that are right in all TensorFlow modes.

Throughout, x is a map's input, w its weights, b its bias, and s a tensor shaped like its output, which the transpose
takes back to the input. A cell is one entry of a tensor, except where a recurrent layer's cell is meant.
"""
