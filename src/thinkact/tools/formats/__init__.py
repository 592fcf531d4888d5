"""The text of PDF, Word and PowerPoint files, with their tables."""
