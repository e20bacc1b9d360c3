"""This package turns files, arrays and data sets into batches, as the model takes them.

`collection.open_samples` lists the `Samples`. Each lies in an `Origin`, such as a file. A `SampleRange` points at some
of them, and a `Reader` reads that into a `Batch`.
"""
