"""The command: it parses, calls the runs package and renders."""
