"""From settings to an agent, and from a thread to its result."""
