"""The `guided` protocol, for small models: the model decides, and the program computes.

`loop` has the order. A request's condition is tested first (`conditions`). The model then chooses
(`tool_choice`) from the `available_tools`, and writes a query (`queries`) or a template for a write
(`writes`), which is filled in from the results (`templates`). Spreadsheets and charts are
saved by the program, from a query (`reports`). The answer says what really happened (`answers`).
"""
