"""Following the files in a folder, and making one table of those that differ only in a period."""
