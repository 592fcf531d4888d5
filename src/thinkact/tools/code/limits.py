"""What one program may use."""

MAX_SECONDS = 10
"""Of its own computing. The time that its tools take does not count."""
MAX_MEMORY_MB = 256
MAX_CALLS = 10_000
MAX_OUTPUT_CHARS = 1_000_000
"""For what it prints, for its value, and for one call's arguments."""
