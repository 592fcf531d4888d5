"""Threads and traces as HTML, for the page and for export."""
