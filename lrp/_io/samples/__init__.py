"""Files, arrays and data sets as one sequence of named samples, and as a stream of explained batches."""
