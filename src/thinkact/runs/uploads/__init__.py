"""Files that a user uploads to a thread: reading them, and giving them to the thread's agent."""
