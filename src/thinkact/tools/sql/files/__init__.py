"""Reading data files, as people save them, into typed DuckDB tables.

`load` picks a reader: `delimited`, `excel`, `markup` or `json_lines`. The reader gives a `Sheet` of
text for each of the `tables` that it finds, and `convert` makes a table of that, with the parser
that `column_types` picks for each column. `left_out_rows` then drops what is no record, such as
`totals`, and `fill_down` completes group labels.
"""
