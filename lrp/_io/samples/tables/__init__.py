"""Text tables as people save them: their dialect, header and columns, and the rows that are data."""
