"""Search and lookup in a folder of documents."""
