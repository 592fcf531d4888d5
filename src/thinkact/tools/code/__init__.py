"""`run_python`: the model writes a program, whose functions are the agent's tools.

`tool` makes the tool, and `signatures` its description. `program` runs the code in the `sandbox`,
and answers each of its calls through `inner_calls`, with a result as data (`values`).
`earlier_writes` keeps it from doing again what is done, and `summary` makes its result.
"""
