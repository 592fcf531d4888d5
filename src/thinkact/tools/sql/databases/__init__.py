"""The user's own databases, each opened so that a query can only read."""
