"""This mark tells the output of an export from the user's own files."""

OUTPUT_MARK = ".lrp"  # in a folder of maps, which is never searched for inputs
