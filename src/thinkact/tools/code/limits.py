"""What one program may use. A replay counts from the first line, so a pause renews none of it."""

MAX_SECONDS = 10
"""Of its own computing. The time that its tools take does not count."""
MAX_MEMORY_MB = 256
MAX_CALLS = 10_000
MAX_OUTPUT_CHARS = 1_000_000
"""For what it prints, for its value, and for one call's arguments."""
MAX_DATA_CHARS = 50_000_000
"""For the arguments and results of all its calls, which the journal stores."""
