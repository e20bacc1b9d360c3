"""This wing reads and writes files: `models`, `samples`, and the `store` of an export. It explains nothing.

The three packages do not import each other. What they share lies beside them, above all the `Batch`.
"""
