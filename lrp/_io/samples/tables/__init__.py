"""Read text tables as people save them.

`dialect` finds a file's encoding and separator, and `records` splits it into rows and cells. `header` finds the header,
`columns` the columns that were asked for, and `numbers` the values of cells. `layout` gathers all that in a
`TableLayout`, with which `data_rows` yields the rows that are data.
"""
