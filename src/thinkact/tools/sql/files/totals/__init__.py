"""Finding the rows of a table that are sums of its other rows.

`search` gathers the `clues` from a table. `sum_matches` finds the rows that add up, `sum_chains`
chooses among them, and `subtotals` decides, level by level.
"""
