"""Questions to databases and data files."""
