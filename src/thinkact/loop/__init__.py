"""Limits, the context window and a history that providers accept."""
